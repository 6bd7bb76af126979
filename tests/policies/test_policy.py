import math

import mujoco
import numpy as np
import pytest
import torch

from helpers import CPU, experiment, task_of
from realward_hardware.channels import Channel
from realward_policies.action_map import ActionMap, ActionSettings
from realward_policies.features import Features
from realward_policies.layers import Normaliser
from realward_sim.interfaces import Mirror


def features(table):
    return Features(task_of().spec, table)


def run(stack, rows, actions=None):
    memory, seen = torch.zeros(1, stack.memory_size), []
    for index, row in enumerate(rows):
        values, pending = stack({k: torch.tensor([v]).float() for k, v in row.items()}, memory)
        memory = stack.remember(pending, torch.full((1, 4), actions[index] if actions else 0.0))
        seen.append(values["vector"][0].numpy())
    return seen


@pytest.mark.parametrize("sign", [1, -1])
def test_rotations_agree_with_mujoco_for_either_sign(sign):
    q, matrix = [0.8, 0.2, -0.4, 0.4], np.zeros(9)
    mujoco.mju_quat2Mat(matrix, np.array(q))
    error = {"term": "world_vector", "channel": "position", "minus": "target_position"}
    stack = features({"rotation_matrix": {}, "error": error | {"limit": 0.5, "to_body": True}})
    row = {
        "orientation": [sign * x for x in q],
        "position": [9, 1, 1],
        "target_position": [0, 0.9, 1.3],
    }
    expected = [*matrix, *matrix.reshape(3, 3).T @ [0.5, 0.1, -0.3]]
    np.testing.assert_allclose(run(stack, [row])[0], expected, atol=1e-6)


def test_action_history_is_oldest_first_and_filters_follow_their_lag():
    stack = features({"action_history": {"steps": 3}, "action_filter": {"seconds": [0.02]}})
    last = run(stack, [{}] * 3, actions=[1.0, -0.5, 9.0])[-1]
    gain = 1 - math.exp(-0.5)
    np.testing.assert_allclose(last[::4], [0, 1, -0.5, gain * (1 - gain) - 0.5 * gain], atol=1e-6)


def test_a_change_starts_at_zero_and_settles_on_the_slope():
    stack = features({"change": {"channel": "position", "seconds": 0.05}})
    seen = run(stack, [{"position": [7 + 0.02 * step, 7, 7]} for step in range(80)])
    assert not seen[0].any()
    np.testing.assert_allclose(seen[-1], [0.02 / (1 - math.exp(-0.2)), 0, 0], atol=1e-5)


def test_the_integral_cannot_wind_up():
    stack = features({"position_integral": {"seconds": 0.2, "limit": 0.15}})
    row = {"position": [50, -0.1, 0], "target_position": [0, 0, 0], "orientation": [1, 0, 0, 0]}
    np.testing.assert_allclose(run(stack, [row] * 300)[-1], [0.15, -0.1, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "commands", "applied"),
    [
        ({"map": "linear"}, [1, 3, 4, 5], [-1, 0, 0.5, 1]),
        ({"map": "squared"}, [1, 2, 3.25, 5], [-1, 0, 0.5, 1]),
        ({"map": "offset", "scale": 0.5}, [1, 2, 2.25, 5], [-2, 0, 0.5, 6]),
    ],
)
def test_action_maps(settings, commands, applied):
    channel = Channel("out", (4,), low=(1.0,) * 4, high=(5.0,) * 4, default=(2.0,) * 4)
    action_map = ActionMap((channel,), ActionSettings(**settings))
    got, used = action_map(torch.tensor([[-9, 0, 0.5, 9]]))
    assert got["out"][0].tolist() == commands
    assert used[0].tolist() == applied
    assert action_map.action_for(got)[0].tolist() == applied


def test_the_papers_actor_and_critic_have_the_papers_sizes():
    chosen = experiment("experiment=quadrotor_l2f_td3")
    spec = chosen.make_task(CPU).spec
    assert sum(weight.numel() for weight in chosen.make_policy(spec).parameters()) == 13_828
    assert Features(spec, chosen.features.critic).size == 28


@pytest.mark.parametrize("mirror", [None, Mirror((1, 0, 2), (-1.0, -1.0, -1.0))])
def test_the_normaliser_equals_the_statistics_of_all_it_saw(mirror):
    rows, normaliser = (
        torch.randn(500, 3) * torch.tensor([1, 5, 0.1]) + 3,
        Normaliser(3, mirror=mirror),
    )
    for part in rows.split([1, 0, 99, 400]):
        normaliser.update(part)
    rows = torch.cat([rows, -rows[:, [1, 0, 2]]]) if mirror else rows
    np.testing.assert_allclose(normaliser.mean, rows.mean(dim=0), atol=1e-5)
    np.testing.assert_allclose(normaliser.variance, rows.var(dim=0, correction=0), rtol=1e-4)


@pytest.mark.parametrize("name", ["quadrotor", "go2"])
def test_unrolling_a_recurrent_network_equals_stepping_it_through_resets(name):
    chosen = experiment(f"experiment={name}", "model=gru")
    policy = chosen.make_policy(chosen.make_task(CPU).spec)
    network, inputs = policy.network, torch.randn(9, 5, policy.features.size)
    first, ended = torch.randn(5, network.hidden_size), torch.rand(9, 5) < 0.3
    hidden, actions = first, []
    for row, last in zip(inputs, ended, strict=True):
        action, hidden = network({"vector": row}, hidden)
        hidden = hidden * ~last[:, None]
        actions.append(action)
    codes = network.unroll({"vector": inputs}, first, ended)
    torch.testing.assert_close(network.head.mode(network.head(codes)), torch.stack(actions))

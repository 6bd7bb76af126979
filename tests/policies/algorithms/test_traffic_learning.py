"""The traffic planner, and RIFT's advantage and objectives against values worked out by hand."""

import math

import pytest
import torch

from helpers import experiment
from realward_hardware.robots.car import INPUTS
from realward_policies.algorithms import rift
from realward_policies.algorithms.imitation import target_of
from realward_policies.algorithms.returns import group_advantages
from realward_policies.encoders.planner import ANCHORS
from realward_sim.driving.learned_traffic.envs import CLOSED_LOOP
from realward_sim.interfaces.candidates import NOT_OFFERED

TIMES = 0.5 * torch.arange(1, 11)


def test_advantages_are_relative_to_the_offered_candidates_of_a_group():
    returns = torch.tensor([[1.0, 2, 3, 99], [5, 5, 5, 5]])
    offered = torch.tensor([[1.0, 1, 1, 0], [1, 1, 1, 1]])
    one = 1 / (math.sqrt(2 / 3) + 1e-5)
    expected = torch.tensor([[-one, 0, one, 0], [0, 0, 0, 0]])
    torch.testing.assert_close(group_advantages(returns, offered, 0, 1e-5), expected)


@pytest.mark.parametrize(
    ("ratio", "advantage", "gain", "moves"),
    [
        (1.1, 2.0, 2.2, True),
        (1.5, 2.0, 2.4, False),
        (0.5, 2.0, 1.0, True),
        (0.5, -2.0, -1.6, False),
        (2.0, -2.0, -4.0, True),
        (5.0, -2.0, -6.0, False),  # the second clip
    ],
)
def test_the_dual_clip_objective(ratio, advantage, gain, moves):
    log_ratio = torch.tensor(math.log(ratio), requires_grad=True)
    found = rift.dual_clip_objective(log_ratio, torch.tensor(advantage), 0.2, 3.0)
    found.backward()
    assert found.item() == pytest.approx(gain)
    assert log_ratio.grad.item() == pytest.approx(gain * moves)


def test_grpo_has_no_second_clip_and_pays_for_its_divergence():
    now, reference = torch.tensor([0.9, 0.1]).log(), torch.tensor([0.5, 0.5]).log()
    ratio, advantage = torch.tensor([5.0, 1.0]), torch.tensor([-2.0, 0.0])
    found = rift.grpo_objective(ratio.log(), advantage, 0.2, now, reference, 0.2)
    assert found.sum().item() == pytest.approx(-10 - 0.2 * 0.510826)


@pytest.fixture(scope="module")
def policy():
    made = experiment("experiment=rift").make_policy(CLOSED_LOOP)
    with torch.no_grad():  # leaves the anchors
        made.network.trajectory_head.weight.zero_()
        made.network.trajectory_head.bias.zero_()
    return made


def scene(radius=1e6, left_heading=None):
    """At 10 m/s on a route that bends to the left. Lanes are 3.5 m wide."""
    seen = {c.name: torch.zeros(1, *c.shape, dtype=getattr(torch, c.dtype)) for c in INPUTS}
    angle = 2.0 * torch.arange(32, dtype=torch.float64) / radius
    seen["route"][0, :, :3] = torch.stack(
        [radius * angle.sin(), radius * (1 - angle.cos()), angle], 1
    )
    seen["route"][0, :, 3:5], seen["speed"][:] = torch.tensor([3.5, 14.0]), 10.0
    seen["lanes"][0, :, 3], seen["lanes_mask"][0, 1::3] = 3.5, True
    if left_heading is not None:
        seen["lanes"][0, ::3, 2], seen["lanes_mask"][0, ::3] = left_heading, True
    return seen


def test_anchors_run_along_the_route_at_constant_accelerations(policy):
    with torch.no_grad():
        candidates = policy(scene(radius=40.0), torch.zeros(1, 0))[0]["candidates"][0]
    for acceleration, metres in ((0.0, 10 * TIMES), (0.4, 10 * TIMES + 0.2 * TIMES**2)):
        circle = torch.stack([40 * (metres / 40).sin(), 40 * (1 - (metres / 40).cos())], dim=1)
        torch.testing.assert_close(
            candidates[ANCHORS.index(acceleration)], circle, atol=0.02, rtol=0
        )
    stopped = candidates[ANCHORS.index(-2.5), 7:]  # after 4 s and 20 m, and never backwards
    assert stopped[:, 0].tolist() == pytest.approx([40 * math.sin(0.5)] * 3, abs=0.02)


@pytest.mark.parametrize(("left_heading", "lines"), [(None, 1), (math.pi, 1), (0.0, 2)])
def test_only_lanes_of_the_same_direction_are_reference_lines(policy, left_heading, lines):
    with torch.no_grad():
        plan = policy(scene(left_heading=left_heading), torch.zeros(1, 0))[0]
    assert (plan["scores"][0] > NOT_OFFERED).tolist() == [True] * 12 * lines + [False] * (
        36 - 12 * lines
    )
    assert plan["line_offsets"][0].tolist() == [0, 3.5 * (lines - 1), 0]
    assert plan["candidates"][0, 12 + 6, -1, 1] == pytest.approx(3.5 * (lines - 1), abs=0.15)


def test_the_order_of_the_actors_and_the_masked_rows_do_not_matter():
    policy, seen = experiment("experiment=rift").make_policy(CLOSED_LOOP), scene(left_heading=0.0)
    seen["actors"][0, :3] = torch.rand(3, 8) * torch.tensor([30, 4, 1, 8, 1, 5, 2, 0])
    seen["actors_mask"][0, :3] = True
    shuffled = seen | {name: seen[name].roll(5, 1).flip(1) for name in ("actors", "actors_mask")}
    shuffled["actors"][~shuffled["actors_mask"]] = 7.0
    with torch.no_grad():
        plans = [
            policy(each, torch.zeros(1, 0))[0] for each in (seen, shuffled, scene(left_heading=0.0))
        ]
    torch.testing.assert_close(plans[0], plans[1], atol=1e-4, rtol=0)
    assert not torch.allclose(plans[0]["scores"], plans[2]["scores"], atol=1e-3)


def test_imitation_teaches_the_candidate_that_is_nearest_by_design(policy):
    seen = scene(left_heading=0.0)
    proposal = policy.network.candidates(policy.features(seen, torch.zeros(1, 0))[0])
    future = torch.stack([10 * TIMES + 0.5 * TIMES**2, 0.7 * TIMES], dim=1)[None]
    whole, start = torch.ones(1, 10), (TIMES <= 1.5).float()[None]
    targets = [
        target_of(policy.network, proposal, seen["route"], future, k) for k in (whole, start)
    ]
    assert targets == [12 + ANCHORS.index(0.9), ANCHORS.index(0.9)]

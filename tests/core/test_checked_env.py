"""The worlds of `realward.make_env`, as a user's own loop steps them."""

import copy

import numpy as np
import pytest
import torch

import realward
from realward.evaluation import checked_commands
from realward.evaluation.channel_view import Observation
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError

ONE_NAN = {"rotor_thrust": torch.tensor([[0.0] * 4, [torch.nan] * 4])}


@pytest.fixture(scope="module")
def env():
    made = realward.make_env("quadrotor", 2)
    made.reset()
    return made


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (torch.ones(2, 4), r"step was given a Tensor.*'rotor_thrust' of shape \(2, 4\)"),
        ({"thrust": torch.ones(2, 4)}, r"the channels \['thrust'\]"),
        ({"rotor_thrust": torch.ones(4)}, r"shape \(4,\). It must have shape \(2, 4\)"),
        (ONE_NAN, "NaN or infinity, in world 1"),
    ],
)
def test_a_wrong_command_is_named(env, commands, message):
    with pytest.raises(InputError, match=message):
        env.step(commands)


def test_an_array_acts_as_a_tensor_does_and_an_edited_observation_changes_nothing(env):
    thrust = {"rotor_thrust": torch.full((2, 4), 0.08)}
    start = copy.deepcopy(env.state_dict())
    expected = [dict(env.unwrapped.step(thrust).observation) for _ in range(2)][1]
    expected = copy.deepcopy(expected)
    env.load_state_dict(start)
    for _ in range(2):
        seen = env.step({"rotor_thrust": np.full((2, 4), 0.08)}).observation
        found = copy.deepcopy(seen)
        for name in seen:
            seen[name] *= 0
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_on_a_gpu_the_first_nan_is_raised_later(env, monkeypatch):
    monkeypatch.setattr(checked_commands, "_can_read_at_once", lambda _: False)
    check = checked_commands.CommandCheck(env.spec.actions, 2, env.device, "It gave")
    for thrust in (torch.zeros(2, 4), *ONE_NAN.values(), torch.full((2, 4), torch.inf)):
        check({"rotor_thrust": thrust})
    with pytest.raises(InputError, match="in world 1 at step 1"):
        check.require_finite()


@pytest.mark.parametrize(
    "fetch",
    [dict, dict.copy, copy.deepcopy, lambda o: {**o}, lambda o: o | {}, lambda o: dict(o.items())],
)
def test_an_image_is_rendered_only_when_it_is_read_in_any_way(fetch):
    read, channels = [], [Channel("speed", (1,)), Channel("image", (2, 2, 3))]
    seen = Observation(channels, lambda name: read.append(name) or len(read))
    assert ("image" in seen, list(seen), read) == (True, ["speed", "image"], ["speed"])
    assert fetch(seen) == {"speed": 1, "image": 2}

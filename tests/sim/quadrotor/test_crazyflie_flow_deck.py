"""A Flow deck's errors, in training and in the twin, against what a lag and a bias must give."""

import numpy as np
import pytest
import torch

from crazyflie_helpers import NOISE, twin_settings
from helpers import task_of

QUIET = [f"task.noise.{name}=0" for name in NOISE]
ON = "task.flow_deck.enabled=true"


def thrust(worlds, newtons=0.0):
    return {"rotor_thrust": torch.full((worlds, 4), newtons)}


def errors(observation):
    return [observation[k] - observation[f"true_{k}"] for k in ("position", "linear_velocity")]


def test_it_changes_nothing_but_the_horizontal_readings(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")  # a deck runs in Warp, so its peer must too
    plain, flow = (task_of(*words).make_env(32, seed=4) for words in ([], [ON]))
    assert "flow_deck" not in plain.state_dict()
    plain.reset(), flow.reset()
    for _ in range(80):  # through some resets
        ours, theirs = (env.step(thrust(32, 0.05)) for env in (plain, flow))
        assert torch.equal(ours.reward, theirs.reward)
        for name, value in ours.observation.items():
            same = value == theirs.observation[name]
            assert same[:, 2].all() if name in ("position", "linear_velocity") else same.all()
    assert (ours.observation["linear_velocity"] != theirs.observation["linear_velocity"]).any()


def test_the_bias_is_drawn_for_each_episode_and_the_position_is_its_integral():
    words = [ON, *QUIET, "task.flow_deck.lag=[0,0]", "task.flow_deck.drift=0.05"]
    env = task_of(*words).make_env(2000, seed=0)
    bias = errors(env.reset())[1].clone()
    assert bias.std(dim=0).tolist() == pytest.approx([0.05, 0.05, 0], abs=0.003)
    assert abs(torch.corrcoef(bias.T[:2])[0, 1]) < 0.1
    first = torch.ones(2000, dtype=torch.bool)
    for count in range(1, 21):
        step = env.step(thrust(2000, 0.07))
        drift = errors(step.final_observation)[0]
        assert torch.allclose(drift[first], bias[first] * count / 100, atol=1e-5)
        ended = step.terminated | step.truncated
        drift, new_bias = errors(step.observation)
        assert not drift[ended].any()
        assert (new_bias[ended, 0] != bias[ended, 0]).all()
        first &= ~ended
    assert 1000 < first.sum() < 2000


def test_under_a_steady_push_training_lags_by_the_time_constant():
    words = ["task.flow_deck.lag=[0.04,0.04]", "task.flow_deck.drift=0", "task.max_error=100"]
    words += ["robot.drag=[0,0]", "robot.idle_share=[0,0]", "robot.linear_share=[0,0]"]
    env = task_of(ON, *QUIET, *words, "task.start.rotor_speed=[0,0]").make_env(8, seed=1)
    start = env.reset()["true_linear_velocity"].clone()
    env.worlds["step_limit"][:] = 100
    for _ in range(6):
        seen = env.step(thrust(8)).observation
    push = (seen["true_linear_velocity"] - start)[:, :2] / 0.06
    assert push.abs().max() > 0.1
    settled = 1 - np.exp(-0.06 / 0.04)
    drift, lag = (error[:, :2] for error in errors(seen))
    assert torch.allclose(lag, -0.04 * push * settled, atol=1e-5)
    assert torch.allclose(drift, -0.04 * push * (0.06 - 0.04 * settled), atol=1e-5)


def test_it_resumes_exactly_and_a_nan_world_stays_finite():
    first, second = (task_of(ON).make_env(8, seed=seed) for seed in (0, 1))
    first.reset(), second.reset()
    first.step(thrust(8, 0.07))
    second.load_state_dict(first.state_dict())
    for newtons in (0.06, np.nan, 0.08):
        ours, theirs = (env.step(thrust(8, newtons)) for env in (first, second))
        for name in ("position", "linear_velocity"):
            assert torch.equal(ours.observation[name], theirs.observation[name])
            assert ours.final_observation[name].isfinite().all()


def test_the_twin_lags_and_drifts():
    def coasting(**deck):
        still = dict.fromkeys(NOISE, 0)
        settings = twin_settings(noise=still, air_density=0, flow_deck={"enabled": True, **deck})
        twin = settings.build(None, seed=2)
        twin.data.qpos[2], twin.data.qvel[:2] = 5, (1, -2)
        twin.advance({"rotor_thrust": np.zeros(4)}, 0.1)
        return [twin.sense()[k] - twin.truth()[k] for k in ("position", "linear_velocity")]

    drift, lag = coasting(drift=0, lag=(0.1, 0.1))
    assert lag == pytest.approx(np.array([-1, 2, 0]) / np.e, rel=0.01)
    assert drift == pytest.approx(np.array([-1, 2, 0]) * 0.1 * (1 - 1 / np.e), rel=0.01)
    drift, bias = coasting(drift=0.05, lag=(0, 0))
    assert bias[:2].all()
    assert drift == pytest.approx(0.1 * bias)

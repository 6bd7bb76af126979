"""The vector path against Warp's, and the tape's gradients against finite differences."""

import numpy as np
import pytest
import torch

from helpers import CPU, experiment
from realward_sim.engines.warp_engine import Records
from realward_sim.interfaces import native
from realward_sim.quadrotor import columns, episodes, kernels
from realward_sim.quadrotor.env import QuadrotorEnv
from realward_sim.quadrotor.task import figure_eight
from realward_sim.quadrotor.vector_engine import VectorEngine
from realward_sim.quadrotor.warp_engine import WarpEngine

needs_compiler = pytest.mark.skipif(not native.runs_on(CPU), reason="needs a C compiler")
CASES = {
    "random paths": (["task.episode_seconds=0.2", "task.max_error=0.32"], {"stagger": True}),
    "no delay": (["experiment=quadrotor_l2f", "task.short_episodes.seconds=0.1"], {}),
    "a fixed path": (["task.episode_seconds=0.25"], {"path": figure_eight(1.0)}),
    "torch terms": (["task.episode_seconds=0.2", "+task.terminations.time={term: runaway}"], {}),
}


def make(words, worlds, **options):
    chosen = experiment(*words)
    env = QuadrotorEnv(chosen.robot, chosen.task, worlds, 3, CPU, **options)
    return env, env.reset()


def assert_close(ours, theirs, name):
    scale = float(theirs.float().abs().max())
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * scale + 1e-12, err_msg=name)


@needs_compiler
@pytest.mark.parametrize("case", CASES)
def test_the_vector_path_and_warp_make_the_same_steps(case, monkeypatch):
    words, options = CASES[case]
    vector, first = make(words, 37, **options)
    monkeypatch.setenv("CC", "no-such-compiler")
    warp, wanted = make(words, 37, **options)
    assert (type(vector.engine), type(warp.engine)) == (VectorEngine, WarpEngine)
    assert isinstance(vector.engine._fly, native.Kernel)
    assert vector.is_fused == (case != "torch terms")
    for name, value in wanted.items():
        assert_close(first[name], value, name)
    random, resets = torch.Generator().manual_seed(0), torch.zeros(3)
    for index in range(40):
        thrust = 0.04 + 0.06 * torch.rand(37, 4, generator=random)
        thrust[5, 1] = torch.nan if index == 7 else 0.0
        ours, theirs = (env.step({"rotor_thrust": thrust}) for env in (vector, warp))
        for kind, flag in enumerate(("terminated", "truncated", "invalid")):
            assert torch.equal(getattr(ours, flag), getattr(theirs, flag))
            resets[kind] += getattr(ours, flag).sum()
        for part in ("observation", "final_observation", "metrics"):
            for name, value in getattr(theirs, part).items():
                assert_close(getattr(ours, part)[name], value, f"{part} {name}")
        for column, name in enumerate(warp.reward_names):
            assert_close(ours.reward_terms[:, column], theirs.reward_terms[:, column], name)
        assert_close(ours.reward, theirs.reward, "reward")
        assert_close(ours.constraints, theirs.constraints, "constraints")
        if index == 20:  # each goes on from the other's checkpoint
            states = vector.state_dict(), warp.state_dict()
            warp.load_state_dict(states[0]), vector.load_state_dict(states[1])
    assert resets[1:].all() and (resets[0] or case != "random paths")
    assert vector.last_invalid_world()["rotor_thrust"] == warp.last_invalid_world()["rotor_thrust"]


@pytest.mark.parametrize(
    ("layout", "struct"),
    [(columns.INCIDENT, kernels.Incident), (columns.OBSERVATION, kernels.Observation)],
)
def test_the_layouts_are_those_of_warps_structs(layout, struct):
    assert columns.INCIDENT["before"] is columns.WORLD
    assert kernels.Incident.vars["before"].type is episodes.World
    tables = columns.Columns(layout, 1, CPU), Records(struct, 1, CPU)
    for table in tables:
        table.words.copy_(torch.arange(table.words.shape[1]))
    assert tables[0].to_json(0) == tables[1].to_json(0)


@pytest.mark.parametrize("compiler", [pytest.param(True, marks=needs_compiler), False])
def test_the_tapes_gradients_are_the_finite_differences_of_the_environment(compiler, monkeypatch):
    """Of a sum of rewards and channels, over steps among which some episodes end."""
    if not compiler:
        monkeypatch.setenv("CC", "no-such-compiler")
    words = ["task.reward.position=-3", "task.episode_seconds=0.2", "task.max_error=100"]
    env, _ = make(words, 24, stagger=True)
    channels = ("position", "linear_velocity", "orientation", "angular_velocity", "rotor_speed")
    steps, random, start = 6, torch.Generator().manual_seed(0), env.state_dict()
    thrust = 0.05 + 0.04 * torch.rand(steps, 24, 4, generator=random)
    tape = env.tape(steps, [*channels, "target_position"])
    assert tape.observation_gradients.keys() == set(channels)
    tape.reward_gradients.uniform_(0.5, 1.5, generator=random)
    for gradient in tape.observation_gradients.values():
        gradient.copy_(torch.randn(gradient.shape, generator=random))

    def objective(thrust):
        env.load_state_dict(start)
        total = torch.zeros(24).double()
        for at in range(steps):
            step = env.step({"rotor_thrust": thrust[at]})
            total += tape.reward_gradients[at] * step.reward
            for name, gradient in tape.observation_gradients.items():
                total += (gradient * step.observation[name]).sum(dim=1)
        return total

    ended, found = torch.zeros(24, dtype=torch.bool), torch.zeros_like(thrust)
    for at in range(steps):
        tape.commands["rotor_thrust"].copy_(thrust[at])
        tape.step(at)
        ended |= tape.result.truncated
    for at in reversed(range(steps)):
        tape.step_back(at)
        found[at] = tape.command_gradients["rotor_thrust"]
    wanted = torch.zeros_like(thrust)
    for at, rotor in np.ndindex(steps, 4):
        nudge = torch.zeros_like(thrust)
        nudge[at, :, rotor] = 5e-5
        wanted[at, :, rotor] = (objective(thrust + nudge) - objective(thrust - nudge)) / 1e-4
    errors = (found - wanted).norm(dim=(0, 2)) / wanted.norm(dim=(0, 2))
    assert ended.any() and not ended.all()
    # A few nudges straddle the kink where a rotor changes from one lag to the other.
    assert errors.quantile(0.8) < 0.01 and errors.max() < 0.2

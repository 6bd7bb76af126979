"""The vector engine against MuJoCo, and the fused step against torch's."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers import CPU, task_of
from realward_sim.engines.mujoco_engine import make_engine
from realward_sim.interfaces import native
from realward_sim.legged import randomisation
from realward_sim.legged.env import LeggedEnv
from realward_sim.legged.terrain import FLAT
from realward_sim.legged.vector.engine import VECTOR, VectorEngine
from realward_sim.legged.vector.env import FusedEnv

needs_a_compiler = pytest.mark.skipif(not native.runs_on(CPU), reason="needs a C compiler")
WORLDS = 70  # not a whole number of vectors
EVENTFUL = "task.episode_seconds=0.3", "task.pushes.mean_seconds=0.1"
EVENTFUL += ("task.commands.mean_seconds=0.1", "task.max_tilt=0.15")


def flailing(env, size, seed):
    noise = torch.randn(env.num_envs, 12, generator=torch.Generator().manual_seed(seed))
    return {"joint_target": env.state.standing_pose + size * noise}


@needs_a_compiler
@pytest.mark.parametrize("name", ["go2", "g1"])
def test_a_step_is_mujocos_with_contacts_limits_and_saturated_motors(name):
    """Each starts from MuJoCo's state. Where four iterations do not converge, they may differ."""
    task = task_of(f"experiment={name}", "task.randomisation.armature=[0.01,0.03]")
    env = task.make_scoring_env(WORLDS, seed=0)
    env.reset()
    theirs, errors, seen = env.engine, [], []
    theirs.model.jnt_stiffness[1:] = 2.0
    fields = randomisation.model_fields(theirs.model, task.robot, env._draws)
    theirs, ours = (
        make_engine("mujoco", theirs.model, WORLDS, CPU),
        VectorEngine(theirs.model, WORLDS),
    )
    for engine in (theirs, ours):
        engine.set_model_fields(fields)
    theirs.load_state_dict(env.engine.state_dict())
    (low, high), legs = env.state.joint_limits, env.state.legs
    for index in range(30):
        ours.load_state_dict(theirs.state_dict())
        for engine in (theirs, ours):
            engine.ctrl.copy_(flailing(env, 1.0, index // 10)["joint_target"])
            engine.step()
        tolerances = {"qpos": 1e-5, "qvel": 1e-3, "qacc_warmstart": 0.2, "sensordata": 0.05}
        gaps = [(getattr(ours, k) - getattr(theirs, k)).abs() / t for k, t in tolerances.items()]
        errors.append(torch.cat(gaps, dim=1).amax(dim=1))
        touch, torque = theirs.sensordata[:, 9 * legs :].split([legs, 12], dim=1)
        beyond = (theirs.qpos[:, 7:] < low) | (theirs.qpos[:, 7:] > high)
        saturated = torque.abs() >= torch.tensor(task.robot.torque_limit)
        seen.append(torch.stack([part.any(dim=1) for part in (touch > 0, beyond, saturated)], 1))
    agree, seen = torch.cat(errors) < 1, torch.cat(seen)
    for cases in seen.T:
        assert cases.sum() > 50
        assert agree[cases].float().mean() > 0.95
    assert agree.float().mean() > 0.98


@needs_a_compiler
def test_the_fused_step_is_torchs_through_falls_pushes_resets_and_nan():
    task = task_of("experiment=go2", *EVENTFUL)
    fused = task.make_env(WORLDS, seed=3)
    plain = LeggedEnv(task.robot, task.settings, FLAT, VECTOR, WORLDS, 3, CPU, training=True)
    assert fused.is_fused
    torch.testing.assert_close(fused.reset(), plain.reset())
    endings = torch.zeros(3)
    for index in range(20):
        command = flailing(fused, 0.5, index)
        command["joint_target"][5, 2] = math.nan if index == 4 else 0.0
        fused.engine.qvel[7, 8] += {6: math.nan, 9: 1e12}.get(index, 0.0)
        plain.load_state_dict(fused.state_dict())
        ours, theirs = fused.step(command), plain.step(command)
        torch.testing.assert_close(vars(ours), vars(theirs), atol=2e-3, rtol=1e-4)
        torch.testing.assert_close(
            fused.carried, plain.carried, atol=1e-4, rtol=1e-4, equal_nan=True
        )
        torch.testing.assert_close(fused.engine.qpos, plain.engine.qpos)
        assert torch.equal(fused.state.random.get_state(), plain.state.random.get_state())
        assert fused.state.env_steps == plain.state.env_steps
        endings += torch.stack([ours.terminated, ours.truncated, ours.invalid]).sum(dim=1)
    assert endings[:2].min() > 10
    assert endings[2] == 3


@needs_a_compiler
def test_torch_takes_a_step_that_is_too_large_for_a_kernel():
    words = "task.rate_hz=1000 task.physics_seconds=0.0005 task.randomisation.delay=[0,0.2]"
    env = task_of("experiment=go2", *words.split()).make_env(WORLDS, seed=0)
    env.reset()
    step = env.step(flailing(env, 0.2, 0))
    assert not env.is_fused
    assert step.reward.all() and not step.invalid.any()


@needs_a_compiler
def test_fused_worlds_resume_exactly_and_mujoco_can_take_them_over():
    task = task_of("experiment=go2", *EVENTFUL)
    first, second = task.make_env(WORLDS, seed=0), task.make_env(WORLDS, seed=1)
    slow = task_of("experiment=go2", "sim=mujoco", *EVENTFUL).make_env(WORLDS, seed=2)
    first.reset()
    for index in range(5):
        first.step(flailing(first, 0.2, index))
    for env in (second, slow):
        env.load_state_dict(first.state_dict())
    for index in range(5):
        one, two, three = (env.step(flailing(env, 0.2, index)) for env in (first, second, slow))
        torch.testing.assert_close(vars(one), vars(two), atol=0, rtol=0)
    assert ((one.reward - three.reward).abs() < 1e-3).float().mean() > 0.95


@needs_a_compiler
@pytest.mark.parametrize(
    ("word", "is_vector"),
    [
        ("+task.sensors.base_height={term: noisy, deviation: 0.1}", True),
        ("sim=mujoco", False),
        ("task.randomisation.joint_friction=[0.1,0.2]", False),
        ("task.terrain.tiles=[noise]", False),
    ],
)
def test_what_the_kernels_do_not_cover_runs_as_before_and_mujoco_always_scores(word, is_vector):
    task = task_of("experiment=go2", word)
    env = task.make_env(WORLDS, seed=0)
    assert not isinstance(env, FusedEnv)
    assert isinstance(env.engine, VectorEngine) == is_vector
    assert not isinstance(task.make_scoring_env(WORLDS, seed=0).engine, VectorEngine)


class Graph(TorchDispatchMode):
    """Replays a step's operators on the same memory, without its Python, as a CUDA graph does."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            self.calls.append((lambda: operator(*args, **(kwargs or {})), result))
        return result

    def replay(self):
        for call, captured in self.calls:
            for old, new in zip(tree_leaves(captured), tree_leaves(call()), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def test_a_recorded_step_can_be_replayed_in_place_of_the_next_ones():
    task = task_of("experiment=go2_rough", "task.terrain.levels=2", *EVENTFUL)
    recorded, plain, graph = task.make_env(4, seed=0), task.make_env(4, seed=0), Graph()
    physics = recorded.engine._advance

    def advance(*arguments):
        physics(*arguments)
        graph.calls.append((lambda: physics(*arguments), None))

    recorded.engine._advance = advance
    for env in (recorded, plain):
        env.reset()
        env.step(flailing(env, 0.0, 0))  # makes the constants
    graph.calls.clear()
    command, ends = flailing(plain, 0.3, 0), 0
    with graph:
        step = vars(recorded.step(command))
    for index in range(25):
        expected = vars(plain.step(command))
        torch.testing.assert_close(step, expected, atol=0, rtol=0)
        ends += int((step["truncated"] | step["terminated"]).sum())
        command["joint_target"].copy_(flailing(plain, 0.3, index)["joint_target"])
        graph.replay()
    assert ends > 4


def test_a_biped_trains_in_mujoco():
    assert not isinstance(task_of("experiment=g1").make_env(WORLDS, seed=0).engine, VectorEngine)

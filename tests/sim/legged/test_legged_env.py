import math

import mujoco
import numpy as np
import pytest
import torch
import warp as wp
from torch.utils._python_dispatch import TorchDispatchMode

from helpers import CPU, experiment, task_of
from realward_hardware.errors import CheckError, InputError
from realward_policies.layers import Reflection
from realward_sim.engines.mujoco_engine import back_end_for, cpu, sequential
from realward_sim.legged import randomisation
from realward_sim.legged.env import LeggedEnv
from realward_sim.legged.ground import Ground
from realward_sim.legged.terrain import Course, generated

CALM = ["task.pushes.speed=0", "task.start.velocity=0", "task.start.joint_offset=0"]
CALM += [
    f"task.noise.{n}=0"
    for n in ("orientation", "angular_velocity", "joint_position", "joint_velocity", "height_scan")
]


@pytest.fixture
def unoptimised_kernels(monkeypatch):
    """For a few steps of MuJoCo Warp, whose kernels take far longer to optimise than to run."""
    monkeypatch.setattr(wp.config, "optimization_level", 0)


def make(worlds, *overrides, seed=0, device=CPU):
    task = task_of("experiment=go2", *overrides, device=device)
    env = LeggedEnv(
        task.robot, task.settings, task._terrain(0), task.back_end, worlds, seed, device
    )
    return env, env.reset()


def standing(env):
    pose = torch.tensor(env.spec.actions[0].default, device=env.device)
    return {"joint_target": pose.repeat(env.num_envs, 1)}


def wiggle(env, step):
    return {
        "joint_target": standing(env)["joint_target"]
        + 0.15 * (step / 2 + torch.arange(12.0, device=env.device)).sin()
    }


def test_the_device_picks_the_back_end():
    assert back_end_for("auto", CPU) == "mujoco"
    assert back_end_for("auto", torch.device("cuda")) == "mujoco_warp"
    with pytest.raises(InputError, match="CPU only"):
        back_end_for("mujoco", torch.device("cuda"))


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised_kernels")
def test_both_back_ends_give_the_same_trajectories_rewards_and_randomisation():
    """Through a reset. The worlds differ from each other by far more than the back ends do."""
    words = [
        *CALM,
        "task.episode_seconds=0.4",
        "task.pushes.speed=0.3",
        "task.pushes.mean_seconds=0.2",
    ]
    ours, theirs = (make(4, *words, f"sim={sim}")[0] for sim in ("mujoco", "mujoco_warp"))
    for index in range(30):
        a, b = ours.step(wiggle(ours, index)), theirs.step(wiggle(theirs, index))
        assert a.truncated.tolist() == b.truncated.tolist() == [index == 19] * 4
        for name in ("base_position", "orientation", "joint_position", "body_parameters"):
            np.testing.assert_allclose(a.observation[name], b.observation[name], atol=1e-3)
        np.testing.assert_allclose(a.reward, b.reward, atol=0.02)
    assert a.observation["joint_position"].std(dim=0).max() > 0.02


@pytest.mark.parametrize("name", ["go2", "g1"])
def test_each_worlds_feet_carry_its_own_mass(name):
    fixed = [
        "task.randomisation.link_mass=[1,1]",
        "robot.stiffness=600",
        "robot.damping=30",
        "task.physics_seconds=0.002",
        "task.randomisation.centre_of_mass=0",
    ]
    env, _ = make(6, f"experiment={name}", *CALM, *fixed)
    legs, forces = env.spec.observations[-3].size, []
    for _ in range(60):
        env.step(standing(env))
        forces.append(env.engine.sensordata[:, 9 * legs : 10 * legs].sum(dim=1))
    added = env.state_dict()["draws"]["added_mass"]
    assert added.std() > 0.02
    np.testing.assert_allclose(
        torch.stack(forces[30:]).mean(dim=0), env.state.robot.weight * (1 + added), rtol=0.01
    )


@pytest.mark.parametrize("sim", ["mujoco", "mujoco_warp"])
@pytest.mark.usefixtures("unoptimised_kernels")
def test_each_randomised_quantity_reaches_the_physics(sim):
    """World 0 is the reference, and each other world differs from it in one draw."""
    changes = {"friction": 0.05, "foot_softness": 1, "added_mass": 0.2, "link_mass": 1.1}
    changes |= {"centre_of_mass": 0.08, "stiffness": 1.2, "damping": 2, "joint_damping": 2}
    env, _ = make(len(changes) + 3, *CALM, f"sim={sim}")
    state = env.state_dict()
    for values in state["draws"].values():
        values[:] = values[0].clone()
    state["draws"]["foot_softness"][:] = state["draws"]["delay"][:] = 0
    for world, (name, value) in enumerate([*changes.items(), ("delay", 0.02)], 2):
        state["draws"][name][world] = value
    state["engine"]["qpos"][:] = state["engine"]["qpos"][0].clone()
    env.load_state_dict(state)
    for index in range(12):
        joints = env.step(wiggle(env, index)).observation["joint_position"]
    differences = (joints - joints[0]).abs().amax(dim=1)
    assert differences[1] < 1e-5
    assert differences[2:].min() > 2e-3


def test_a_spike_within_a_control_step_counts_against_a_limit():
    env, _ = make(1, *CALM, "task.randomisation.delay=[0,0]", "task.randomisation.stiffness=[1,1]")
    env.engine.qpos[0, 2] = 2.0  # in the air, so that the joint moves at once
    command = standing(env)
    command["joint_target"][0, 2] -= 1.0
    assert env.step(command).constraints[0, 2] == pytest.approx(30 * 1.0 - 16, abs=1e-3)
    assert env.engine.sensordata[0, 40 + 2].abs() < 25


def test_delay_weights_equal_hand_worked_numbers():
    weights = randomisation.delay_weights(
        np.array([0, 0.004, 0.015, 0.02]), experiment("experiment=go2").task
    )
    np.testing.assert_allclose(weights[..., 0].T, [[1, 1], [0.6, 1], [0, 0.5], [0, 0]], atol=1e-12)
    np.testing.assert_allclose(weights.sum(axis=2), 1)


def test_a_fall_and_a_time_limit_are_told_apart_and_keep_their_last_observation():
    env, _ = make(2, *CALM, "task.episode_seconds=0.1")
    for _ in range(4):
        env.step(standing(env))
    env.engine.qpos[1, 2:7] = torch.tensor([1, 0.6, 0.8, 0, 0])
    step = env.step(standing(env))
    assert step.truncated.tolist() == [True, False]
    assert step.terminated.tolist() == [False, True]
    assert step.final_observation["orientation"][1, 1] == pytest.approx(0.8, abs=0.01)
    assert step.observation["orientation"][1, 1] == 0


@pytest.mark.parametrize("cause", ["state", "command", "explosion"])
@pytest.mark.parametrize("name", ["go2", "go2_rough"])
def test_a_nan_world_is_reset_alone(cause, name):
    (env, _), (healthy, _) = (
        make(3, f"experiment={name}", "task.terrain.levels=1") for _ in range(2)
    )
    command = standing(env)
    if cause == "command":
        command["joint_target"][1, 4] = math.nan
    else:
        env.engine.qvel[1, 7] = math.nan if cause == "state" else 1e12
    step, expected = env.step(command), healthy.step(standing(env))
    assert step.invalid.tolist() == [False, True, False]
    for name, value in step.observation.items():
        assert torch.equal(value[[0, 2]], expected.observation[name][[0, 2]])
    values = [*step.observation.values(), *step.final_observation.values(), *step.metrics.values()]
    assert all(value.isfinite().all() for value in [*values, step.reward, step.constraints])
    assert env.last_invalid_world()["world"] == 1
    assert not env.step(standing(env)).invalid.any()


@pytest.mark.parametrize("name", ["go2", "g1"])
def test_the_declared_mirror_is_a_symmetry_of_the_physics(name):
    fixed = {
        "friction": 1,
        "foot_softness": 0,
        "added_mass": 0,
        "link_mass": 1,
        "stiffness": 1,
        "damping": 1,
        "joint_damping": 0,
        "delay": 0,
    }
    words = [f"task.randomisation.{key}=[{value},{value}]" for key, value in fixed.items()]
    env, _ = make(2, f"experiment={name}", *CALM, *words, "task.randomisation.centre_of_mass=0")
    reflect = {channel: Reflection(mirror) for channel, mirror in env.spec.mirrors.items()}
    env.engine.qpos[0, 3:7] = torch.tensor([0.96, 0.02, 0.02, 0.2786])
    env.engine.qpos[1, 3:7] = reflect["orientation"](env.engine.qpos[0, 3:7])
    for index in range(8):
        target = wiggle(env, index)["joint_target"][0]
        seen = env.step(
            {"joint_target": torch.stack([target, reflect["joint_target"](target)])}
        ).observation
    linear, angular = env.spec.mirrors["base_velocity"], env.spec.mirrors["angular_velocity"]
    assert env.spec.mirrors["velocity_command"].sign == (*linear.sign[:2], angular.sign[2])
    for channel in reflect.keys() - {"joint_target", "velocity_command"}:
        tolerance = 0.1 if channel == "joint_velocity" else 0.02
        np.testing.assert_allclose(
            reflect[channel](seen[channel][0].flatten()), seen[channel][1].flatten(), atol=tolerance
        )


def test_a_symmetric_policy_mirrors_its_commands_half_a_period_later():
    chosen = experiment("experiment=go2_rough", "task.terrain.tiles=[]")
    spec = chosen.make_task(CPU).spec
    policy, reflect = chosen.make_policy(spec), {k: Reflection(m) for k, m in spec.mirrors.items()}
    policy.network.normaliser.update(torch.randn(50, policy.features.size) + 1)
    states = [torch.zeros(1, policy.state_size) for _ in range(2)]
    states[1][0, -1] = 0.5  # the gait clock
    for _ in range(5):
        seen = {channel.name: torch.randn(1, *channel.shape) for channel in policy.inputs}
        mirrored = {k: reflect[k](value.flatten(1)).view_as(value) for k, value in seen.items()}
        (own, states[0]), (other, states[1]) = policy(seen, states[0]), policy(mirrored, states[1])
        torch.testing.assert_close(
            reflect["joint_target"](own["joint_target"]), other["joint_target"]
        )


def test_a_step_asks_the_host_for_no_value():
    """Such a call would stall a GPU. Making a tensor from Python data would copy to it."""
    env = task_of("experiment=go2_rough", "task.terrain.levels=2").make_env(4, seed=0)
    env.reset()
    command, used = standing(env), set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            used.add(function.overloadpacket.__name__)
            return function(*args, **(kwargs or {}))

    with Watch():
        env.step(command)
    assert "where" in used
    assert not used & {
        "_local_scalar_dense",
        "nonzero",
        "masked_select",
        "lift_fresh",
        "is_nonzero",
    }


def test_the_height_scan_turns_with_the_robot_and_matches_the_ground_it_stands_on():
    terrain, task = Course.slope(degrees=10, run=3).as_terrain(), task_of("experiment=go2", *CALM)
    env = LeggedEnv(task.robot, task.settings, terrain, "mujoco", 1, 0, CPU)
    env.reset()
    # Facing along y, a third of the way up: the ground rises to the right.
    env.engine.qpos[0, :7] = torch.tensor([4.0, 3.0, 0.55, math.sqrt(0.5), 0, 0, math.sqrt(0.5)])
    env.state.refresh()
    scan = env._observe()["height_scan"][0]
    rise = math.tan(math.radians(10))
    np.testing.assert_allclose(
        scan[[0, 16]], [0.55 - rise * np.linspace(1.5, 0.5, 11)] * 2, atol=1e-3
    )
    for _ in range(30):
        env.step(standing(env))
    feet = env.engine.sensordata[0, :12].view(4, 3)
    np.testing.assert_allclose(feet[:, 2] - 0.022, (feet[:, 0] - 3) * rise, atol=0.015)


def test_generated_terrain_grows_to_the_configured_steps_and_slopes():
    settings = experiment(
        "experiment=go2_rough", "task.terrain.tiles=[steps_up,slope_down]"
    ).task.terrain
    terrain = generated(settings, seed=0)
    ground, outward = (
        Ground(terrain, CPU),
        torch.arange(0.7, 3.0, 0.05)[:, None] * torch.tensor([1, 0]),
    )
    for level, share in ((0, 1 / 6), (5, 1)):
        steps, slope = (ground.below(start + outward).diff() for start in ground.starts[level])
        assert steps.min() == 0
        assert steps.max() == pytest.approx(0.11 * share, rel=1e-4)
        assert slope.median() / 0.05 == pytest.approx(-math.tan(math.radians(20 * share)), rel=1e-3)


def test_the_curriculum_promotes_walkers_and_demotes_fallers():
    env = task_of("experiment=go2_rough", *CALM, "task.terrain.levels=4").make_env(3, seed=0)
    env.reset()
    env.state.level += 1
    env.state.steps += 999
    env.state.furthest = torch.tensor([2.5, 0.5, 2.5])
    env.engine.qpos[2, 3:7] = torch.tensor([0.0, 1, 0, 0])
    step = env.step(standing(env))
    assert env.state.level.tolist() == [2, 1, 0]
    np.testing.assert_allclose(
        step.observation["base_position"][:, 0], [18.5, 11.5, 4.5], atol=0.16
    )


@pytest.mark.gpu
def test_on_a_gpu_a_robot_stands_and_a_step_never_waits_for_the_host():
    env, _ = make(64, *CALM, device=torch.device("cuda", 0))
    command = standing(env)
    env.step(command)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(50):
            step = env.step(command)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (
        0.2 < step.observation["base_height"].min() < step.observation["base_height"].max() < 0.34
    )


@pytest.mark.usefixtures("unoptimised_kernels")
def test_warp_prints_nothing_and_fails_on_a_full_buffer(monkeypatch, capfd):
    env, _ = make(2, *CALM, "sim=mujoco_warp")
    assert not env.engine._model.opt.warn_overflow  # a bool in MuJoCo Warp 3.12, so not a mask
    env.step(standing(env))
    env.state_dict()
    env.engine._data.naconmax = 1
    env.engine.qpos[:, 2] -= 0.05
    capfd.readouterr()
    monkeypatch.setattr("realward_sim.engines.mujoco_engine.gpu.STEPS_PER_CHECK", 1)
    with pytest.raises(CheckError, match="out of room for contacts"):
        env.step(standing(env))
    assert "overflow" not in capfd.readouterr().out


def test_a_saved_level_that_the_terrain_lacks_is_refused():
    env, _ = make(2)
    state = env.state_dict()
    state["task"]["level"] += 3
    with pytest.raises(InputError, match="level has the value 3"):
        env.load_state_dict(state)


@pytest.mark.parametrize("batch", [cpu.batch, sequential])
def test_mujoco_fails_on_a_full_arena(batch, monkeypatch):
    monkeypatch.setattr(cpu, "batch", batch)
    boxes = 10 * '<geom type="box" size="0.1 0.1 0.1"/>'
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><size memory="30K"/><worldbody><geom type="plane" size="0 0 1"/>'
        f'<body pos="0 0 1"><freejoint/>{boxes}</body></worldbody></mujoco>'
    )
    engine = cpu.CpuEngine(model, 3)
    engine.step()
    engine.check()
    for height in (0.05, 1.0):  # it is remembered after the contacts have gone
        engine.qpos[0, 2] = height
        engine.step()
    with pytest.raises(CheckError, match="out of room for contacts in 1 worlds"):
        engine.check()

"""Against the real Isaac Lab 3.0, on a CPU, with local assets: `make test-isaaclab`."""

import socket
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import realward, result_of, task_of
from realward.artifacts import sources
from realward_hardware.bundle import Bundle
from realward_hardware.runtime import PolicyRunner
from realward_sim.isaac import launch

if not launch.is_installed():
    pytest.skip("needs Isaac Lab 3.0: make test-isaaclab", allow_module_level=True)

from packaging.requirements import Requirement
from scipy.spatial.transform import Rotation

import isaac_assets

CARTPOLE = ["experiment=isaaclab", "task.id=Isaac-Cartpole"]
STOCK_GO2 = ["sim=isaaclab", "task.id=Isaac-Velocity-Flat-UnitreeGo2"]
OWN_TASKS = "plugins=[isaaclab:isaac_tasks]"
BRIEF = ["algo.num_envs=4", "algo.rollout_steps=16", "steps=128", "eval_episodes=4"]


@pytest.fixture(autouse=True, scope="module")
def _offline(tmp_path_factory):
    """Every asset path is local, and nothing may look up a host."""
    root = tmp_path_factory.mktemp("assets")
    isaac_assets.write_all(root)
    hosts = []

    def refuse(host, *_, **__):
        hosts.append(host)
        raise OSError("These tests are offline.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISAACSIM_ASSET_ROOT", str(root))
        patch.setattr(socket, "getaddrinfo", refuse)
        from isaaclab.utils.assets import NUCLEUS_ASSET_ROOT_DIR

        assert str(root) == NUCLEUS_ASSET_ROOT_DIR
        yield
        launch.shut_down(0)
    assert not hosts
    assert "omni.client" not in sys.modules  # which is what fetches assets


def test_realward_fits_the_pins_and_has_moved_none():
    ours = [Requirement(line) for line in metadata.requires("realward")]
    ranges = {need.name: need.specifier for need in ours if not need.marker}
    pins = {
        need.name: pin.version
        for need in map(Requirement, metadata.requires("isaaclab"))
        for pin in need.specifier
        if pin.operator == "==" and not need.marker and need.name in ranges
    }
    assert pins.keys() >= {"torch", "warp-lang"}
    assert all(version in ranges[name] for name, version in pins.items())
    recorded = Path(sys.prefix, "pins.txt")  # from before Realward was installed
    if not recorded.exists():
        pytest.skip("this Isaac Lab was not installed by make test-isaaclab")
    before = dict(line.split("==") for line in recorded.read_text().split())
    assert {name: metadata.version(name) for name in before} == before


@pytest.mark.parametrize("name", ["Isaac-Cartpole", "Isaac-Cartpole-Direct"])
def test_the_last_observation_continues_the_old_episode(name):
    task = task_of(CARTPOLE[0], f"task.id={name}", "+task.options.episode_length_s=0.1")
    env = task.make_scoring_env(8, 3)
    assert env.has_final_observation
    before, ends = env.reset()["observation"], 0
    for _ in range(14):
        step = env.step({"action": torch.zeros(8, 1)})
        final, seen = step.final_observation["observation"], step.observation["observation"]
        # Cart and pole positions: in 1/60 s they move by about their velocity.
        torch.testing.assert_close(
            final[:, :2], before[:, :2] + final[:, 2:] / 60, atol=5e-3, rtol=0
        )
        assert torch.equal((final != seen).any(dim=1), step.truncated)
        assert not step.terminated.any()
        before, ends = seen, ends + int(step.truncated.sum())
    assert ends == 16


def test_a_world_that_goes_nan_comes_back_and_spares_the_others():
    env = task_of(*CARTPOLE).make_scoring_env(3, 0)
    env.reset()
    robot = env.simulation.env.scene["robot"]
    position = robot.data.joint_pos.torch.clone()
    position[1] = torch.nan
    robot.write_joint_position_to_sim_index(position=position)
    steps = [env.step({"action": torch.zeros(3, 1)}) for _ in range(4)]
    assert [step.invalid.tolist() for step in steps] == [[0, 1, 0]] * 2 + [[0, 0, 0]] * 2
    assert steps[-1].observation["observation"].abs().sum(dim=1).gt(0).all()


def test_ppo_balances_the_cartpole_and_its_bundle_does_too():
    words = ["algo.num_envs=256", "steps=600000", "seed=2"]
    assert realward("train", "sim=isaaclab", CARTPOLE[1], *words, "out=run") == 0
    assert realward("export", "policy=run", "out=bundle") == 0
    assert realward("eval", "policy=bundle", "episodes=128", "out=scored") == 0
    for folder in ("run", "scored"):
        metrics = result_of(folder)["metrics"]
        assert metrics["mean_episode_steps"] >= 0.9 * metrics["episode_step_limit"] == 270
        # A cart that stands still lasts too, but earns below 0. Upright throughout earns 5.
        assert metrics["mean_return"] > 4


def raw_state(env, world, joints):
    """A robot's sensor values, from the simulator's world-frame state and none of our code."""
    robot = env.scene["robot"]
    data, places = robot.data, [robot.joint_names.index(joint) for joint in joints]
    turn = Rotation.from_quat(data.root_link_quat_w.torch[world].numpy())  # x, y, z, w
    state = {
        "orientation": turn.as_quat(scalar_first=True),
        "angular_velocity": turn.inv().apply(data.root_link_ang_vel_w.torch[world].numpy().copy()),
        "joint_position": data.joint_pos.torch[world, places].numpy(),
        "joint_velocity": data.joint_vel.torch[world, places].numpy(),
        "velocity_command": env.command_manager.get_command("base_velocity")[world].numpy(),
    }
    if imu := env.scene.sensors.get("imu"):
        # The gyro's own reading: on an episode's first step it is 0, whatever the base does.
        state["angular_velocity"] = imu.data.ang_vel_b.torch[world].numpy()
    if scanner := env.scene.sensors.get("height_scanner"):
        # Each ray's cell follows from where it landed, whatever order the rays come in.
        rays = scanner.data.ray_hits_w.torch[world] - data.root_link_pos_w.torch[world]
        heading = Rotation.from_euler("z", turn.as_euler("ZYX")[0])
        cells = np.rint(heading.inv().apply(rays.numpy())[:, :2] * 10).astype(int) + [8, 5]
        state["height_scan"] = np.full((17, 11), np.nan)
        state["height_scan"][tuple(cells.T)] = -rays[:, 2].numpy()
        assert np.ptp(state["height_scan"]) > 0.02
    return state


@pytest.mark.parametrize("name", ["ShuffledGo2", "BumpyGo2"])
def test_the_bundle_gives_isaac_labs_own_joint_targets(name):
    words = ["sim=isaaclab", f"task.id={name}", OWN_TASKS, *BRIEF, "algo.learning_rate=0.01"]
    assert realward("train", *words, "out=run") == 0
    assert realward("export", "policy=run", "c=false", "out=bundle") == 0
    bundle, policy = Bundle.load(Path("bundle")), sources.find_policy("run").content
    (target,) = bundle.manifest.outputs
    assert (bundle.manifest.robot, bundle.manifest.rate_hz) == ("go2", 50)
    assert (set(target.stiffness), set(target.damping)) == ({25}, {0.5})

    env = launch._process.env.unwrapped  # stepped directly, without our adapter
    robot, runners = env.scene["robot"], [PolicyRunner(bundle) for _ in range(4)]
    assert (robot.joint_names == list(target.labels)) == (name == "BumpyGo2")
    places = [robot.joint_names.index(joint) for joint in target.labels]
    groups, ours, theirs, resets = env.reset(seed=11)[0], [], [], 0
    for _ in range(120):
        states = [raw_state(env, world, target.labels) for world in range(4)]
        ours.append(
            [r.step(state)["joint_target"] for r, state in zip(runners, states, strict=True)]
        )
        with torch.no_grad():
            action = policy({"observation": groups["policy"]}, torch.zeros(4, 0))[0]["action"]
        groups, _, terminated, truncated, _ = env.step(action)
        theirs.append(env.action_manager.get_term("joint_pos").processed_actions[:, places].numpy())
        for world in np.flatnonzero(terminated | truncated):
            runners[world].reset()
            resets += 1
    held = target.clip(np.array(theirs))  # a bundle never commands past a joint's limit
    error, within = np.abs(ours - held).max(), np.mean(held == theirs)
    print(f"{name}: error {error:.2g} rad, {within:.1%} within limits, {resets} resets")
    assert error < 1e-4
    assert within >= (0.99 if name == "ShuffledGo2" else 0.7)
    assert held.std(axis=(0, 1)).min() > 0.02
    assert resets >= 8


def test_the_critic_group_reaches_the_critic_and_our_channels_are_in_our_order():
    words = ["experiment=isaaclab", "task.id=ShuffledGo2", OWN_TASKS, "robot=go2"]
    env = task_of(*words).make_scoring_env(2, 0)
    (target,), lab = env.spec.actions, env.simulation.env
    env.reset()
    wanted = torch.tensor(target.default) + torch.linspace(-0.04, 0.04, 12)
    for _ in range(5):
        seen = env.step({"joint_target": wanted.expand(2, 12)}).observation
    for channel, value in raw_state(lab, 1, target.labels).items():
        np.testing.assert_allclose(seen[channel][1], value, atol=1e-5)
    places = [lab.scene["robot"].joint_names.index(joint) for joint in target.labels]
    reached = lab.action_manager.get_term("joint_pos").processed_actions[1, places]
    torch.testing.assert_close(reached, wanted)
    data = lab.scene["robot"].data
    privileged = torch.cat([data.root_lin_vel_b.torch, data.root_pos_w.torch[:, 2:]], dim=1)
    torch.testing.assert_close(seen["critic_observation"], privileged)


def test_our_pretrained_go2_walks_in_isaac_lab():
    gains = "+task.options.scene.robot.actuators.base_legs={stiffness:30,damping:0.8}"
    words = [*STOCK_GO2, "task=isaaclab", gains, "+task.options.episode_length_s=4"]
    # From the task's own starts, with joints at 0.5 to 1.5 times the pose, it sometimes falls.
    words += ["+task.options.events.reset_robot_joints.params.position_range=[1,1]"]
    assert realward("eval", "policy=go2", *words, "task.eval_envs=8", "episodes=8", "out=walk") == 0
    metrics = result_of("walk")["metrics"]
    assert metrics["mean_episode_steps"] == 200
    assert metrics["mean_return"] > 5  # tracking pays 9 at most, and about 3 to one that stands


def test_the_stock_go2_task_trains_but_its_base_velocity_is_refused(refused):
    assert (
        realward("train", *STOCK_GO2, *BRIEF, "+task.options.episode_length_s=0.2", "out=run") == 0
    )
    assert "base_lin_vel" in refused("export", "policy=run")


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("task.id=Isaac-Cartpol", "Did you mean 'Isaac-Cartpole'"),
        ("task.id=Isaac-Ant", "ant"),  # its asset is not among the local ones
        ("sim.physics=newton_mjwrap", "newton_mjwrap"),
        ("+task.options.episode_length=1", "Did you mean 'episode_length_s'"),
        ("task.critic_group=state", "policy"),
    ],
)
def test_bad_input_is_named(refused, word, named):
    assert named in refused("train", *CARTPOLE, *BRIEF, word)
    assert not Path("runs").exists()

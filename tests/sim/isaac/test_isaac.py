"""On stand-ins for Isaac Lab 2.3 and legged_gym. test_isaaclab.py has the real Isaac Lab 3.0."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT, experiment, realward, result_of, task_of
from outside_simulators import STAND_IN, Slider
from realward.artifacts import sources
from realward.experiment.keys import Keys
from realward.importing import isaac_run
from realward_hardware.errors import InputError
from realward_sim.engines.mujoco_engine import sequential
from realward_sim.isaac import launch, legged_gym, options

GO2 = ["experiment=isaaclab", "task.id=StandIn-Go2-v0"]
BRIEF = ["algo.num_envs=8", "algo.rollout_steps=8", "steps=128", "eval_episodes=12", "threads=1"]


def test_one_simulation_serves_training_and_its_evaluation(isaac_events):
    assert realward("train", "sim=isaaclab", GO2[1], *BRIEF, "out=run") == 0
    assert isaac_events == ["app", "env"]
    metrics = result_of("run")["metrics"]
    assert (metrics["episodes"], metrics["mean_episode_steps"]) == (12, 5)
    assert realward("train", "resume=run", "steps=192") == 0
    assert isaac_events[2:] == ["close", "stage", "env"]


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_off_policy_learners_train(isaac_events, algo):
    warm = {"sac": ["algo.random_steps=16"], "td3": ["algo.critic_warmup_steps=16"]}[algo]
    words = [f"algo={algo}", "algo.num_envs=8", "algo.batch_size=8", "algo.replay_size=400", *warm]
    assert realward("train", *GO2, *words, "steps=64", "eval_episodes=4", "out=run") == 0
    assert result_of("run")["metrics"]["mean_return"] < 0


def test_a_module_of_tasks_is_imported_after_the_app(isaac_events, tmp_path, monkeypatch):
    Path("my_isaac_tasks.py").write_text(
        "import gymnasium, isaaclab_tasks\n"
        "stock = gymnasium.spec('StandIn-Go2-v0')\n"
        "gymnasium.register('StandIn-Mine', stock.entry_point, kwargs=stock.kwargs)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    task = task_of(GO2[0], "task.id=StandIn-Mine", "plugins=[isaaclab:my_isaac_tasks]")
    assert task.spec.rate_hz == 50


@pytest.mark.parametrize("finite", [False, True])
def test_flags_are_exclusive_and_only_the_critic_sees_its_group(isaac_events, finite):
    env = task_of(*GO2, f"+task.options.is_finite_horizon={finite}").make_scoring_env(2, 0)
    assert not env.has_final_observation
    env.reset()
    for _ in range(4):
        step = env.step({"action": torch.zeros(2, 12)})
    assert step.observation["observation"].shape == (2, 22)
    assert step.observation["critic_observation"][:, 0].tolist() == [4, 4]
    step = env.step({"action": torch.tensor([[60.0] * 12, [0.0] * 12])})  # one falls as time ends
    assert step.terminated.tolist() == [True, finite]
    assert step.truncated.tolist() == [False, not finite]
    assert step.metrics["Curriculum/level"].tolist() == [2, 2]
    policy = experiment(*GO2).make_policy(env.spec)
    assert [channel.name for channel in policy.inputs] == ["observation"]


def test_a_robots_channels_are_in_our_order(isaac_events):
    env = task_of(*GO2, "robot=go2").make_env(1, 0)
    seen, lab = env.reset(), env.simulation.env
    assert torch.equal(seen["orientation"], lab.data.root_quat_w)
    by_leg = [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]
    assert torch.equal(seen["joint_position"], lab.data.joint_pos[:, by_leg])
    wanted = torch.linspace(-1, 1, 12)[None]
    env.step({"joint_target": wanted})
    torch.testing.assert_close(lab.targets[:, by_leg], wanted)


def test_the_translated_policy_gives_the_tasks_own_targets(isaac_events):
    assert realward("train", *GO2, *BRIEF, "algo.learning_rate=0.01", "out=run") == 0
    env = task_of(*GO2, "robot=go2").make_env(1, 1)
    source = sources.find_policy("run")
    translated = isaac_run.for_export(source, Keys())[0].content
    assert translated.outputs[0].stiffness == (25, 25, 40) * 4
    seen = env.reset()
    with torch.no_grad():
        theirs = source.content(seen, torch.zeros(1, 0))[0]["action"]
        env.step(translated(seen, torch.zeros(1, translated.state_size))[0])
    assert theirs.std() > 0.05
    pose = sys.modules["isaaclab_tasks.go2"].POSE
    torch.testing.assert_close(env.simulation.env.targets, pose + 0.25 * theirs)


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("+task.options.odd_term=true", "foot_warmth"),
        ("+task.options.imu_rot=[0,0,0,1]", "gyro"),  # half a turn in 2.3, and none in 3.0
        ("features.actor.observation.channel=critic_observation", "critic_observation"),
    ],
)
def test_export_refuses_a_term_by_name(isaac_events, refused, word, named):
    assert realward("train", *GO2, *BRIEF, word, "out=run") == 0
    assert named in refused("export", "policy=run")


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ("task.id=StandIn-Go2", "Did you mean 'StandIn-Go2-v0'"),
        ("task.id=Pendulum-v1", "not a task of this Isaac Lab"),
        ("task.id=os:StandIn-Go2-v0", "not a task of this Isaac Lab"),
        ("task.actor_group=polcy", "Did you mean 'policy'"),
        ("+task.options.scene.num_env=3", "Did you mean 'num_envs'"),
        ("+task.options.scene.num_envs=3", "algo.num_envs"),
        ("+task.options.seed=3", "Use seed="),
        ("+task.options.imu_rot=[os:getcwd]", "not a number"),
        ("+task.options.episode_length_s=null", "Isaac Lab cannot start"),
        ("sim.physics=physx", "Isaac Lab 3.0"),
        ("sim=mujoco", "sim=isaaclab only"),
        ("robot=crazyflie", "robot=none"),
        ("robot=g1", "Only the task has: FL_calf_joint"),
    ],
)
def test_bad_input_is_named(isaac_events, refused, word, named):
    assert named in refused("train", *GO2, *BRIEF, word)
    assert not Path("runs").exists()


@pytest.mark.skipif(launch.is_installed(), reason="Isaac Lab is installed")
def test_without_isaac_lab_the_way_to_it_is_named(refused):
    assert "docs/isaaclab.md" in refused("train", "sim=isaaclab", "task.id=Isaac-Cartpole")


def test_closing_the_app_keeps_our_exit_status():
    command = [sys.executable, "-m", "realward", "train", *GO2, "task.actor_group=none"]
    variables = os.environ | {"PYTHONPATH": str(STAND_IN)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "task.actor_group=none" in done.stderr


@dataclass
class Config:
    func: object = print
    span: tuple = (0, 1)
    params: dict = field(default_factory=lambda: {"std": 1})


keys = st.sampled_from(["func", "span", "params", "std", "__class__", "__name__", ""])
numbers = st.none() | st.integers() | st.lists(st.integers(), max_size=2)


@given(st.dictionaries(keys, st.recursive(numbers, lambda v: st.dictionaries(keys, v, max_size=2))))
def test_options_change_existing_keys_or_are_refused(given_options):
    config = Config()
    try:
        options.apply(config, given_options)
    except InputError:
        return
    assert given_options.keys() <= vars(config).keys() == {"func", "span", "params"}
    for key, value in given_options.items():
        if not isinstance(value, dict):
            assert getattr(config, key) == (tuple(value) if isinstance(value, list) else value)


legged_gym.register("pair", lambda *arguments: (Slider(*arguments), "its config"))
legged_gym.register("fixed", lambda _, *rest: Slider(3, *rest))
SLIDER = ["experiment=legged_gym", "task.id=slider"]


def test_ppo_learns_a_legged_gym_environment():
    words = ["algo.num_envs=64", "steps=25000", "model=mlp_small", "algo.critic_hidden=[32]"]
    words += ["algo.learning_rate=0.01", "threads=1"]
    assert realward("train", "task=legged_gym", SLIDER[1], *words, "out=run") == 0
    assert result_of("run")["metrics"]["mean_return"] > 9  # of 10; standing still earns 5


def test_a_stale_time_out_is_not_taken_for_a_new_one():
    env = task_of(*SLIDER).make_scoring_env(2, 0)
    assert env.spec.rate_hz == 50
    env.reset()
    steps = [env.step({"action": torch.zeros(2, 1)}) for _ in range(11)]
    assert [int(step.truncated.sum()) for step in steps] == [0] * 9 + [2, 0]
    step = env.step({"action": torch.tensor([[50.0], [0.0]])})
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, False])


def test_nan_resets_one_world_and_never_leaves_the_env():
    env = task_of(*SLIDER).make_scoring_env(3, 0)
    env.reset()
    env.simulation.env.obs_buf[0] = torch.nan
    steps = [env.step({"action": torch.tensor([[0.0], [torch.nan], [0.0]])})]
    steps += [env.step({"action": torch.zeros(3, 1)}) for _ in range(2)]
    assert [step.invalid.tolist() for step in steps] == [[1, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert steps[-1].observation["critic_observation"][:, 1].tolist() == [1, 2, 4]
    for step in steps:
        values = (*step.observation.values(), *step.metrics.values(), step.reward)
        assert all(value.isfinite().all() for value in values)
        assert not (step.terminated | step.truncated).any()
    assert env.last_invalid_world()["observation"] == ["nan"]


@pytest.mark.parametrize(
    ("name", "named"), [("slidr", "'slider'"), ("pair", "made a tuple"), ("fixed", "made 3")]
)
def test_a_wrong_legged_gym_factory_is_named(refused, name, named):
    assert named in refused("train", SLIDER[0], f"task.id={name}")


def test_stepping_one_by_one_equals_mujocos_own_batch():
    batch = pytest.importorskip("mujoco.batch")
    model = mujoco.MjModel.from_xml_path(str(ROOT / "sim/realward_sim/legged/models/go2.xml"))
    ends = []
    for module in (batch, sequential):
        worlds = module.Batch(model, 3, 1)
        position, velocity = worlds.bind("qpos"), worlds.bind("qvel")
        worlds.bind("qacc_warmstart")
        worlds.expand("body_mass")[1] *= 2
        worlds.set_const()
        velocity[:] = np.random.default_rng(0).normal(size=velocity.shape[1])
        worlds.step(None, 20)
        worlds.step(np.array([0, 1]), 20)
        ends.append(position.copy())
    np.testing.assert_array_equal(*ends)
    assert len(np.unique(ends[0], axis=0)) == 3

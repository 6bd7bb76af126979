import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

from helpers import realward, result_of, task_of
from realward import registry
from realward.sb3 import SB3VecEnv
from realward_hardware.errors import InputError

TINY = ["model.hidden=[8]", "algo.critic_hidden=[8]", "algo.num_envs=20", "eval_episodes=2"]
SHORT = ["task.episode_seconds=0.05"]
UNIT = spaces.Box(-1, 1, (1,))


class Toy(gymnasium.Env):
    """Observes its step count in a reused buffer. On step 3 it terminates, or goes NaN."""

    observation_space = spaces.Dict({"count": spaces.Box(0, 9, (1, 1))})

    def __init__(self, action_space=UNIT, nan=False):
        self.action_space, self.nan, self.count = action_space, nan, np.zeros((1, 1), np.float32)

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return {"count": self.count}, {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        over = self.count.item() == 3
        return {"count": self.count}, np.nan if over and self.nan else 1.0, over, False, {}


@pytest.fixture
def toy(monkeypatch):
    def register(**options):
        spec = gymnasium.envs.registration.EnvSpec("Toy-v0", lambda **more: Toy(**options, **more))
        monkeypatch.setitem(gymnasium.registry, "Toy-v0", spec)
        return "experiment=gym", "task.id=Toy-v0"

    return register


@pytest.mark.parametrize(
    ("override", "steps", "flag", "final"),
    [
        ("task.episode_steps=2", 2, "truncated", 2),
        ("task.episode_steps=3", 3, "terminated", 3),  # both at once: nothing follows
        ("+task.options.nan=true", 3, "invalid", 0),
    ],
)
def test_each_ending_raises_its_own_flag(toy, override, steps, flag, final):
    env = task_of(*toy(), override).make_env(2, seed=0)
    env.reset()
    step = [env.step({"action": torch.zeros(2, 1)}) for _ in range(steps)][-1]
    assert [name for name in ("terminated", "truncated", "invalid") if vars(step)[name][1]] == [
        flag
    ]
    assert step.final_observation["observation"].tolist() == [[final]] * 2
    assert step.observation["observation"].tolist() == [[0]] * 2
    assert step.reward.tolist() == [flag != "invalid"] * 2


def test_the_task_follows_gymnasiums_own_vector_environment():
    ours = task_of("experiment=sac_hopper").make_env(3, seed=5)
    theirs = gymnasium.make_vec("Hopper-v5", 3, vector_kwargs={"autoreset_mode": "SameStep"})
    theirs.reset(seed=np.random.SeedSequence(5).generate_state(3).tolist())
    ours.reset()
    ends = 0
    for action in 2 * torch.rand(60, 3, 3) - 1:
        step, (seen, reward, terminated, *_) = (
            ours.step({"action": action}),
            theirs.step(action.numpy()),
        )
        np.testing.assert_array_equal(step.observation["observation"], seen.astype(np.float32))
        np.testing.assert_array_equal(step.reward, reward.astype(np.float32))
        np.testing.assert_array_equal(step.terminated, terminated)
        ends += terminated.sum()
    assert ends > 2
    assert ours.spec.rate_hz == 125


def test_nested_spaces_with_uneven_bounds_train(toy):
    box = spaces.Box(np.float32([[0.1], [-3]]), np.float32([[0.7], [9]]))
    words = toy(action_space=spaces.Dict({"a": box, "b": UNIT}))
    assert realward("train", *words, *TINY, "steps=500", "out=run") == 0
    assert result_of("run")["metrics"]["mean_return"] == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "task.id"),
        (["task.id=Pendulum-v9"], "Did you mean 'Pendulum-v1'?"),
        (["task.id=CartPole-v1"], "discrete action space Discrete(2)"),
        (["task.id=Hopper-v2"], "cannot make Hopper-v2"),
        (["task.id=Pendulum-v1", "+task.options.wind=1"], "wind"),
        (["task.id=Hopper-v5", "+task.options.xml_file=other.xml"], "task.options.xml_file"),
        (["task.id=Pendulum-v1", "robot=go2"], "robot=none"),
        (["task.id=Pendulum-v1", "algo=srl", "algo.sequence_length=0"], "sequence_length=0"),
        (["task.id=Pendulum-v1", "algo=srl", "algo.chunk_steps=3"], "must cover the 16 steps"),
        (["task.id=Pendulum-v1", "head=gaussian"], "head=gaussian, which lacks: rsample, bounded"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(words, message, refused):
    assert message in refused("train", "task=gym", *words)
    assert not list(Path().iterdir())


def test_an_unbounded_action_space_is_refused(toy, refused):
    assert "unbounded action space" in refused("train", *toy(action_space=spaces.Box(0, np.inf)))


def test_an_id_cannot_import_a_module(tmp_path, monkeypatch, refused):
    (tmp_path / "bystander.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    assert "never imports" in refused("train", "task=gym", "task.id=bystander:Pendulum-v1")
    assert "bystander" not in sys.modules


def test_resuming_says_that_the_worlds_start_anew(capsys):
    words = ["task=gym", "task.id=Pendulum-v1", "algo=srl", *TINY]
    assert realward("train", *words, "steps=500", "out=run") == 0
    assert "cannot restore" not in capsys.readouterr().err
    assert realward("train", "resume=run", "steps=1000") == 0
    assert "will differ from an unbroken one" in capsys.readouterr().err


@pytest.mark.parametrize("name", registry.merged("gym_ids"))
def test_our_tasks_pass_both_checkers(name):
    env = gymnasium.make(name).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", ".*symmetric and normalized")  # joints have own limits
        check_env(env)
        env_checker.check_env(env)


def test_single_and_vector_agree_and_keep_the_last_observation():
    single = gymnasium.make("realward/Quadrotor-v0", overrides=SHORT)
    vector = gymnasium.make_vec("realward/Quadrotor-v0", 1, overrides=SHORT)
    np.testing.assert_array_equal(single.reset(seed=3)[0], vector.reset(seed=3)[0][0])
    for index, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (15, 4)), start=1):
        seen, reward, _, truncated, _ = single.step(action)
        batch, rewards, _, cuts, info = vector.step(action[None])
        assert truncated == cuts[0] == (index % 5 == 0)
        assert reward == rewards[0]
        if truncated:
            np.testing.assert_array_equal(seen, info["final_obs"][0])
            assert not np.array_equal(seen, batch[0])
            seen, _ = single.reset()
        np.testing.assert_array_equal(seen, batch[0])


def test_a_nan_or_misshapen_action_does_no_harm():
    env = gymnasium.make("realward/Quadrotor-v0").unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match=r"shape \(4,\)"):
        env.step(np.zeros(1))
    seen, _, terminated, truncated, info = env.step(np.full(4, np.nan))
    assert (terminated, truncated, info["invalid"]) == (False, True, True)
    assert seen in env.observation_space


def test_stable_baselines3_trains_on_a_single_environment():
    env = gymnasium.make("realward/Quadrotor-v0", overrides=SHORT)
    model = stable_baselines3.SAC("MlpPolicy", env, buffer_size=200, batch_size=8, device="cpu")
    model.learn(110)
    assert [episode["l"] for episode in model.ep_info_buffer] == [5] * 22
    assert all(weight.isfinite().all() for weight in model.actor.parameters())


@pytest.mark.slow
def test_stable_baselines3_improves_on_a_vector_environment():
    vector = gymnasium.make_vec("realward/QuadrotorL2F-v0", 256)
    env = stable_baselines3.common.vec_env.VecMonitor(SB3VecEnv(vector))
    env = stable_baselines3.common.vec_env.VecNormalize(env, gamma=0.95)
    options = {"n_steps": 32, "batch_size": 1024, "n_epochs": 3, "gamma": 0.95, "seed": 0}
    model = stable_baselines3.PPO("MlpPolicy", env, 5e-3, device="cpu", **options)
    returns = []
    for steps in (16_000, 150_000):
        model.learn(steps, reset_num_timesteps=False)
        returns.append(np.mean([episode["r"] for episode in model.ep_info_buffer]))
    assert returns[1] > 1.3 * returns[0] > 0

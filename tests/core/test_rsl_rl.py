import gymnasium
import numpy as np
import pytest
import torch

import realward.gym_envs  # noqa: F401
from realward_hardware.errors import InputError
from realward_sim.isaac import launch

runners = pytest.importorskip("rsl_rl.runners")
from realward.rsl_env import RslVecEnv  # noqa: E402


def ppo_config():
    network = {"class_name": "MLPModel", "hidden_dims": [32, 32], "obs_normalization": True}
    noise = {"class_name": "GaussianDistribution", "init_std": 0.5}
    steps = {"schedule": "fixed", "learning_rate": 5e-3, "num_mini_batches": 8}
    return {
        "num_steps_per_env": 32,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
        "algorithm": {"class_name": "PPO", "gamma": 0.95, "num_learning_epochs": 3} | steps,
        "actor": network | {"distribution_cfg": noise},
        "critic": network,
    }


@torch.no_grad()
def mean_return(policy):
    """Over each world's first episode, in worlds that training never saw."""
    env, running, total = RslVecEnv("quadrotor_l2f", 64, ["seed=5"]), torch.ones(64), 0
    for _ in range(200):
        _, reward, dones, _ = env.step(policy(env.get_observations()))
        total, running = total + reward * running, running * (1 - dones)
    return total.mean().item()


def test_rsl_rl_trains_on_our_task():
    runner = runners.OnPolicyRunner(RslVecEnv("quadrotor_l2f", 32), ppo_config(), "log")
    weights = list(runner.get_inference_policy().parameters())
    before = [weight.clone() for weight in weights]
    runner.learn(3, init_at_random_ep_len=True)
    for old, new in zip(before, weights, strict=True):
        assert new.isfinite().all()
        assert not torch.equal(old, new)
    runner.env.step(torch.zeros(32, 4))  # outside the runner's inference mode


@pytest.mark.skipif(not launch.is_installed(), reason="runs beside Isaac Lab: make test-isaaclab")
def test_rsl_rl_improves_on_our_task():
    runner = runners.OnPolicyRunner(RslVecEnv("quadrotor_l2f", 256), ppo_config())
    before = mean_return(runner.get_inference_policy())
    runner.learn(60)
    after = mean_return(runner.get_inference_policy())
    print(f"rsl_rl: from {before:.0f} to {after:.0f}")
    assert after > 2 * before > 0


def test_time_limits_and_last_observations_reach_rsl_rl():
    env = RslVecEnv("quadrotor_l2f", 4, ["task.episode_seconds=0.05"])
    assert env.max_episode_length == 5
    space = gymnasium.make("realward/QuadrotorL2F-v0").observation_space
    assert env.get_observations()["policy"].shape == (4, *space.shape)
    ends = torch.zeros(4)
    for _ in range(10):
        earlier = env.get_observations()
        kept = earlier.clone()
        seen, _, dones, extras = env.step(torch.zeros(4, 4))
        assert (earlier == kept).all()
        assert torch.equal(extras["time_outs"], dones.bool())
        restarted = (seen["critic"] != extras["final_obs"]["critic"]).any(dim=1)
        assert torch.equal(restarted, dones.bool())
        assert torch.equal(env.episode_length_buf == 0, dones.bool())
        ends += dones
    assert ends.tolist() == [2] * 4


def test_a_nan_or_misshapen_action_does_no_harm():
    env = RslVecEnv("quadrotor_l2f", 2)
    with pytest.raises(InputError, match=r"shape \(2, 4\)"):
        env.step(torch.zeros(2, 1))
    seen, reward, dones, extras = env.step(torch.tensor([[np.nan] * 4, [0.0] * 4]))
    assert dones.tolist() == extras["time_outs"].tolist() == [1, 0]
    values = (*seen.values(), *extras["final_obs"].values(), *extras["log"].values(), reward)
    assert all(value.isfinite().all() for value in values)

"""Stand-ins for Isaac Lab 2.3 and for a legged_gym environment."""

import atexit
import sys

import gymnasium
import numpy as np
import pytest
import torch

from helpers import ROOT
from realward_sim.isaac import launch, legged_gym

STAND_IN = ROOT / "tests/support/isaac_stand_in"


@pytest.fixture
def isaac_events(monkeypatch):
    """Installs the stand-in for one test, and gives what happened to it, in order."""
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setattr(launch, "_process", launch._Process())
    import isaaclab

    yield isaaclab.events
    atexit.unregister(launch.shut_down)
    for name in [name for name in sys.modules if name.startswith(("isaaclab", "omni"))]:
        del sys.modules[name]
    for name in [name for name in gymnasium.registry if name.startswith("StandIn")]:
        del gymnasium.registry[name]


class Slider:
    """A stand-in with legged_gym's habits: reused buffers, and `time_outs` that go stale."""

    num_actions, dt, max_episode_length, device = 1, 0.019999999552965164, np.float64(10), "cpu"

    def __init__(self, num_envs, seed, device):
        self.num_envs, self.extras = num_envs, {}
        self.obs_buf = torch.zeros(num_envs, 1)
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long)

    def reset(self):
        self._restart(torch.ones(self.num_envs, dtype=torch.bool))
        return self.step(torch.zeros(self.num_envs, 1))[:2]

    def step(self, actions):
        self.obs_buf += 0.3 * actions
        self.episode_length_buf += 1
        reward = (1 - self.obs_buf[:, 0].abs()).clamp(min=0)
        timed_out = self.episode_length_buf > self.max_episode_length
        done = timed_out | (self.obs_buf[:, 0].abs() > 3)
        if done.any():
            self._restart(done)
            self.extras = {"time_outs": timed_out, "episode": {"rew_near": reward.mean()}}
        privileged = torch.cat([self.obs_buf, self.episode_length_buf[:, None]], dim=1)
        return self.obs_buf, privileged, reward, done.long(), self.extras

    def _restart(self, worlds):
        self.obs_buf[worlds] = torch.rand(int(worlds.sum()), 1) * 2 - 1
        self.episode_length_buf[worlds] = 0


legged_gym.register("slider", Slider)

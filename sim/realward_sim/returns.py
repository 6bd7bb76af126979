"""Undiscounted returns, on any environment."""

import itertools

import numpy as np
import torch

from realward_hardware.channels import Array
from realward_sim.interfaces import Controller, Env, Tensors, estimates


class IdleController:
    """Does nothing: it holds each command at its default, or else as near zero as it may."""

    def __init__(self, env: Env) -> None:
        self._commands = {}
        for channel in env.spec.actions:
            values = channel.default or np.clip(0, channel.low or -np.inf, channel.high or np.inf)
            resting = torch.tensor(values, dtype=torch.float32, device=env.device)
            self._commands[channel.name] = resting.expand(env.num_envs, *channel.shape)

    def start(self, num_envs: int) -> None:
        pass

    def forget(self, worlds: torch.Tensor) -> None:
        pass

    def act(self, observation: Tensors) -> Tensors:
        return {name: command.clone() for name, command in self._commands.items()}


def first_episodes(env: Env, controller: Controller) -> tuple[Array, Array]:
    """The return and the length of each world's first episode."""
    returns, lengths, _ = episode_totals(env, controller).cpu().numpy()
    return returns, lengths


def episode_totals(env: Env, controller: Controller, max_steps: int | None = None) -> torch.Tensor:
    """(3, worlds): the first episode's return, its length, and whether NaN ended it."""
    observation = env.reset()
    controller.start(env.num_envs)
    totals = torch.zeros(3, env.num_envs, dtype=torch.float64, device=env.device)
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    for _ in itertools.islice(itertools.count(), max_steps):
        step = env.step(controller.act(observation))
        totals += torch.stack([step.reward, torch.ones_like(step.reward), step.invalid]) * running
        # Later episodes do not count, so the controller need not be told of them.
        running &= ~(step.terminated | step.truncated | step.invalid)
        if not running.any():
            break
        observation = step.observation
    return totals


def return_metrics(returns: Array, lengths: Array, idle_returns: Array) -> dict[str, float]:
    return {
        "mean_return": estimates.mean(returns),
        "idle_mean_return": estimates.mean(idle_returns),
        "return_deviation": float(returns.std()),
        "mean_episode_steps": estimates.mean(lengths, low=1),
    }

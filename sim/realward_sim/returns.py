"""Undiscounted returns, on any environment."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from typing_extensions import override

from realward_hardware.channels import Array
from realward_sim.interfaces import Controller, Env, SceneLog, Step, Tensors, estimates


class IdleController(Controller):
    """A baseline that holds each command at its default, or else as near zero as allowed."""

    def __init__(self, env: Env) -> None:
        self._commands = {}
        for channel in env.spec.actions:
            values = channel.default or np.clip(0, channel.low or -np.inf, channel.high or np.inf)
            resting = torch.tensor(values, dtype=torch.float32, device=env.device)
            self._commands[channel.name] = resting.expand(env.num_envs, *channel.shape)

    @override
    def start(self, num_envs: int) -> None:
        pass

    @override
    def forget(self, worlds: torch.Tensor) -> None:
        pass

    @override
    def act(self, observation: Tensors) -> Tensors:
        return {name: command.clone() for name, command in self._commands.items()}


def first_episode_steps(
    env: Env, controller: Controller, log: SceneLog | None = None
) -> Iterator[tuple[Step, torch.Tensor]]:
    """Yield each step, with the mask of the worlds that took it within their first episode.

    It stops when every first episode has ended. The controller is not told of later ones. A
    `log` keeps the episodes, so that they can be shown.
    """
    observation = env.reset()
    controller.start(env.num_envs)
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    while running.any():
        if log:
            log.add(running)
        step = env.step(controller.act(observation))
        env.check()
        yield step, running
        running = running & ~(step.terminated | step.truncated | step.invalid)
        observation = step.observation


def first_episodes(
    env: Env, controller: Controller, log: SceneLog | None = None
) -> tuple[Array, Array]:
    """Return the undiscounted return and the length in steps of each world's first episode."""
    returns, lengths, _ = episode_totals(env, controller, log=log).cpu().numpy()
    return returns, lengths


def episode_totals(
    env: Env, controller: Controller, max_steps: int | None = None, log: SceneLog | None = None
) -> torch.Tensor:
    """Return (3, worlds): each first episode's return, its length, and whether NaN ended it."""
    totals = torch.zeros(3, env.num_envs, dtype=torch.float64, device=env.device)
    for step, running in itertools.islice(first_episode_steps(env, controller, log), max_steps):
        totals += torch.stack([step.reward, torch.ones_like(step.reward), step.invalid]) * running
    return totals


def return_metrics(returns: Array, lengths: Array, idle_returns: Array) -> dict[str, float]:
    """Summarise each episode's return and length, beside the returns of an idle robot."""
    return {
        "mean_return": estimates.mean(returns),
        "idle_mean_return": estimates.mean(idle_returns),
        "return_deviation": float(returns.std()),
        "mean_episode_steps": estimates.mean(lengths, low=1),
    }

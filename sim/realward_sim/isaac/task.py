"""A task that lives in one Isaac simulation, and how a policy is scored in it."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveFloat

from realward_sim.interfaces import Controller, EnvSpec, Evaluation, Plot, Series, TaskSettings
from realward_sim.isaac.env import IsaacEnv, Wiring
from realward_sim.isaac.simulation import Simulation

Opener = Callable[[int, int], tuple[Simulation, Wiring]]
"""Builds a simulation from a number of worlds and a seed."""


class IsaacTaskSettings(TaskSettings):
    id: str
    action_limit: PositiveFloat
    eval_envs: Annotated[int, Field(ge=1, le=100_000)]


class IsaacTask:
    """A process holds one simulation, which is slow to build. Whoever asks first sets its size,
    and evaluation then reuses it for as many rounds as it needs."""

    def __init__(self, open_simulation: Opener, eval_envs: int) -> None:
        self._open, self._eval_envs = open_simulation, eval_envs
        self._opened: tuple[Simulation, Wiring] | None = None

    @property
    def spec(self) -> EnvSpec:
        return self._simulation(None, 0)[1].spec

    def make_env(self, num_envs: int, seed: int) -> IsaacEnv:
        return IsaacEnv(*self._simulation(num_envs, seed), seed, staggered=True)

    def make_scoring_env(self, num_envs: int | None, seed: int) -> IsaacEnv:
        return IsaacEnv(*self._simulation(num_envs, seed), seed, staggered=False)

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        env = self.make_scoring_env(None, seed)
        rounds = [_first_episodes(env, controller) for _ in range(-(-episodes // env.num_envs))]
        returns, lengths, invalid = torch.cat(rounds, dim=1)[:, :episodes].cpu().numpy()
        metrics = {
            "mean_return": float(returns.mean()),
            "return_deviation": float(returns.std()),
            "mean_episode_steps": float(lengths.mean()),
            "episode_step_limit": env.simulation.episode_steps,
            "nan_episodes": int(invalid.sum()),
            "episodes": episodes,
        }
        rank = np.arange(1, episodes + 1)
        plots = [
            Plot(title, "episode, lowest first", unit, [Series("", rank, np.sort(values))])
            for title, unit, values in (
                ("Returns", "return", returns),
                ("Lengths", "steps", lengths),
            )
        ]
        return Evaluation(metrics, plots)

    def _simulation(self, num_envs: int | None, seed: int) -> tuple[Simulation, Wiring]:
        if self._opened is None or num_envs not in (None, self._opened[0].num_envs):
            # Isaac seeds NumPy's global generator, which takes 32 bits.
            self._opened = self._open(num_envs or self._eval_envs, seed % 2**31)
        return self._opened


def _first_episodes(env: IsaacEnv, controller: Controller) -> torch.Tensor:
    """(3, worlds): the return, the length, and whether NaN ended it."""
    observation = env.reset()
    controller.start(env.num_envs)
    totals = torch.zeros(3, env.num_envs, dtype=torch.float64, device=env.device)
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    # Bounded, because a task need not have a time-out among its terminations.
    for _ in range(env.simulation.episode_steps):
        step = env.step(controller.act(observation))
        totals += torch.stack([step.reward, torch.ones_like(step.reward), step.invalid]) * running
        running &= ~(step.terminated | step.truncated | step.invalid)
        if not running.any():
            break
        observation = step.observation
    return totals

"""A task that lives in one Isaac simulation, and how a policy is scored in it."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from typing_extensions import override

from realward_sim.interfaces import (
    Command,
    Controller,
    EnvSpec,
    Evaluation,
    IdleKeys,
    Plot,
    Series,
    TaskSettings,
    marks,
)
from realward_sim.isaac.env import IsaacEnv, Wiring
from realward_sim.isaac.simulation import Simulation
from realward_sim.returns import IdleController, episode_totals, return_metrics

Opener = Callable[[int, int], tuple[Simulation, Wiring]]
"""Builds a simulation from a number of worlds and a seed."""


class IsaacTaskSettings(TaskSettings):
    """The settings that Isaac Lab and legged_gym tasks share."""

    id: str
    action_limit: PositiveFloat
    eval_envs: Annotated[int, Field(ge=1, le=100_000)]

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.verb == "train":
            yield ["eval_envs"], "training scores in its own worlds. Give it to eval"


class IsaacTask:
    """A task in one Isaac simulation.

    A process holds one simulation, which is slow to build. The first request sets its size, and
    evaluation then reuses it for as many rounds as it needs.
    """

    def __init__(self, open_simulation: Opener, eval_envs: int) -> None:
        self._open, self._eval_envs = open_simulation, eval_envs
        self._opened: tuple[Simulation, Wiring] | None = None

    @property
    def spec(self) -> EnvSpec:
        """The channels and the rate; reading it opens the simulation."""
        return self._simulation(None, 0)[1].spec

    def make_env(self, num_envs: int, seed: int) -> IsaacEnv:
        """Return a training environment, whose first episodes are cut short at random."""
        return IsaacEnv(*self._simulation(num_envs, seed), seed, staggered=True)

    def make_scoring_env(self, num_envs: int | None, seed: int) -> IsaacEnv:
        """Return an environment with whole episodes; None keeps the simulation's size."""
        return IsaacEnv(*self._simulation(num_envs, seed), seed, staggered=False)

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score a controller by its return, beside that of the idle baseline."""
        env = self.make_scoring_env(None, seed)
        limit = env.simulation.episode_steps  # a task need not have a time-out of its own
        count = -(-episodes // env.num_envs)
        rounds = [episode_totals(env, controller, limit) for _ in range(count)]
        returns, lengths, invalid = torch.cat(rounds, dim=1)[:, :episodes].cpu().numpy()
        idle_returns = episode_totals(env, IdleController(env), limit)[0].cpu().numpy()
        metrics = {
            **return_metrics(returns, lengths, idle_returns),
            "episode_step_limit": limit,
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
        return Evaluation(metrics, plots, shortfalls=marks.above_idle(metrics, "mean_return"))

    def _simulation(self, num_envs: int | None, seed: int) -> tuple[Simulation, Wiring]:
        if self._opened is None or num_envs not in (None, self._opened[0].num_envs):
            # Isaac seeds NumPy's global generator, which takes 32 bits.
            self._opened = self._open(num_envs or self._eval_envs, seed % 2**31)
        return self._opened

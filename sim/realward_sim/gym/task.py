"""The `gym` task: which environments may be made, and how a policy is scored in one."""

import contextlib
import difflib
from dataclasses import dataclass
from typing import Annotated

import gymnasium
import numpy as np
import torch
from pydantic import Field, StrictBool, StrictFloat, StrictInt
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_sim.gym.env import GymEnv, World, spec_of
from realward_sim.interfaces import (
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    Plot,
    SceneLog,
    Series,
    SimSettings,
    TaskSettings,
    marks,
)
from realward_sim.returns import IdleController, first_episodes, return_metrics

DEFAULT_EPISODE_STEPS = 1000  # for an environment that has no time limit of its own
# The returns that count as 0 and 1 in the Frequency-Averaged Score, from its authors' code.
RETURN_RANGES = {
    "Ant": (0, 6500),
    "HalfCheetah": (0, 17000),
    "Hopper": (0, 3600),
    "Humanoid": (0, 10500),
    "InvertedDoublePendulum": (0, 9400),
    "InvertedPendulum": (0, 1000),
    "LunarLanderContinuous": (0, 300),
    "Pendulum": (-1550, -200),
    "Reacher": (-65, -5),
    "Swimmer": (0, 350),
    "Walker2d": (0, 5000),
}


class GymTaskSettings(TaskSettings):
    """The config of the task `gym`."""

    id: str
    episode_steps: Annotated[int, Field(ge=1, le=10_000_000)] | None
    # No text: an environment could take it for a file to read or a module to import.
    options: dict[str, StrictBool | StrictInt | StrictFloat]

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> "GymTask":
        if robot.kind != "none" or sim.kind != "auto":
            raise InputError(
                "A Gymnasium environment brings its own robot and simulator. "
                "Use experiment=gym, or robot=none sim=auto features=gym."
            )
        with contextlib.closing(self.make_world()) as world:
            return GymTask(self, spec_of(world, self.id), device)

    def make_world(self) -> World:
        """Make one copy of the environment, or raise InputError with the reason."""
        # Only ids that are registered already: Gymnasium imports whatever comes before a colon.
        if ":" in self.id:
            raise InputError(
                f"task.id={self.id} names a module, and a config never imports one. "
                "Give the id alone, and the module as plugins=[...]."
            )
        if self.id not in gymnasium.registry:
            close = difflib.get_close_matches(self.id, gymnasium.registry, n=1)
            advice = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"task.id={self.id} is not a registered Gymnasium environment.{advice} "
                "If a package registers it, name that in plugins=[...]."
            )
        spec = gymnasium.registry[self.id]
        steps = self.episode_steps or spec.max_episode_steps or DEFAULT_EPISODE_STEPS
        try:
            return gymnasium.make(spec, steps, disable_env_checker=True, **self.options)
        except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
            raise InputError(f"Gymnasium cannot make {self.id}: {error}") from None


@dataclass(frozen=True)
class GymTask:
    """Trains on a Gymnasium environment, and scores returns beside an idle policy's."""

    settings: GymTaskSettings
    spec: EnvSpec
    device: torch.device

    @property
    def return_range(self) -> tuple[float, float] | None:
        """The published returns that count as 0 and as 1 in the Frequency-Averaged Score."""
        if self.settings.episode_steps or self.settings.options:
            return None  # no longer the environment that the range was published for
        return RETURN_RANGES.get(self.settings.id.rpartition("-v")[0])

    def make_env(self, num_envs: int, seed: int) -> GymEnv:
        """Make `num_envs` copies of the environment."""
        worlds = [self.settings.make_world() for _ in range(num_envs)]
        return GymEnv(worlds, self.spec, seed, self.device)

    make_scoring_env = make_env

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score the first episode of each of `episodes` copies."""
        env = self.make_env(episodes, seed)
        log = SceneLog(env)
        returns, lengths = first_episodes(env, controller, log)
        same_worlds = self.make_env(episodes, seed)
        idle_returns, _ = first_episodes(same_worlds, IdleController(same_worlds))
        metrics = return_metrics(returns, lengths, idle_returns) | {"episodes": episodes}
        best = self.return_range[1] if self.return_range else None
        ranked = Series("", np.arange(1, episodes + 1), np.sort(returns))
        return Evaluation(
            metrics,
            [Plot("Returns", "episode, worst first", "return", [ranked])],
            log.clips(returns),
            shortfalls=marks.above_idle(metrics, "mean_return", best),
        )

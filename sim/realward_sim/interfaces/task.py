"""A task makes environments to train in, and says how a policy is scored."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from realward_sim.interfaces.env import Env, EnvSpec, Tensors
from realward_sim.interfaces.results import Evaluation
from realward_sim.interfaces.settings import Component

if TYPE_CHECKING:
    import torch


class Controller(Protocol):
    """A deterministic policy over a batch of worlds: a trained module, a bundle or a script."""

    def start(self, num_envs: int) -> None:
        """Forget everything, and expect this many worlds."""

    def forget(self, worlds: torch.Tensor) -> None:
        """Start new episodes in the worlds where this mask is set."""

    def act(self, observation: Tensors) -> Tensors:
        """The actuator commands for this step."""


class Task(Protocol):
    """It may also have `make_scoring_env`, for which see `scoring_env`, and `return_range`: the
    returns that count as 0 and as 1 in the Frequency-Averaged Score. With
    `default_episodes` it says how many `eval` scores unless told, and with `account()` it gives
    a text that `train` prints first."""

    @property
    def spec(self) -> EnvSpec: ...

    def make_env(self, num_envs: int, seed: int) -> Env:
        """Worlds to train in."""

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score a policy in closed loop, in worlds drawn from `seed`.

        If the policy does not do the task, the result's `shortfalls` say why.
        """


def offer_folder(task: Task, folder: Path) -> None:
    """A task whose evaluation is slow has an `output_folder`, in which to write as it goes."""
    if hasattr(task, "output_folder"):
        task.output_folder = folder


def scoring_env(task: Task, num_envs: int, seed: int) -> Env:
    """Worlds with whole episodes. A task that cuts some short in training makes these apart."""
    env: Env = getattr(task, "make_scoring_env", task.make_env)(num_envs, seed)
    return env


class SimSettings(Component):
    """Chooses the engine. With the kind `auto`, the task picks its own for the device."""

    one_process: ClassVar[str] = ""  # why it cannot be shared out among workers, if it cannot


class TaskSettings(Component):
    has_mirror: ClassVar[bool] = False  # whether its `EnvSpec` can have `mirrors`

    @abstractmethod
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> Task:
        """Raises InputError for a robot or an engine that the task cannot use."""

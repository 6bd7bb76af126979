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
        """Return the actuator commands for this step's channels."""


class Task(Protocol):
    """Makes environments to train in, and scores policies.

    It may also have:

    - `make_scoring_env(num_envs, seed)`, which `scoring_env` calls
    - `return_range`, the returns that count as 0 and as 1 in the Frequency-Averaged Score
    - `default_episodes`, how many episodes `eval` scores unless it is told
    - `watched(controller, seed)`, which gives the viewer one world and the controller to step it
      with, if the policy acts from inside that world
    - `open_bundle`, which `train` sets to a function from a bundle's folder to a `Controller`
      that runs in torch on the task's device
    - `account()`, a text that `train` prints first
    """

    @property
    def spec(self) -> EnvSpec:
        """The channels of its environments."""

    def make_env(self, num_envs: int, seed: int) -> Env:
        """Make worlds to train in."""

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score a policy in closed loop, in worlds drawn from `seed`.

        If the policy does not do the task, the result's `shortfalls` say why.
        """


def offer_folder(task: Task, folder: Path) -> None:
    """Tell a task that has an `output_folder` where to write while it evaluates."""
    if hasattr(task, "output_folder"):
        task.output_folder = folder


def scoring_env(task: Task, num_envs: int, seed: int) -> Env:
    """Make worlds with whole episodes and no curriculum, if the task has such worlds."""
    env: Env = getattr(task, "make_scoring_env", task.make_env)(num_envs, seed)
    return env


class SimSettings(Component):
    """Chooses the engine. With the kind `auto`, the task picks its own for the device."""

    one_process: ClassVar[str] = ""  # why it cannot be shared out among workers, if it cannot


class TaskSettings(Component):
    """The settings of the config group `task`."""

    has_mirror: ClassVar[bool] = False  # whether its `EnvSpec` can have `mirrors`

    def gradient_obstacle(self) -> str | None:
        """Return why its `Env.tape` cannot give the gradients of all its rewards, or None."""
        return f"task={self.kind} is not differentiable"

    @abstractmethod
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> Task:
        """Make the task. Raises InputError for a robot or an engine that it cannot use."""

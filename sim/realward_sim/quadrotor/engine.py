"""What the quadrotor's environment needs of its kernels, whether they are vector C or Warp."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from realward_sim.quadrotor.columns import Table
from realward_sim.quadrotor.flight import Rules
from realward_sim.quadrotor.terms import tilt_of


class Engine(ABC):
    """The worlds' memory, which never moves, and the stages of a step.

    `values` has the kernels' settings, by the names in `Draws` and `Rules`.
    """

    worlds: Table
    queues: Tensor  # (worlds, length, 4): past rotor commands, the newest first
    thrust: Tensor  # (worlds, 4) N: the command for the next step
    seen: Table
    final: Table  # what a step led to, before any reset
    incidents: Table
    terms: Tensor  # (worlds, FUSED_REWARDS)
    causes: Tensor  # (worlds, FUSED_TERMINATIONS)
    flags: tuple[Tensor, Tensor, Tensor]  # terminated, truncated and invalid
    # These two come from `whole_step` only.
    reward: Tensor
    excess: Tensor  # (worlds, limits)

    def __init__(self, values: Mapping[str, Any]) -> None:
        guidance = values["guidance_stiffness"], values["guidance_damping"]
        self.rules = Rules(values["step_seconds"], *guidance, has_delay=values["delay"][1] > 0)

    @abstractmethod
    def weigh_rewards(self, weights: Tensor) -> None:
        """Use these weights from now on, as they are at each step."""

    @abstractmethod
    def whole_step(self) -> None:
        """Fly, judge, reset and observe, for a task that has no torch terms."""

    @abstractmethod
    def step(self) -> None:
        """Fly for one control period, for a task whose torch terms then judge it."""

    @abstractmethod
    def reset(self) -> None:
        """Begin an episode in every world."""

    @abstractmethod
    def restart(self) -> None:
        """Begin an episode where the first of `flags` is set."""

    @abstractmethod
    def sense(self) -> None:
        """Write `seen`."""

    @abstractmethod
    def sense_final(self) -> None:
        """Write `final`."""

    def memory(self) -> dict[str, Tensor]:
        """Return views of all that later steps depend on. Both engines have the same."""
        return {"worlds": self.worlds.integers, "queues": self.queues}


def excess_over(
    limits: Mapping[Any, float], orientation: Tensor, angular_velocity: Tensor
) -> Tensor | None:
    """Return how far each world is beyond each of `task.limits`, or None if there are none."""
    excess = [
        (tilt_of(orientation) if name == "tilt" else angular_velocity.square().sum(1).sqrt())
        - limit
        for name, limit in limits.items()
    ]
    return torch.stack(excess, dim=1) if excess else None

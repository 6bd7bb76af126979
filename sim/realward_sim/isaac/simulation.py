"""What the two families of Isaac environments have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from realward_hardware.channels import Array

Groups = Mapping[str, Any]
"""Observation groups by name. Each is a tensor with a row per world, or a dict of such."""


@dataclass(frozen=True)
class Transition:
    """A finished world has been reset already: `groups` start its next episode."""

    groups: Groups
    reward: Tensor
    terminated: Tensor
    timed_out: Tensor  # both flags may be set
    final_groups: Groups | None  # true only in the rows that finished on this step
    log: Mapping[str, Any]  # statistics of the episodes that ended last


class Simulation(ABC):
    """One outside environment, which is a whole batch of worlds."""

    env: Any
    rate_hz: float
    action_bounds: tuple[Array, Array]  # flat, and perhaps infinite
    has_final_observation = False
    finite_horizon = False  # whether the time limit is part of the task

    @property
    def num_envs(self) -> int:
        return int(self.env.num_envs)

    @property
    def device(self) -> torch.device:
        return torch.device(self.env.device)

    @property
    def episode_steps(self) -> int:
        return int(self.env.max_episode_length)

    def expire(self, worlds: Tensor) -> None:
        """Have the next step reset these worlds. The clock is the one way that all tasks share."""
        self.env.episode_length_buf.masked_fill_(worlds, self.episode_steps)

    def stagger(self) -> None:
        """Spread the time limits out, so that a batch holds every stage of an episode."""
        self.env.episode_length_buf.random_(max(self.episode_steps, 1))

    def terms(self, group: str) -> dict[str, Any] | None:
        """What the group's numbers and the actions mean, if the environment tells."""
        return None

    @abstractmethod
    def reset(self, seed: int) -> Groups: ...

    @abstractmethod
    def step(self, action: Tensor) -> Transition: ...


def flat(group: Any) -> Tensor:
    """A copy, with a dict's terms laid end to end."""
    parts = [flat(part) for part in group.values()] if isinstance(group, Mapping) else [group]
    return torch.cat([part.reshape(len(part), -1).float() for part in parts], dim=1)

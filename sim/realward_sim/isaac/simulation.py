"""The interface that Isaac Lab and legged_gym environments are both adapted to."""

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
    """The result of a step. A finished world is reset already: `groups` start its next episode."""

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
        """The number of worlds."""
        return int(self.env.num_envs)

    @property
    def device(self) -> torch.device:
        """The device of the environment's tensors."""
        return torch.device(self.env.device)

    @property
    def episode_steps(self) -> int:
        """The time limit of an episode, in control steps."""
        return int(self.env.max_episode_length)

    def expire(self, worlds: Tensor) -> None:
        """Make the next step reset the masked worlds, by running out their time limit."""
        self.env.episode_length_buf.masked_fill_(worlds, self.episode_steps)

    def stagger(self) -> None:
        """Spread the time limits out, so that a batch holds every stage of an episode."""
        self.env.episode_length_buf.random_(max(self.episode_steps, 1))

    def terms(self, group: str) -> dict[str, Any] | None:
        """Describe the terms of an observation group and of the actions, if the task tells."""
        return None

    @abstractmethod
    def reset(self, seed: int) -> Groups:
        """Reset every world, and return the observation groups."""

    @abstractmethod
    def step(self, action: Tensor) -> Transition:
        """Apply a flat (worlds, actions) tensor for one control step."""


def flat(group: Any) -> Tensor:
    """Return a group as a new (worlds, n) tensor, with a dict's terms concatenated."""
    parts = [flat(part) for part in group.values()] if isinstance(group, Mapping) else [group]
    return torch.cat([part.reshape(len(part), -1).float() for part in parts], dim=1)

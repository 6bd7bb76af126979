"""A slow model that a learner may ask about the scenes that it meets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from realward_sim.interfaces.env import Tensors

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Answers:
    """A teacher's answers, with the ids of their questions."""

    ids: Sequence[int]
    values: torch.Tensor  # (len(ids), n) on the CPU; a row is NaN where the reply was unreadable


class Teacher(Protocol):
    """A slow model that never makes its caller wait.

    Answers may come late, out of order, twice or never.
    """

    def ask(self, ids: Sequence[int], scenes: Tensors) -> None:
        """Queue one question for each row of `scenes`, which the teacher copies."""

    def collect(self) -> Answers:
        """Return the answers that have come since the last call."""

"""What vision-language-action learners need of an `Env`, beyond stepping it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from realward_hardware.channels import Array, Channel
from realward_sim.interfaces.env import Tensors

if TYPE_CHECKING:
    import torch

TOOL = Channel("tool_position", (3,), "m")
SKILL = Channel("skill", (3,), "1", labels=("lift", "push", "place"))  # one-hot

LANDMARKS = ("named_object", "destination", "tool")
KEYPOINTS = "keypoints"
"""(cameras, landmarks, 2): right and down, from -1 to 1 across an image. Beyond: not in view."""
OFFSETS = "offsets"
"""(landmarks, 3), in metres outward, leftward and up: the named object and the destination from
the tool, and then the tool's own radius, 0 and height. An absent destination is at 0."""


@dataclass(frozen=True)
class Demonstration:
    """One episode, with a row per control step."""

    instruction: str
    joint_position: Array
    joint_target: Array
    images: dict[str, Array]  # by channel


@dataclass(frozen=True)
class Progress:
    """How far each world's trial has come, as live (worlds,) views."""

    running: torch.Tensor
    success: torch.Tensor
    invalid: torch.Tensor  # went NaN
    steps: torch.Tensor
    reward: torch.Tensor  # the weighted sum of the task's rewards so far


@runtime_checkable
class Trials(Protocol):
    """Whole episodes side by side, from chosen starts. An ended one waits, and costs nothing."""

    skills: Sequence[str]
    progress: Progress

    def begin(self, layouts: Sequence[int], skills: Sequence[str] | None = None) -> None:
        """Start a trial in each world. Equal numbers give equal scenes and instructions."""

    def observe(self, worlds: torch.Tensor) -> Tensors:
        """Return the channels of the worlds at these indices. Read them before the next `play`."""

    def play(self, targets: torch.Tensor) -> None:
        """Play (worlds, steps, joints) targets in the worlds whose trials are still running."""

    def statistics(self) -> dict[str, float]:
        """Return each term's mean over the steps that were played since the last call."""

    def demonstrations(self, count: int, seed: int) -> list[Demonstration]:
        """Return successful episodes of the scripted demonstrator, with the skills in turn."""

    def scenes(self, count: int, seed: int) -> Tensors:
        """Return posed scenes: the robot's channels, with SKILL, KEYPOINTS and OFFSETS."""

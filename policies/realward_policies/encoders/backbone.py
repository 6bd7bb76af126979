"""What turns images and words into features, and the settings that all such models share."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Annotated, ClassVar, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from realward_hardware.channels import Channel
from realward_hardware.robots.arm import IMAGE_PREFIX
from realward_policies.encoders import ModelSettings
from realward_sim.interfaces import EnvSpec, Tensors


class Backbone(nn.Module, ABC):
    """Encodes cameras and an instruction. Learners tune the parameters that require gradients."""

    channels: tuple[Channel, ...]  # that it reads
    size: int
    exportable = True
    rows_at_once = 256  # the most that one forward pass is given

    @abstractmethod
    def forward(self, channels: Tensors) -> Tensor:
        """Map channels to (batch, size) features of about unit scale."""


class VLASettings(ModelSettings):
    """What all vision-language-action models share. `hidden` is the MLP after the backbone."""

    knots: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=100)]
    decision_steps: PositiveInt
    bins: Annotated[int, Field(ge=8, le=4096)]
    span: PositiveFloat
    spread: list[PositiveFloat]
    fixed_by_weights: ClassVar[tuple[str, ...]] = ("knots", "span")

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if self.knots[0] or any(a >= b for a, b in pairwise(self.knots)) or self.knots[-1] > 999:
            raise ValueError("knots must rise from 0, to 999 at most")
        if 2 * self.decision_steps > self.knots[-1] + 1:
            raise ValueError("a chunk must last twice decision_steps, for the next to be on time")
        if self.recurrent_size:
            raise ValueError("a vision-language-action policy has no recurrence")
        return self

    @abstractmethod
    def backbone(self, spec: EnvSpec) -> Backbone:
        """Build the backbone for a task's cameras."""


def cameras_of(spec: EnvSpec) -> tuple[Channel, ...]:
    """The image channels of a task."""
    return tuple(c for c in spec.observations if c.name.startswith(IMAGE_PREFIX))

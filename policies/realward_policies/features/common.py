"""Feature terms that suit any robot."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec

HistoryLength = Annotated[int, Field(ge=1, le=1000)]


@feature_term("channel")
class RawChannel(Term):
    """A channel, flattened and scaled."""

    def __init__(self, spec: EnvSpec, *, channel: str, scale: float = 1.0) -> None:
        super().__init__(spec)
        self.channel, self.scale = self.read(channel).name, scale

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        value = inputs[self.channel].flatten(1).float()
        return value if self.scale == 1 else value * self.scale, memory


@feature_term("rotation_matrix")
class RotationMatrix(Term):
    """Body to world, row by row."""

    def __init__(self, spec: EnvSpec, *, channel: str = "orientation") -> None:
        super().__init__(spec)
        self.channel = self.read(channel).name

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return inputs.rotation(self.channel).flatten(1), memory


@feature_term("change")
class Change(Term):
    """A channel minus its own moving average: a smoothed derivative, times `seconds`."""

    def __init__(
        self, spec: EnvSpec, *, channel: str, seconds: PositiveFloat, to_body: bool = False
    ) -> None:
        super().__init__(spec)
        self.channel, self.to_body = channel, to_body
        self.memory_size = self.read(channel).size
        self.decay = math.exp(-self.step_seconds / seconds)
        if to_body:
            self.read("orientation")

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        value = inputs[self.channel].flatten(1)
        change = (value - memory) * inputs.started
        return inputs.to_body(change) if self.to_body else change, value - self.decay * change


@feature_term("action_history")
class ActionHistory(Term):
    """The last `steps` actions, oldest first."""

    def __init__(self, spec: EnvSpec, *, steps: HistoryLength = 1) -> None:
        super().__init__(spec)
        self.memory_size = steps * self.action_size

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return memory, memory

    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        if self.memory_size == self.action_size:
            return action
        return torch.cat([memory[:, self.action_size :], action], dim=1)


@feature_term("action_filter")
class ActionFilter(Term):
    """Past actions through first-order lags: a few numbers that tell where slow actuators are."""

    gain: Tensor

    def __init__(
        self, spec: EnvSpec, *, seconds: Annotated[list[PositiveFloat], Field(min_length=1)]
    ) -> None:
        super().__init__(spec)
        self.lags = len(seconds)
        self.memory_size = self.lags * self.action_size
        gain = torch.tensor([1 - math.exp(-self.step_seconds / lag) for lag in seconds])
        self.register_buffer("gain", gain.repeat_interleave(self.action_size), persistent=False)

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return memory, memory

    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        return memory + self.gain * (torch.cat([action] * self.lags, dim=1) - memory)

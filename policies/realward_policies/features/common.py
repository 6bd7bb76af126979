"""Feature terms that suit any robot."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.features.term import Inputs, Term, action_mirror, feature_term
from realward_sim.interfaces import EnvSpec

HistoryLength = Annotated[int, Field(ge=1, le=1000)]


@feature_term("channel")
class RawChannel(Term):
    """A channel, scaled. One with three axes is an image, and any other is flattened."""

    def __init__(self, spec: EnvSpec, *, channel: str, scale: float = 1.0) -> None:
        super().__init__(spec)
        self.channel, self.scale = self.read(channel).name, scale
        self.mirror = spec.mirrors.get(channel)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        value = inputs[self.channel].float()
        value = value if value.dim() == 4 else value.flatten(1)
        return value if self.scale == 1 else value * self.scale, memory


@feature_term("joint_offset")
class JointOffset(Term):
    """Joint angles minus those of the default pose, in rad."""

    default: Tensor

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        joints = self.read("joint_position").labels
        target = next((c for c in spec.actions if c.default and c.labels == joints), None)
        if target is None:
            raise InputError("no action channel gives a default pose for these joints.")
        self.register_buffer("default", torch.tensor(target.default), persistent=False)
        self.mirror = spec.mirrors.get("joint_position")

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return inputs["joint_position"] - self.default, memory


@feature_term("rotation_matrix")
class RotationMatrix(Term):
    """The rotation matrix from the body to the world, row by row."""

    def __init__(self, spec: EnvSpec, *, channel: str = "orientation") -> None:
        super().__init__(spec)
        self.channel = self.read(channel).name

    @override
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
        self.mirror = spec.mirrors.get(channel)

    @override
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
        self.mirror = action_mirror(spec, steps)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return memory, memory

    @override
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
        self.mirror = action_mirror(spec, self.lags)
        gain = torch.tensor([1 - math.exp(-self.step_seconds / lag) for lag in seconds])
        self.register_buffer("gain", gain.repeat_interleave(self.action_size), persistent=False)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return memory, memory

    @override
    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        return memory + self.gain * (torch.cat([action] * self.lags, dim=1) - memory)

"""Feature terms for following a target through space."""

import math

from pydantic import PositiveFloat
from torch import Tensor
from typing_extensions import override

from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec


@feature_term("world_vector")
class WorldVector(Term):
    """A world-frame vector, optionally less a target, clipped per axis and turned into the body.

    Clipping an error lets a policy trained near its target fly to one that is far away.
    """

    def __init__(
        self,
        spec: EnvSpec,
        *,
        channel: str,
        minus: str | None = None,
        limit: PositiveFloat | None = None,
        to_body: bool = False,
    ) -> None:
        super().__init__(spec)
        self.channel, self.minus, self.limit, self.to_body = channel, minus, limit, to_body
        for name in filter(None, (channel, minus, "orientation" if to_body else None)):
            self.read(name)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        value = inputs[self.channel]
        if self.minus:
            value = value - inputs[self.minus]
        if self.limit:
            value = value.clamp(-self.limit, self.limit)
        return inputs.to_body(value) if self.to_body else value, memory


@feature_term("position_integral")
class PositionIntegral(Term):
    """A leaky mean of the position error, in the body frame: it shows a wrong mass or a wind.

    The error is clipped to `limit` first, which bounds the memory and so rules out wind-up.
    """

    def __init__(self, spec: EnvSpec, *, seconds: PositiveFloat, limit: PositiveFloat) -> None:
        super().__init__(spec)
        for name in ("position", "target_position", "orientation"):
            self.read(name)
        self.memory_size, self.limit = 3, limit
        self.gain = 1 - math.exp(-self.step_seconds / seconds)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        error = (inputs["position"] - inputs["target_position"]).clamp(-self.limit, self.limit)
        mean = memory + self.gain * (error - memory)
        return inputs.to_body(mean), mean

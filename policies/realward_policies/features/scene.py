"""A vehicle's channels as one feature vector, and the geometry of its route."""

import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.robots.car import INPUTS, ROUTE_POINTS, ROUTE_SPACING
from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec, Tensors


@feature_term("traffic_scene")
class TrafficScene(Term):
    """All of the car's channels, as they are. The planner needs their structure."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        for channel in INPUTS:
            self.read(channel.name)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return packed(inputs), memory


def packed(scenes: Inputs | Tensors) -> Tensor:
    """Join a car's input channels into one (batch, n) tensor."""
    return torch.cat([scenes[c.name].flatten(1).float() for c in INPUTS], dim=1)


def unpacked(features: Tensor) -> dict[str, Tensor]:
    """Split what `packed` joined back into channels, all of floats."""
    parts = features.split([channel.size for channel in INPUTS], dim=1)
    return {c.name: part.reshape(-1, *c.shape) for c, part in zip(INPUTS, parts, strict=True)}


def along_route(table: Tensor, metres: Tensor) -> tuple[Tensor, Tensor]:
    """Interpolate a (batch, route points, n) table at (batch, m) distances along the route.

    Also returns how many metres each distance lies beyond the route's end.
    """
    steps = (metres / ROUTE_SPACING).clamp(0.0, ROUTE_POINTS - 1.0)
    whole = steps.detach().floor().clamp(max=ROUTE_POINTS - 2.0)
    index = whole.long()[..., None].expand(-1, -1, table.shape[2])
    rise = table[:, 1:] - table[:, :-1]
    read = table.gather(1, index) + rise.gather(1, index) * (steps - whole)[..., None]
    return read, metres - ROUTE_SPACING * steps

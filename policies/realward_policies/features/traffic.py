"""Feature terms for the actors around a car.

Each takes the worst case over the actors, so their order and number do not matter. All are
continuous, so that rounding cannot make an export choose differently from the trained policy.
Headings only size the boxes, since one fitted to a point cloud may face either way. Tensors
are (times, actors, batch): with the batch last, a CPU does this many small sums far faster.
"""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from typing_extensions import override

from realward_hardware.robots.car import ROUTE_POINTS, ROUTE_SPACING
from realward_policies.features.driving import braking_needed
from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec

Times = Annotated[list[NonNegativeFloat], Field(min_length=1, max_length=16)]
SOFTNESS = 6.0  # m²: route points that are this much further from an actor than the nearest count
STILL = 0.3  # m/s sideways that are taken for noise


def ramp(value: Tensor, start: float, end: float) -> Tensor:
    """A clipped straight line that is 0 at `start` and 1 at `end`."""
    return ((value - start) * (1 / (end - start))).clamp(0, 1)


class ActorTerm(Term):
    """The base of the terms that compare a car of this `length` and `width` with other actors."""

    times: Tensor
    along: Tensor

    def __init__(self, spec: EnvSpec, seconds: list[float], length: float, width: float) -> None:
        super().__init__(spec)
        for name in ("actors", "actors_mask", "route", "speed"):
            self.read(name)
        self.half_length, self.half_width = length / 2, width / 2
        self.register_buffer("times", torch.tensor(seconds)[:, None, None], persistent=False)
        self.register_buffer("along", ROUTE_SPACING * torch.arange(ROUTE_POINTS), persistent=False)

    def reach(self, actors: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """The distances between centres at first touch, in m along and across a car's heading."""
        own_cos, own_sin = actors[2].cos(), actors[2].sin()
        aligned = (own_cos * cos + own_sin * sin).abs()
        turned = (own_sin * cos - own_cos * sin).abs()
        length, width = 0.5 * actors[5], 0.5 * actors[6]
        return (
            self.half_length + length * aligned + width * turned,
            self.half_width + length * turned + width * aligned,
        )


def batch_last(values: Tensor) -> Tensor:
    """Turn (batch, actors, n) into contiguous (n, actors, batch)."""
    return values.permute(2, 1, 0).contiguous()


def on_route(route: Tensor, places: Tensor, along: Tensor) -> Tensor:
    """The route's direction beside each place, and where the car is along and across that."""
    x, y, heading = route.transpose(1, 2)[:, :3].contiguous().unbind(dim=1)
    cos, sin, ones = heading.cos(), heading.sin(), torch.ones_like(x)
    points = torch.stack([2 * x, 2 * y, -(x * x + y * y)], dim=1)
    closeness = torch.cat([places, torch.ones_like(places[..., :1])], dim=2) @ points
    weights = (closeness - (closeness.amax(dim=2, keepdim=True) - SOFTNESS)).relu()
    frames = torch.stack([cos, sin, along - x * cos - y * sin, x * sin - y * cos, ones], 2)
    sums = batch_last(weights @ frames)
    return sums[:4] / sums[4]


@feature_term("in_the_way")
class InTheWay(ActorTerm):
    """Who is in the car's path along the route: within each of `seconds`, and when it arrives."""

    def __init__(
        self, spec: EnvSpec, *, seconds: Times, length: PositiveFloat, width: PositiveFloat
    ) -> None:
        super().__init__(spec, seconds, length, width)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        actors, speed = batch_last(inputs["actors"]), inputs["speed"][:, 0].contiguous()
        x, y, _, vx, vy, _, _, pedestrian = actors.unbind()
        cos, sin, s, d = on_route(inputs["route"], inputs["actors"][..., :2], self.along).unbind()
        s, d = s + x * cos + y * sin, d + y * cos - x * sin
        forward, sideways = vx * cos + vy * sin, vy * cos - vx * sin
        reach, clearance = self.reach(actors, cos, sin)
        gap = (s - reach).clamp(min=0)
        present = ramp(s, 0.0, 2.5) * inputs["actors_mask"].float().T

        drift = sideways - sideways.clamp(-STILL, STILL)
        later = d + drift * self.times
        swept = torch.maximum(torch.minimum(d, later), -torch.maximum(d, later))
        arrival = (gap / (speed - forward).clamp(min=3)).clamp(max=4)
        beside = torch.cat([swept, (d + drift * arrival).abs()[None]])
        inside = present * ramp(beside - (clearance + 0.5 * pedestrian), 0.6, -0.1)

        onward, near = forward.clamp(min=0), 12 / (12 + gap)
        measures = (
            near,
            ramp(gap, 6.0, 0.0),
            braking_needed(speed * speed - onward * onward, gap - 1).sqrt(),
            ((speed - forward) / (gap + 1)).clamp(0, 2),
            (speed / (gap + 1)).clamp(max=2.5),
            near * pedestrian,
        )
        worst = [(inside * measure).amax(dim=1) for measure in measures]
        # What the nearest of those at the last of the times is doing.
        weight = (inside[-2] * near).square().square()
        doing = torch.stack([forward.clamp(-15, 25), sideways.abs(), d.abs().clamp(max=15)])
        nearest = (weight * doing).sum(dim=1) / (weight.sum(dim=0) + 1e-3)
        return torch.cat([*worst, nearest]).T, memory


@feature_term("close_calls")
class CloseCalls(ActorTerm):
    """How near the car comes to anyone ahead, behind, left and right: now, and in `seconds`.

    It is taken to follow its route at its speed or at `least_speed`, and the others to go straight.
    """

    def __init__(
        self,
        spec: EnvSpec,
        *,
        seconds: Times,
        length: PositiveFloat,
        width: PositiveFloat,
        least_speed: NonNegativeFloat,
    ) -> None:
        super().__init__(spec, [0.0, *seconds], length, width)
        self.least_speed = least_speed

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        actors, speed = batch_last(inputs["actors"]), inputs["speed"].clamp(min=self.least_speed)
        driven = (speed[..., None] * self.times[1:, 0]).clamp(max=self.along[-1])
        weights = ramp((driven - self.along).abs(), ROUTE_SPACING, 0.0)
        x, y, heading = inputs["route"].transpose(1, 2)[:, :3].contiguous().unbind(dim=1)
        later = batch_last(weights @ torch.stack([x, y, heading.sin(), heading.cos() - 1], dim=2))
        x, y, sin, cos = torch.cat([torch.zeros_like(later[:, :1]), later], dim=1)[:, :, None]
        cos = cos + 1
        dx, dy = actors[0] + actors[3] * self.times - x, actors[1] + actors[4] * self.times - y
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        reach, clearance = self.reach(actors, cos, sin)
        apart = torch.maximum(0.5 * (along.abs() - reach), across.abs() - clearance)
        risk = ramp(apart, 1.5, -0.5) * inputs["actors_mask"].float().T.contiguous()
        front, left = risk * ramp(along, -1.0, 1.0), risk * ramp(across, -1.0, 1.0)
        sides = (front, risk - front, left, risk - left)
        return torch.cat([side.amax(dim=1) for side in sides]).T, memory

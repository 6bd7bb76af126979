"""Feature terms for the actors around a car.

Each takes the worst case over the actors, so their order and number do not matter. All are
continuous, so that rounding cannot make an export choose differently from the trained policy.
Headings only size the boxes, since one fitted to a point cloud may face either way.
"""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from realward_hardware.robots.car import ROUTE_POINTS, ROUTE_SPACING
from realward_policies.features.driving import braking_needed
from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec

Times = Annotated[list[NonNegativeFloat], Field(min_length=1, max_length=16)]
SOFTNESS = 2.0  # m², of the weights that place an actor on the route
STILL = 0.3  # m/s sideways that are taken for noise


def ramp(value: Tensor, start: float, end: float) -> Tensor:
    """0 at `start` and 1 at `end`."""
    return ((value - start) * (1 / (end - start))).clamp(0, 1)


class ActorTerm(Term):
    times: Tensor
    along: Tensor

    def __init__(self, spec: EnvSpec, seconds: list[float], length: float, width: float) -> None:
        super().__init__(spec)
        for name in ("actors", "actors_mask", "route", "speed"):
            self.read(name)
        self.half_length, self.half_width = length / 2, width / 2
        self.register_buffer("times", torch.tensor(seconds)[:, None], persistent=False)
        self.register_buffer("along", ROUTE_SPACING * torch.arange(ROUTE_POINTS), persistent=False)

    def reach(self, actors: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """Between centres at first touch, along and across a car that faces this way."""
        own_cos, own_sin = actors[:, 2:3].cos(), actors[:, 2:3].sin()
        aligned, turned = (
            (own_cos * cos + own_sin * sin).abs(),
            (own_sin * cos - own_cos * sin).abs(),
        )
        length, width = 0.5 * actors[:, 5:6], 0.5 * actors[:, 6:7]
        return (
            self.half_length + length * aligned + width * turned,
            self.half_width + length * turned + width * aligned,
        )


@feature_term("in_the_way")
class InTheWay(ActorTerm):
    """Who is in the car's path along the route now, or will have entered it within `seconds`."""

    def __init__(
        self, spec: EnvSpec, *, seconds: Times, length: PositiveFloat, width: PositiveFloat
    ) -> None:
        super().__init__(spec, seconds, length, width)

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        # Every value below is (batch, 1 or times, actors).
        actors, speed = inputs["actors"].transpose(1, 2).contiguous(), inputs["speed"][..., None]
        cos, sin, s, d = self._on_route(inputs["route"], actors)
        vx, vy, pedestrian = actors[:, 3:4], actors[:, 4:5], actors[:, 7:8]
        forward, sideways = vx * cos + vy * sin, vy * cos - vx * sin
        reach, clearance = self.reach(actors, cos, sin)
        gap = (s - reach).clamp(min=0)
        present = inputs["actors_mask"][:, None].float() * ramp(s, 0.0, 2.5)

        drift = sideways - sideways.clamp(-STILL, STILL)
        later = d + drift * self.times
        swept = torch.maximum(torch.minimum(d, later), -torch.maximum(d, later))
        arrival = (gap / (speed - forward).clamp(min=3)).clamp(max=4)
        beside = torch.cat([swept, (d + drift * arrival).abs()], dim=1) - clearance
        inside = present * ramp(beside - 0.5 * pedestrian, 0.6, -0.1)

        onward = forward.clamp(min=0)
        near = 12 / (12 + gap)
        measures = torch.cat(
            [
                near,
                ramp(gap, 6.0, 0.0),
                braking_needed(speed * speed - onward * onward, gap - 1).sqrt(),
                ((speed - forward) / (gap + 1)).clamp(0, 2),
                (speed / (gap + 1)).clamp(max=2.5),
                near * pedestrian,
            ],
            dim=1,
        )
        worst = (inside[:, :, None] * measures[:, None]).amax(dim=3).flatten(1)
        # What the nearest of those at the last of the times is doing.
        weight = (inside[:, -2:-1] * near) ** 4
        doing = torch.cat([forward.clamp(-15, 25), sideways.abs(), d.abs().clamp(max=15)], dim=1)
        nearest = (weight * doing).sum(dim=2) / (weight.sum(dim=2) + 1e-3)
        return torch.cat([worst, nearest], dim=1), memory

    def _on_route(self, route: Tensor, actors: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The route's direction beside each actor, and the metres along it and to its left."""
        x, y, cos, sin = route[..., 0], route[..., 1], route[..., 2].cos(), route[..., 2].sin()
        own = actors[:, :2]
        closeness = own.transpose(1, 2) @ (torch.stack([x, y], dim=1) * (2 / SOFTNESS))
        weights = (closeness - ((x * x + y * y) * (1 / SOFTNESS))[:, None]).softmax(dim=2)
        frames = torch.stack([cos, sin, self.along - x * cos - y * sin, x * sin - y * cos], dim=1)
        cos, sin, s, d = (frames @ weights.transpose(1, 2)).split(1, dim=1)
        px, py = own.split(1, dim=1)
        return cos, sin, s + px * cos + py * sin, d + py * cos - px * sin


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

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        actors, route = inputs["actors"].transpose(1, 2).contiguous(), inputs["route"]
        speed = inputs["speed"][..., None].clamp(min=self.least_speed)
        driven = (speed * self.times[1:]).clamp(max=ROUTE_SPACING * (ROUTE_POINTS - 1))
        weights = ramp((driven - self.along).abs(), ROUTE_SPACING, 0.0)
        poses = [route[..., 0], route[..., 1], route[..., 2].sin(), route[..., 2].cos() - 1]
        later = weights @ torch.stack(poses, dim=2)
        x, y, sin, cos = torch.cat([torch.zeros_like(later[:, :1]), later], dim=1).split(1, dim=2)
        cos = cos + 1
        dx = actors[:, 0:1] + actors[:, 3:4] * self.times - x
        dy = actors[:, 1:2] + actors[:, 4:5] * self.times - y
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        reach, clearance = self.reach(actors, cos, sin)
        apart = torch.maximum(0.5 * (along.abs() - reach), across.abs() - clearance)
        risk = ramp(apart, 1.5, -0.5) * inputs["actors_mask"][:, None].float()
        front, left = risk * ramp(along, -1.0, 1.0), risk * ramp(across, -1.0, 1.0)
        sides = torch.cat([front, risk - front, left, risk - left], dim=1)
        return sides.amax(dim=2), memory

"""Feature terms for a car's road and signals."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots.car import (
    LANE_STATIONS,
    LAWFUL_STOP_ZONE,
    ROUTE_POINTS,
    ROUTE_SPACING,
    STANDING_SPEED,
)
from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec

MOST_BRAKING = 10.0  # m/s², where features of the braking needed level off
RECEDES = 3.0  # m, of a stop sign that the car must pull nearer to


def braking_needed(speed_squared: Tensor, room: Tensor) -> Tensor:
    """The deceleration, in m/s², that sheds `speed_squared` within `room` metres."""
    return (speed_squared / (2 * room.clamp(min=0.3))).clamp(0.0, MOST_BRAKING)


@feature_term("route_shape")
class RouteShape(Term):
    """The car's offset, and for each of `metres` ahead the route's heading and the arc to it."""

    chosen: Tensor

    def __init__(
        self, spec: EnvSpec, *, metres: Annotated[list[NonNegativeInt], Field(min_length=1)]
    ) -> None:
        super().__init__(spec)
        self.read("route")
        if any(m % ROUTE_SPACING or m >= ROUTE_SPACING * ROUTE_POINTS for m in metres):
            last = ROUTE_SPACING * (ROUTE_POINTS - 1)
            raise InputError(f"the route has a point every {ROUTE_SPACING:g} m, up to {last:g} m.")
        chosen = torch.tensor([round(m / ROUTE_SPACING) for m in metres])
        self.register_buffer("chosen", chosen, persistent=False)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        route = inputs["route"]
        points = route.index_select(1, self.chosen)
        x, y, heading = points[..., 0], points[..., 1], points[..., 2]
        curvature = 2 * y / (x * x + y * y + 8)
        here = [route[:, 0, 1:2].clamp(-3, 3), route[:, 0, 3:4], route[:, 0, 5:6], route[:, 5, 5:6]]
        return torch.cat([*here, curvature, heading.sin()], dim=1), memory


@feature_term("lane_change")
class LaneChange(Term):
    """How far left of its lane's centre the route is at each station, and what lies beside the
    car's lane: 1 for one of the same direction, -1 for oncoming, 0 for none."""

    stations: Tensor

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        for name in ("route", "lanes", "lanes_mask"):
            self.read(name)
        stations = torch.tensor([round(metres / ROUTE_SPACING) for metres in LANE_STATIONS])
        self.register_buffer("stations", stations, persistent=False)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        lanes, present = inputs["lanes"], inputs["lanes_mask"].float()
        own, route = lanes[:, 1::3], inputs["route"].index_select(1, self.stations)
        apart, heading = route[..., :2] - own[..., :2], own[..., 2]
        offset = apart[..., 1] * heading.cos() - apart[..., 0] * heading.sin()
        beside = (lanes[:, 0:3:2, 2] - heading[:, :1]).cos() * present[:, 0:3:2]
        return torch.cat([offset, offset[:, :1].abs(), beside], dim=1), memory


@feature_term("speed_margin")
class SpeedMargin(Term):
    """How far the car is below the speeds that the limits, and the bends, ahead allow."""

    shed: Tensor

    def __init__(self, spec: EnvSpec, *, cornering: PositiveFloat, braking: PositiveFloat) -> None:
        super().__init__(spec)
        self.read("route")
        self.read("speed")
        self.cornering = cornering
        shed = 2 * braking * ROUTE_SPACING * torch.arange(ROUTE_POINTS - 1)
        self.register_buffer("shed", shed, persistent=False)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        heading, limit = inputs["route"][..., 2], inputs["route"][:, :-1, 4]
        curvature = (heading[:, 1:] - heading[:, :-1]).sin().abs() / ROUTE_SPACING
        squares = torch.stack([limit * limit, self.cornering / curvature.clamp(min=2e-3)], dim=1)
        margins = (squares + self.shed).amin(dim=2).sqrt() - inputs["speed"]
        return torch.cat([margins.clamp(-10, 15), (margins / 2).tanh()], dim=1), memory


@feature_term("stop_lines")
class StopLines(Term):
    """For green, yellow, red and stop signs: how near one is, and how hard stopping would be."""

    def __init__(self, spec: EnvSpec, *, nose: PositiveFloat) -> None:
        super().__init__(spec)
        self.read("signals")
        self.read("speed")
        self.nose = nose

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        signals = inputs["signals"]
        return _urgency(signals[..., 0] - self.nose, signals[..., 1:], inputs["speed"]), memory


@feature_term("lawful_stop_lines")
class LawfulStopLines(StopLines):
    """As `stop_lines`, but a stop sign counts until the car has stood where the law requires.

    The channel's own mark goes at any standstill near the sign, such as one behind another car.
    Room before a sign is measured from `sign_nose`, which is short so that the car pulls up close,
    and from `sign_seconds` further on at its present speed, so that it brakes in good time.
    """

    memory_size = 1  # whether it has stood at the nearest line

    def __init__(
        self,
        spec: EnvSpec,
        *,
        nose: PositiveFloat,
        sign_nose: NonNegativeFloat,
        sign_seconds: NonNegativeFloat,
    ) -> None:
        super().__init__(spec, nose=nose)
        self.read("signals_mask")
        self.sign_nose, self.sign_seconds = sign_nose, sign_seconds

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        signals, speed = inputs["signals"], inputs["speed"]
        distance, lights, marked = signals[..., 0], signals[..., 1:4], signals[..., 4]
        is_sign = inputs["signals_mask"].float() * (1 - lights.sum(dim=2))
        # Both margins make sure that the scoring counts the stop too, despite noise and delay.
        near = is_sign[:, :1] * (distance[:, :1] <= LAWFUL_STOP_ZONE - 0.3).float()
        standing = (speed < STANDING_SPEED / 2).float()
        stood = near * (1 - marked[:, :1]) * torch.maximum(memory, standing)
        owed = torch.cat([is_sign[:, :1] - stood, is_sign[:, 1:]], dim=1)
        # A car that has stood too far back would wait there for ever, unless the sign recedes.
        too_far = (1 - marked) * (distance > LAWFUL_STOP_ZONE - 0.3).float()
        ahead = self.sign_nose + self.sign_seconds * speed - RECEDES * too_far
        room = distance - self.nose - is_sign * (ahead - self.nose)
        return _urgency(room, torch.cat([lights, owed[..., None]], dim=2), speed), stood


def _urgency(room: Tensor, showing: Tensor, speed: Tensor) -> Tensor:
    measures = [
        15 / (15 + room.clamp(min=0)),
        ((5 - room) / 10).clamp(min=0),
        braking_needed(speed * speed, room).sqrt(),
    ]
    return (torch.stack(measures, dim=2)[..., None] * showing[:, :, None]).amax(dim=1).flatten(1)

"""CARLA is left-handed (y to the right) and counts in degrees. Maps here are right-handed."""

import math
from collections.abc import Sequence
from typing import Any

import carla

from realward_hardware.robots.car import Body

_SMALLEST = 0.3  # m; some two-wheelers report a box with no width


def position_of(location: Any) -> tuple[float, float, float]:
    return location.x, -location.y, location.z


def heading_of(rotation: Any) -> float:
    return math.remainder(-math.radians(rotation.yaw), math.tau)


def transform_at(position: Sequence[float], heading: float, lift: float = 0.0) -> Any:
    x, y, z = map(float, position)
    return carla.Transform(
        carla.Location(x, -y, z + lift), carla.Rotation(yaw=-math.degrees(heading))
    )


def body_of(state: Any, box: Any, is_pedestrian: bool = False) -> Body:
    """`state` is an actor's part of a snapshot. `box` is its bounding box, in its own frame."""
    transform, velocity = state.get_transform(), state.get_velocity()
    centre = carla.Location(box.location.x, box.location.y, box.location.z)
    transform.transform(centre)  # in place, hence the copy
    x, y, z = position_of(centre)
    return Body(
        x,
        y,
        z - box.extent.z,
        heading_of(transform.rotation),
        velocity.x,
        -velocity.y,
        max(2 * box.extent.x, _SMALLEST),
        max(2 * box.extent.y, _SMALLEST),
        -math.radians(state.get_angular_velocity().z),
        is_pedestrian,
    )


def forward_speed(body: Body) -> float:
    return body.vx * math.cos(body.heading) + body.vy * math.sin(body.heading)

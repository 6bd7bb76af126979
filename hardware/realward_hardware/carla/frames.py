"""Converts between CARLA's left-handed frame, in degrees, and the map's right-handed one."""

import math
from collections.abc import Sequence
from typing import Any

import carla

from realward_hardware.robots.car import Body

_MIN_SIZE = 0.3  # m; some two-wheelers report a box with no width


def position_of(location: Any) -> tuple[float, float, float]:
    """A `carla.Location` as x, y and z in the map's frame."""
    return location.x, -location.y, location.z


def heading_of(rotation: Any) -> float:
    """A `carla.Rotation`'s yaw as a heading in the map's frame, in rad."""
    return math.remainder(-math.radians(rotation.yaw), math.tau)


def transform_at(position: Sequence[float], heading: float, lift: float = 0.0) -> Any:
    """The `carla.Transform` of a pose in the map's frame, raised by `lift` m."""
    x, y, z = map(float, position)
    return carla.Transform(
        carla.Location(x, -y, z + lift), carla.Rotation(yaw=-math.degrees(heading))
    )


def body_of(state: Any, box: Any, is_pedestrian: bool = False) -> Body:
    """An actor's `Body`, from its snapshot `state` and its bounding `box` in its own frame."""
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
        max(2 * box.extent.x, _MIN_SIZE),
        max(2 * box.extent.y, _MIN_SIZE),
        -math.radians(state.get_angular_velocity().z),
        is_pedestrian,
    )


def forward_speed(body: Body) -> float:
    """The body's speed along its heading, in m/s."""
    return body.vx * math.cos(body.heading) + body.vy * math.sin(body.heading)

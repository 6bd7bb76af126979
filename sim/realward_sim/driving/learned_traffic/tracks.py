"""CommonRoad obstacles as boxes that have a state at every time step between two long gaps."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.robots.car import Body
from realward_sim.driving.learned_traffic.commonroad_elements import factories, finite, reading

LONGEST_GAP = 0.5  # s between two states, across which a track is interpolated
ACCELERATION_REACH, RATE_REACH = 0.5, 0.2  # s to each side, over which a slope is fitted
MOVING = 0.3  # m/s; below it, a change of place tells no heading
VEHICLES = frozenset({"car", "truck", "bus", "taxi", "motorcycle", "priorityVehicle"})
SCENERY = frozenset({"roadBoundary", "building", "median_strip"})  # no box describes these


@dataclass(frozen=True, eq=False)
class Track:
    """An unbroken part of one obstacle's recording. Places and velocities are complex numbers."""

    obstacle: int  # its place among the file's obstacles
    kind: str
    is_static: bool  # then its one state holds at all times
    first: int  # time step
    size: tuple[float, float]  # m, length and width
    place: Array  # m, of the box's centre
    heading: Array  # rad, unwrapped
    velocity: Array  # m/s
    yaw_rate: Array  # rad/s
    acceleration: Array  # m/s², forwards

    @property
    def last(self) -> int:
        """The time step of the last state."""
        return self.first + len(self.place) - 1

    def body(self, step: int) -> Body:
        """Return the obstacle's box and motion at a time step."""
        i = 0 if self.is_static else step - self.first
        place, velocity = self.place.item(i), self.velocity.item(i)
        pose = place.real, place.imag, 0.0, self.heading.item(i)
        rest = self.yaw_rate.item(i), self.kind == "pedestrian"
        return Body(*pose, velocity.real, velocity.imag, *self.size, *rest)


def read_tracks(root: Element, name: str, step_seconds: float) -> list[Track]:
    """Read every obstacle of a scenario; `name` stands for the file in messages."""
    tracks = []
    for index, element in enumerate(root):
        if element.tag in ("obstacle", "staticObstacle", "dynamicObstacle"):
            with reading(name, element):
                tracks += _tracks(element, index, step_seconds)
    return tracks


def _tracks(element: Element, index: int, step_seconds: float) -> list[Track]:
    role = element.findtext("role", element.tag.removesuffix("Obstacle"))
    if role not in ("static", "dynamic"):
        raise InputError(f"its <role> is {role[:40]!r}. Give static or dynamic.")
    if (known := factories.ObstacleFactory.read_type(element)) is None:
        raise InputError("it has no <type>. Add one, such as car.")
    if known.value in SCENERY:
        return []
    size, centre, turn = _box(factories.ObstacleFactory.read_shape(element.find("shape")))
    nodes = [element.find("initialState"), *element.iterfind("trajectory/state")]
    states = [_state(node) for node in nodes[: 1 if role == "static" else None]]
    states.sort(key=lambda state: state.time_step)
    steps = finite([state.time_step for state in states], "a time step").astype(np.int64)
    if (twice := steps[1:][np.diff(steps) == 0]).size:
        raise InputError(f"it has two states at time step {twice[0]}. Remove one.")

    gaps = np.diff(steps) > max(LONGEST_GAP / step_seconds + 1e-6, 1)
    ends = [0, *(np.flatnonzero(gaps) + 1), len(steps)]
    tracks = []
    for start, end in pairwise(ends):
        place, heading, speed = _motion(states[start:end], steps[start:end], step_seconds)
        if role == "static":
            speed = np.zeros(1)
        direction = np.exp(1j * heading)
        tracks.append(
            Track(
                index,
                known.value,
                role == "static",
                int(steps[start]),
                size,
                place + centre * direction,
                heading + turn,
                speed * direction,
                _slope(heading, step_seconds, RATE_REACH),
                _slope(speed, step_seconds, ACCELERATION_REACH),
            )
        )
    return tracks


def _state(node: Element | None) -> Any:
    state = factories.StateFactory.create_from_xml_node(node)
    exact = {"time_step": int, "position": np.ndarray, "orientation": float, "velocity": float}
    for field, kind in exact.items():
        value, tag = getattr(state, field, None), field.removesuffix("_step")
        if value is None and kind is not float:
            raise InputError(f"a state has no <{tag}>. Add it, or remove that state.")
        if value is not None and not isinstance(value, kind):
            when = "" if tag == "time" else f" at time step {state.time_step}"
            raise InputError(f"its <{tag}>{when} is uncertain. Give an exact value.")
    return state


def _box(shape: Any) -> tuple[tuple[float, float], complex, float]:
    """The size, centre and heading of the box round a shape, in the obstacle's frame."""
    if isinstance(shape, factories.Rectangle):
        size, centre, turn = (shape.length, shape.width), shape.center, shape.orientation
    else:
        corners = _corners(shape)
        size, centre, turn = np.ptp(corners, axis=0), (corners.min(0) + corners.max(0)) / 2, 0.0
    length, width, x, y = finite([*size, *centre], "a number in its <shape>").tolist()
    if min(length, width) <= 0:
        raise InputError(f"its <shape> is {length:g} by {width:g} m. Give it a positive size.")
    return (length, width), complex(x, y), turn


def _corners(shape: Any) -> Array:
    if isinstance(shape, factories.ShapeGroup):
        return np.concatenate([_corners(part) for part in shape.shapes])
    if isinstance(shape, factories.Circle):
        return shape.center + np.array([[-shape.radius], [shape.radius]])
    return shape.vertices


def _motion(states: list[Any], steps: Array, step_seconds: float) -> tuple[Array, Array, Array]:
    """Place, heading and speed at every step. What the states leave out comes from the places."""
    every = np.arange(steps[0], steps[-1] + 1)
    x, y = finite([state.position for state in states], "a position").T
    place = np.interp(every, steps, x + 1j * y)
    velocity = _slope(place, step_seconds, RATE_REACH)

    def recorded(field: str) -> Array | None:
        values = [getattr(state, field, None) for state in states]
        return None if None in values else finite(values, f"its <{field}>")

    angles, speeds = recorded("orientation"), recorded("velocity")
    if angles is not None:
        heading = np.interp(every, steps, np.unwrap(angles))
    elif (moving := np.abs(velocity) > MOVING).any():
        heading = np.interp(every, every[moving], np.unwrap(np.angle(velocity[moving])))
    else:
        heading = np.full(len(every), finite(getattr(states[0], "orientation", 0.0), "a heading"))
    if angles is None or speeds is None:  # a point mass's <velocity> is only the part along x
        return place, heading, (velocity * np.exp(-1j * heading)).real
    return place, heading, np.interp(every, steps, speeds)


def _slope(values: Array, step_seconds: float, reach: float) -> Array:
    """Per second, of the line fitted to the values around each; one-sided near the ends."""
    if len(values) < 2:
        return np.zeros_like(values)
    half = max(round(reach / step_seconds), 1)
    offsets, present = np.arange(-half, half + 1.0), np.ones(len(values))

    def total(terms: Array, power: int) -> Array:
        return np.convolve(terms, offsets[::-1] ** power)[half:-half]

    values = values - values[0]
    count, first, second = (total(present, power) for power in range(3))
    rise = count * total(values, 1) - first * total(values, 0)
    return rise / (count * second - first**2) / step_seconds

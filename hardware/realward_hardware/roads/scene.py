"""A car's input channels, as `robots.car` defines them, from its map, route and surroundings."""

import math
from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.roads.road_map import NONE, STOP, RoadMap
from realward_hardware.roads.route import Route
from realward_hardware.roads.route_place import first_place
from realward_hardware.robots import car
from realward_hardware.robots.car import Body

BEHIND, AHEAD = 2, 8  # m around its last place on the route, in which the car is looked for
_ROUTE_DISTANCES = car.ROUTE_SPACING * np.arange(car.ROUTE_POINTS)


class Scene:
    """Computes a car's input channels as it follows a route, and remembers its stops at signs.

    Directions and positions in the plane are complex numbers here, so that a product rotates them.
    """

    def __init__(self, road_map: RoadMap, route: Route) -> None:
        self._map, self._route = road_map, route
        self._places = route.position[:, 0] + 1j * route.position[:, 1]
        self._directions = np.exp(1j * route.heading)
        self._progress: float | None = None  # m along the route
        self._served = NONE  # the stop sign at which it has stood

    def channels(self, ego: Body, others: Sequence[Body], lights: Array) -> Values:
        """The car's input channels. Call it once for each control step.

        `lights` has GREEN, YELLOW or RED for each of the map's signals; a sign's entry is ignored.
        """
        values = {channel.name: np.zeros(channel.shape, channel.dtype) for channel in car.INPUTS}
        speed = ego.vx * math.cos(ego.heading) + ego.vy * math.sin(ego.heading)
        values["speed"][0], values["yaw_rate"][0] = speed, ego.yaw_rate
        progress = self._follow(ego)
        self._put_road(values, ego, progress)
        _put_actors(values, ego, others)
        self._put_signals(values, progress, speed, lights)
        return values

    def _follow(self, ego: Body) -> float:
        if self._progress is None:
            self._progress = first_place(self._route, ego.x, ego.y, ego.heading)
        start = max(int(self._progress) - BEHIND, 0)
        gaps = complex(ego.x, ego.y) - self._places[start : int(self._progress) + AHEAD + 1]
        nearest = int(np.abs(gaps).argmin())
        along = float((gaps[nearest] / self._directions[start + nearest]).real)
        progress = start + nearest + min(max(along, -1.0), 1.0)
        self._progress = min(max(progress, 0.0), self._route.length)
        return self._progress

    def _on_route(self, distances: Array) -> tuple[Array, Array, Array]:
        """Places, directions, and the map's points of the waypoints before them."""
        inside = np.minimum(distances, self._route.length)
        before = np.minimum(inside.astype(int), len(self._places) - 2)
        places, directions = (
            column[before] + (inside - before) * (column[before + 1] - column[before])
            for column in (self._places, self._directions)
        )
        directions = np.exp(1j * np.angle(directions))
        return places + (distances - inside) * directions, directions, self._route.point[before]

    def _put_road(self, values: Values, ego: Body, progress: float) -> None:
        points = self._map.points
        places, directions, under = self._on_route(progress + _ROUTE_DISTANCES)
        in_junction = self._map.lanes.junction[points.lane[under]] != NONE
        details = points.width[under], points.speed_limit[under], in_junction
        values["route"][:] = np.column_stack([*_poses(ego, places, directions), *details])

        own = self._on_route(progress + np.array(car.LANE_STATIONS))[2]
        lanes = np.column_stack([points.left[own], own, points.right[own]]).ravel()
        there = values["lanes_mask"][:] = lanes != NONE
        lanes = lanes[there]
        places = points.position[lanes, 0] + 1j * points.position[lanes, 1]
        poses = _poses(ego, places, np.exp(1j * points.heading[lanes]))
        values["lanes"][there] = np.column_stack([*poses, points.width[lanes]])

    def _put_signals(self, values: Values, progress: float, speed: float, lights: Array) -> None:
        distances, after = self._route.stop_distance - progress, -car.SIGNAL_BEHIND
        lines: list[tuple[int, float]] = []
        for index in np.flatnonzero((distances > after) & (distances <= car.SIGNAL_AHEAD)):
            if distances[index] > after:
                lines.append((int(self._route.stop_signal[index]), float(distances[index])))
                after = distances[index] + 0.001
        at_line = lines[0][0] if lines and lines[0][1] <= car.STOP_ZONE else NONE
        if speed < car.STANDING_SPEED or at_line != self._served:
            self._served = at_line if speed < car.STANDING_SPEED else NONE
        for row, (signal, distance) in enumerate(lines[: car.SIGNALS]):
            showing = int(lights[signal]) if self._map.signals[signal].is_light else STOP
            values["signals"][row, 0] = distance
            values["signals"][row, 1 + showing] = showing != STOP or signal != self._served
            values["signals_mask"][row] = True


def _poses(ego: Body, places: Array, directions: Array) -> tuple[Array, Array, Array]:
    """x, y and heading in the car's frame."""
    turn = np.exp(-1j * ego.heading)
    local = (places - complex(ego.x, ego.y)) * turn
    return local.real, local.imag, np.angle(directions * turn)


def _put_actors(values: Values, ego: Body, others: Sequence[Body]) -> None:
    rows = [
        (o.x, o.y, o.heading, o.vx, o.vy, o.length, o.width, o.is_pedestrian)
        for o in others
        if abs(o.z - ego.z) < car.LEVEL_HEIGHT
    ]
    x, y, heading, vx, vy, *rest = np.array(rows, float).reshape(-1, 8).T
    poses = _poses(ego, x + 1j * y, np.exp(1j * heading))
    velocities = (vx + 1j * vy) * np.exp(-1j * ego.heading)
    distances = np.hypot(poses[0] - car.ACTOR_FOCUS, poses[1])
    nearest = np.argsort(distances, kind="stable")[: car.ACTORS]
    nearest = nearest[distances[nearest] <= car.ACTOR_RANGE]
    table = np.column_stack([*poses, velocities.real, velocities.imag, *rest])
    values["actors"][: len(nearest)] = table[nearest]
    values["actors_mask"][: len(nearest)] = True

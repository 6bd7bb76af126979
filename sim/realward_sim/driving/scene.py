"""A car's scene: the town along its route, the traffic and the signals. It needs only NumPy.

A town's scene has its origin at the rounded mean of the map's lane points, as the simulator does.
"""

import functools
from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.roads.road_map import NONE, RoadMap
from realward_hardware.robots.car import ACTORS
from realward_hardware.rotations import rotated
from realward_sim.driving import scenery
from realward_sim.driving.records import Drive, Trip
from realward_sim.interfaces import Clip, Floor, Frame, Marker, Scene, Shape, View
from realward_sim.interfaces.shapes import UPRIGHT

# The columns of `road_users`, which has a row for each slot. The kinds are those of `state.Actor`.
X, Y, Z, HEADING, LENGTH, WIDTH, KIND, IS_LEARNED = range(8)
VEHICLE, PEDESTRIAN = 1, 2
CELL = 100.0  # m: the road is drawn in the squares that the route enters, and those beside them
ROUTE_AHEAD, SIGNAL_RANGE = 50, 120.0  # m
VIEW = View(21.0, (0, 0, 1.5), "car", azimuth=12, elevation=23, turns=True)
CAR, ROUTE, LEARNED = (0.10, 0.42, 0.88), (0.35, 0.68, 1.0), (0.98, 0.55, 0.12)
PAINTS = ((0.88, 0.88, 0.86), (0.72, 0.20, 0.18), (0.45, 0.48, 0.52), (0.85, 0.68, 0.25))
SIGNALS = {  # in the order of road_map.GREEN, YELLOW, RED and STOP
    "green": (0.10, 0.85, 0.35),
    "yellow": (1.0, 0.78, 0.05),
    "red": (1.0, 0.12, 0.10),
    "stop sign": (0.60, 0.25, 0.75),
}


def origin_of(road_map: RoadMap) -> Array:
    """Return the x, y and z in the map's frame of the origin of its scenes."""
    return np.append(np.round(road_map.points.position[:, :2].mean(axis=0)), 0.0)


@functools.lru_cache(4)
def town_scene(trip: Trip, vehicles: Sequence[int], pedestrians: Sequence[int]) -> Scene:
    """Return the scene of a trip, with a body for each of these slots. The car's is slot 0."""
    road_map, points, origin = trip.road_map, trip.road_map.points, origin_of(trip.road_map)
    route, users = trip.route.position - origin + [0, 0, 0.05], _RoadUsers(vehicles, pedestrians)
    cells, entered = ((xy[:, :2] // CELL) @ [1, 1j] for xy in (points.position - origin, route))
    beside = [x + 1j * y for x in (-1, 0, 1) for y in (-1, 0, 1)]
    shown = np.isin(cells, np.unique(entered)[:, None] + beside)

    stops = np.flatnonzero(shown & (points.signal != NONE))
    middles, left = points.position[stops] - origin, scenery.across(road_map, stops)
    half = 0.45 * points.width[stops, None] * left
    lines = np.stack([middles - half, middles + half], axis=1)
    lamps = middles - (points.right_edge[stops, None] + 0.9) * left + [0, 0, scenery.LAMP_HEIGHT]
    first = np.unique(points.signal[stops], return_index=True)[1]  # one lamp for all its lanes

    def pose(values: Values) -> Frame:
        rows, passed = values["road_users"], max(int(values["route_progress"]), 0)
        learned = rows[rows[:, IS_LEARNED] > 0, :3] + [0, 0, 2.4]
        markers = [
            Marker("route", "line", route[passed + 2 : passed + ROUTE_AHEAD], ROUTE, 0.12),
            Marker("learned traffic", "balls", learned, LEARNED, 0.35),
        ]
        near = np.abs(middles - rows[0, :3]).max(axis=1, initial=0) < SIGNAL_RANGE
        showing = np.where(near, values["lights"][points.signal[stops]], NONE)
        for state, (name, colour) in enumerate(SIGNALS.items()):
            markers += [
                Marker(f"{name} lines", "segments", lines[showing == state], colour, 0.16),
                Marker(name, "balls", lamps[first][showing[first] == state], colour, 0.42),
            ]
        return users.frame(rows, markers, values)

    ground = [*scenery.road_shapes(road_map, shown, origin), *scenery.pole_shapes(lamps[first])]
    floor = Floor(float(points.position[shown, 2].min()) - 0.1, scenery.GRASS, tile=0)
    return Scene(users.bodies, [*users.shapes, *ground], pose, VIEW, floor)


@functools.lru_cache(4)
def sensed_scene(length: float, width: float) -> Scene:
    """Return the scene of a car with no map: any `route` and `actors` are drawn around it."""
    users = _RoadUsers(*[range(1, ACTORS + 1)] * 2)

    def pose(values: Values) -> Frame:
        rows = np.zeros((ACTORS + 1, IS_LEARNED + 1))
        rows[0, [LENGTH, WIDTH, KIND]] = length, width, VEHICLE
        if "actors" in values:
            rows[1:, [X, Y, HEADING, LENGTH, WIDTH]] = values["actors"][:, [0, 1, 2, 5, 6]]
            rows[1:, KIND] = values["actors_mask"] * (VEHICLE + (values["actors"][:, 7] > 0))
        route = np.pad(values.get("route", np.zeros((0, 2)))[:, :2], ((0, 0), (0, 1)))
        place, turn = values.get("position", 0), np.asarray(values.get("orientation", UPRIGHT))
        rows[:, :3] = place + rotated(turn, rows[:, :3])
        rows[:, HEADING] += 2 * np.arctan2(turn[3], turn[0])
        line = Marker("route", "line", place + rotated(turn, route), ROUTE, 0.12)
        frame = users.frame(rows, [line], values)
        frame.orientations[0] = turn
        return frame

    return Scene(users.bodies, users.shapes, pose, VIEW, Floor(-0.02, scenery.VERGE, tile=5))


def drive_clip(drive: Drive, rate_hz: float) -> Clip:
    """Return the part of a drive that was kept."""
    log = {name: np.array([frame[name] for frame in drive.frames]) for name in drive.frames[0]}
    kinds = log["road_users"][:, 1:, KIND]
    slots = [1 + np.flatnonzero((kinds == kind).any(axis=0)) for kind in (VEHICLE, PEDESTRIAN)]
    scene = town_scene(drive.trip, *(tuple(each.tolist()) for each in slots))
    return Clip(scene, log, rate_hz, start=float(log["seconds"][0]))


class _RoadUsers:
    """The bodies of the car, and of the slots that may hold a vehicle or a pedestrian."""

    def __init__(self, vehicles: Sequence[int], pedestrians: Sequence[int]) -> None:
        self._slots = np.array([0, *vehicles, *pedestrians], int)
        self._kinds = np.repeat([VEHICLE, PEDESTRIAN], [1 + len(vehicles), len(pedestrians)])
        self.bodies, self.shapes = ["car"], list[Shape](scenery.car_shapes("car", CAR))
        for noun, slots, shapes in (
            ("vehicle", vehicles, scenery.car_shapes),
            ("pedestrian", pedestrians, scenery.pedestrian_shapes),
        ):
            for slot in slots:
                self.bodies.append(f"{noun} {slot}")
                self.shapes += shapes(self.bodies[-1], PAINTS[slot % len(PAINTS)])

    def frame(self, road_users: Array, markers: Sequence[Marker], values: Values) -> Frame:
        rows = road_users[self._slots].astype(float)
        positions = np.where((rows[:, KIND] == self._kinds)[:, None], rows[:, :3], np.nan)
        half, zero = rows[:, HEADING] / 2, np.zeros(len(rows))
        sizes = [rows[:, LENGTH] / scenery.CAR_LENGTH, rows[:, WIDTH] / scenery.CAR_WIDTH, zero + 1]
        scales = np.where(self._kinds == VEHICLE, sizes, 1.0).T
        caption = f"{3.6 * np.ravel(values['speed'])[0]:.0f} km/h" if "speed" in values else ""
        turns = np.stack([np.cos(half), zero, zero, np.sin(half)], axis=1)
        return Frame(positions, turns, markers, caption, scales)

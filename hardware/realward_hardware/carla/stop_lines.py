"""A CARLA world's lights and stop signs. They are actors, which its OpenDRIVE need not list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import carla
import numpy as np

from realward_hardware.carla.frames import heading_of, position_of
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.road_map import GREEN, NONE, RED, STOP, YELLOW, RoadMap, Signal
from realward_hardware.roads.signals import with_signals
from realward_hardware.robots.car import LAWFUL_STOP_ZONE

_STRIDE, _STRIDES = 0.5, 60  # m, and how many of them a light may stand before its junction
_REACH, _LEVEL, _TURN = 2.0, 3.0, math.radians(45)  # within which a lane is the stop line's


@dataclass(frozen=True)
class StopLine:
    """Where one light or stop sign requires vehicles to stop."""

    name: str
    is_light: bool
    places: Sequence[Sequence[float]]  # for each of its lanes: x, y, z and heading in the map


class WorldSignals:
    """A CARLA world's lights and stop signs: their stop `lines`, and their current states."""

    def __init__(self, world: Any, carla_map: Any) -> None:
        actors = world.get_actors()
        self._lights = sorted(actors.filter("traffic.traffic_light*"), key=lambda actor: actor.id)
        self._signs = sorted(actors.filter("traffic.stop"), key=lambda actor: actor.id)
        self.lines = [
            _line(light, True, [_junction_entry(point) for point in light.get_stop_waypoints()])
            for light in self._lights
        ] + [_line(sign, False, _lanes_under(sign, carla_map)) for sign in self._signs]

    def shown(self) -> list[int]:
        """Each signal's state, in the order of `lines`. A light that is off counts as green."""
        colours = {carla.TrafficLightState.Red: RED, carla.TrafficLightState.Yellow: YELLOW}
        lights = [colours.get(light.get_state(), GREEN) for light in self._lights]
        return lights + [STOP] * len(self._signs)


def _line(actor: Any, is_light: bool, waypoints: Sequence[Any]) -> StopLine:
    poses = [point.transform for point in waypoints]
    places = [(*position_of(pose.location), heading_of(pose.rotation)) for pose in poses]
    return StopLine(str(actor.id), is_light, places)


def _junction_entry(waypoint: Any) -> Any:
    """The last waypoint before the junction, where the leaderboard judges a red light."""
    last = waypoint
    for _ in range(_STRIDES):
        following = last.next(_STRIDE)
        if last.is_junction or not following:
            break
        if following[0].is_junction:
            return last
        last = following[0]
    return _before_junction(waypoint)


def _before_junction(waypoint: Any) -> Any:
    """Step back out of a junction: its lanes overlap, so a line inside would mark only one."""
    point = waypoint
    for _ in range(_STRIDES):
        if not point.is_junction:
            return point
        if not (earlier := point.previous(_STRIDE)):
            break
        point = earlier[0]
    return waypoint


def _lanes_under(sign: Any, carla_map: Any) -> list[Any]:
    """One waypoint in each lane that crosses the sign's trigger box, level with its centre."""
    box, transform = sign.trigger_volume, sign.get_transform()

    def lane_at(x: float, y: float) -> Any:
        spot = carla.Location(box.location.x + x, box.location.y + y, box.location.z)
        transform.transform(spot)
        return carla_map.get_waypoint(spot)

    if (centre := lane_at(0.0, 0.0)) is None:
        return []
    # Short of the box's ends, which reach into the neighbouring lanes.
    shares = np.linspace(-0.8, 0.8, 9).tolist()
    found = [lane_at(share * box.extent.x, 0.0) for share in shares]
    found += [lane_at(0.0, share * box.extent.y) for share in shares]
    lanes = {centre.lane_id: centre}
    for point in found:
        if point.road_id == centre.road_id and point.lane_id * centre.lane_id > 0:
            lanes.setdefault(point.lane_id, point)
    # The leaderboard measures a stop straight to the box's centre, so a lane to one side of that
    # has less of the zone. Its line lies further on to match.
    middle = carla.Location(box.location.x, box.location.y, box.location.z)
    transform.transform(middle)
    waypoints: list[Any] = []
    for point in lanes.values():
        aside = min(point.transform.location.distance(middle), LAWFUL_STOP_ZONE)
        lost = LAWFUL_STOP_ZONE - math.sqrt(LAWFUL_STOP_ZONE**2 - aside**2)
        waypoints += (point.next(lost) if lost > 0.1 else []) or [point]
    return waypoints


def with_stop_lines(road_map: RoadMap, lines: Sequence[StopLine]) -> RoadMap:
    """The map with these stop lines, in their order, in place of its own signals."""
    finder, points = PointFinder(road_map), road_map.points
    stop_points: list[list[int]] = [[] for _ in lines]
    for line, chosen in zip(lines, stop_points, strict=True):
        for x, y, z, heading in line.places:
            near = finder.within((x, y), _REACH)
            near = near[np.cos(points.heading[near] - heading) > math.cos(_TURN)]
            near = near[np.abs(points.position[near, 2] - z) < _LEVEL]
            outside = near[road_map.lanes.junction[points.lane[near]] == NONE]
            gaps = np.hypot(*(points.position[outside, :2] - (x, y)).T)
            if len(outside) and (line.is_light or gaps[0] < _STRIDE or outside[0] == near[0]):
                chosen.append(int(outside[0]))
            else:  # ways through a junction overlap, and each needs the line
                ways = near[~np.isin(near, outside)]
                chosen += ways[np.unique(points.lane[ways], return_index=True)[1]].tolist()
    return with_signals(road_map, [Signal(line.name, line.is_light) for line in lines], stop_points)

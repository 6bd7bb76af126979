"""The lane that a recorded vehicle is in, carried on through the forks that it then took."""

from collections import defaultdict

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.lane_changes import LaneChanges
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.route import Route
from realward_hardware.roads.route_line import route_along

BEHIND, AHEAD = 15.0, 110.0  # m of route: a stop zone and its line; the signals' range and a turn
SEARCH = 6.0  # m around a vehicle, for lanes
OUTSIDE = 1.0  # m by which its centre may be outside every lane
ASKEW = 1.0  # rad by which it may head off its lane
TURN_COST = 1.0  # m of misfit per rad, so that it goes straight on where the recording cannot tell
MAX_WAYS = 64  # compared from one lane; past that, forks are followed straight on

Way = tuple[int, ...]  # lanes in a row


class LaneTaken:
    """Matches recorded vehicles to lanes. Positions are complex numbers, in metres."""

    def __init__(self, road_map: RoadMap) -> None:
        self._map, self._finder = road_map, PointFinder(road_map)
        self._changes = LaneChanges(road_map)
        self._place = road_map.points.position[:, :2] @ (1, 1j)
        self._direction = np.exp(1j * road_map.points.heading)
        self._predecessors = defaultdict(list)
        for lane, successors in enumerate(road_map.lanes.successors):
            for successor in successors:
                self._predecessors[successor].append(lane)
        self._ways: dict[int, list[tuple[Way, Array, float]]] = {}
        self._routes: dict[Way, Route | None] = {}

    def route(self, past: Array, future: Array, heading: float) -> Route | None:
        """Return the route that best fits a vehicle's positions, or None if it is in no lane.

        `past` and `future` both start at the present.
        """
        lanes, options = self._map.lanes, []
        for point in self._points_under(future[0], heading):
            lane = self._map.points.lane[point]
            start = point - lanes.first[lane]
            for way, places, turning in self._ways_from(lane):
                misfit = _misfit(future, places[start : start + 2 * int(AHEAD)])
                options.append((misfit + TURN_COST * turning, way, start))
        if not options:
            return None
        _, way, start = min(options)
        way = self._with_approach(way, float(start), past)
        if way not in self._routes:
            self._routes[way] = route_along(self._map, self._changes, self._path(way), (), np.inf)
        return self._routes[way]

    def _points_under(self, place: complex, heading: float) -> Array:
        """The nearest point of each lane that holds the vehicle; junction lanes overlap."""
        points = self._map.points
        near = self._finder.within((place.real, place.imag), SEARCH)
        near = near[np.unique(points.lane[near], return_index=True)[1]]
        near = near[np.cos(points.heading[near] - heading) > np.cos(ASKEW)]
        gap = (place - self._place[near]) / self._direction[near]
        outside = np.maximum(np.abs(gap.imag) - points.width[near] / 2, 0.0)
        outside += np.maximum(np.abs(gap.real) - 0.75, 0.0)  # beyond a lane's end
        return near[outside <= outside.min(initial=OUTSIDE)]

    def _ways_from(self, lane: int) -> list[tuple[Way, Array, float]]:
        """Each sequence of lanes that leads on from a lane, with its points and its turning."""
        if lane not in self._ways:
            lanes, found, spare = self._map.lanes, [], MAX_WAYS - 1
            waiting: list[tuple[Way, float]] = [((lane,), 0.0)]
            for way, length in waiting:  # it grows, so that near forks come first
                following = sorted(lanes.successors[way[-1]], key=lambda n: self._turning((n,)))
                if length >= AHEAD or not following or len(way) > 2 * AHEAD:
                    found.append((way, self._place[self._path(way)], self._turning(way)))
                    continue
                following = following[: 1 + spare]
                spare -= len(following) - 1
                waiting += [((*way, n), length + lanes.length[n]) for n in following]
            self._ways[lane] = found
        return self._ways[lane]

    def _with_approach(self, way: Way, behind: float, past: Array) -> Way:
        """Prepend the lanes it came by, since a stop line counts just after it is passed."""
        while behind < BEHIND and (before := self._predecessors[way[0]]):
            lane = min(before, key=lambda n: _misfit(past, self._place[self._path((n,))]))
            if lane in way:
                break
            way, behind = (lane, *way), behind + self._map.lanes.length[lane]
        return way

    def _path(self, way: Way) -> Array:
        first = self._map.lanes.first
        return np.concatenate([np.arange(first[lane], first[lane + 1]) for lane in way])

    def _turning(self, way: Way) -> float:
        direction = self._direction[self._path(way)]
        return abs(float(np.angle(direction[1:] / direction[:-1]).sum()))


def _misfit(driven: Array, line: Array) -> float:
    return float(np.abs(driven[:, None] - line).min(axis=1).sum())

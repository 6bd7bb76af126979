"""Routes on a road map: through given keypoints, or at random."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.lane_changes import CLEARANCE, SHORTEST_RAMP, Hop, LaneChanges
from realward_hardware.roads.road_map import NONE, RoadMap
from realward_hardware.roads.route import Route
from realward_hardware.roads.route_line import route_along
from realward_hardware.roads.route_search import Search
from realward_hardware.roads.steering import TIGHTEST, blocked_points, too_tight

MAX_KEYPOINTS = 20_000
SHORTEST_ROAD = 20.0  # m
RUN_UP = 10  # points at the start of a random route that have no junction or stop line
BETWEEN_CHANGES = (60.0, 350.0)  # m
ANOTHER_CHANGE = 0.25  # the chance that a lane change is followed at once by one more
DRAWS = 8  # of a random route, before one is cut short at a bend that is too tight
SPARE = 5.0  # m walked past the end of a random route, as ramps and smoothing alter its length


class Planner:
    """Plans routes on a map, avoiding bends tighter than the car's turning `radius` in m."""

    def __init__(self, road_map: RoadMap, radius: float = TIGHTEST) -> None:
        self.map, self._changes, self._radius = road_map, LaneChanges(road_map), radius
        self._blocked = blocked_points(road_map, radius)
        # For each point, the last that can be reached in its lane.
        lane, index = road_map.points.lane, np.arange(len(self._blocked))
        barrier = np.minimum.accumulate(np.where(self._blocked, index, len(index))[::-1])[::-1]
        self._furthest = np.minimum(road_map.lanes.first[lane + 1] - 1, barrier)

    def plan(self, keypoints: Array, what: str) -> Route:
        """The cheapest route through (n, 3) keypoints in the map's frame.

        Their z is only a hint, and may be NaN. `what` names the route in errors.
        """
        keypoints = np.asarray(keypoints, dtype=np.float64)
        if not 2 <= len(keypoints) <= MAX_KEYPOINTS:
            raise InputError(
                f"{what} needs 2 to {MAX_KEYPOINTS} keypoints, and has {len(keypoints)}."
            )
        if (bad := np.flatnonzero(~np.isfinite(keypoints[:, :2]).all(axis=1))).size:
            raise InputError(f"{what}: keypoint {bad[0] + 1} needs a finite x and y.")
        path, hops = self._search.through(keypoints, what)
        route = route_along(self.map, self._changes, path, hops, math.inf, self._radius)
        if route is None:
            raise InputError(f"{what} is under 1 m long. Move its keypoints further apart.")
        if (tight := self._first_too_tight(route)) is not None:
            x, y, _ = route.position[tight]
            raise InputError(
                f"{what} turns more tightly than the car can steer at x={x:.6g}, y={y:.6g} in the "
                "map's frame. Add a keypoint that leads it another way."
            )
        return route

    def random_route(self, rng: np.random.Generator, length: float) -> Route:
        """A random route of `length` m, rounded down, or shorter if the map runs out."""
        routes = []
        for _ in range(DRAWS):  # bends in neighbouring lanes may be too tight only together
            route = self._walk(rng, length)
            if (tight := self._first_too_tight(route)) is None:
                return route
            routes.append(route.up_to(max(tight, 1)))
        return max(routes, key=lambda route: route.length)

    def _first_too_tight(self, route: Route) -> int | None:
        marked = too_tight(route.position, route.heading, self._radius)
        return int(marked.argmax()) if marked.any() else None

    def _walk(self, rng: np.random.Generator, length: float) -> Route:
        lanes, changes, road = self.map.lanes, self._changes, self._road_ahead
        starts, ahead = self._starts
        # Any start with road enough, or else those that have nearly the most.
        needed = length + SPARE if ahead[-1] >= length + SPARE else ahead[-1] * 0.8
        point = int(starts[rng.integers(np.searchsorted(ahead, needed), len(starts))])
        path: list[int] = []
        hops: list[Hop] = []
        left = max(length, 1.0) + SPARE  # m still to walk, from `point`
        due = left - rng.uniform(RUN_UP, BETWEEN_CHANGES[1])  # `left` at the next lane change
        while left > 0:
            lane = self.map.points.lane.item(point)
            last = lanes.first.item(lane + 1) - 1
            spacing = lanes.length.item(lane) / (last - lanes.first.item(lane))
            first = point + max(math.ceil((left - due) / spacing), 0)
            stop = self._furthest.item(point)
            if first < stop and (change := self._change(rng, first, stop, min(left, due), spacing)):
                start, side = change
                *passed, landing = changes.across(start, side)
                path += [*range(point, start + 1), *passed]
                hops.append((len(path) - 1, side))
                left -= (start - point) * spacing + SHORTEST_RAMP
                point, due = landing, left - rng.uniform(*BETWEEN_CHANGES)
                if changes.ahead[side, point] > SHORTEST_RAMP and rng.random() < ANOTHER_CHANGE:
                    due = left
                continue
            end = min(stop, point + math.ceil(left / spacing))
            path += range(point, end + 1)
            left -= (end - point) * spacing
            onward = [lanes.first.item(to) for to in lanes.successors[lane]]
            onward = [to for to in onward if not self._blocked[to]]
            if end < last or self._blocked[end] or not onward:
                break
            enough = min(left, max(road.item(to) for to in onward))
            onward = [to for to in onward if road.item(to) >= enough]
            point = onward[int(rng.random() * len(onward))]
        route = route_along(self.map, changes, np.array(path), hops, max(length, 1.0), self._radius)
        assert route is not None  # every start has road ahead of it
        return route

    def _change(
        self, rng: np.random.Generator, first: int, last: int, left: float, spacing: float
    ) -> tuple[int, int] | None:
        """The first point from `first` to `last` at which to change lane, and the side."""
        changes = self._changes
        room = changes.ahead[:, first:last]
        wanted = changes.wanted.item(first) + CLEARANCE
        # Some changes are made with less room than is comfortable, as real routes have those.
        fits = room >= rng.uniform(max(1.6 * SHORTEST_RAMP, wanted / 2), wanted)
        if not fits.any():
            return None
        index = int(fits.any(axis=0).argmax())
        left -= index * spacing
        sides = [
            side
            for side in np.flatnonzero(fits[:, index]).tolist()
            if self._road_ahead[changes.beside[side, first + index]]
            >= min(left, self._road_ahead[first + index] - SPARE)
        ]
        if not sides or left < wanted:
            return None
        return first + index, sides[int(rng.random() * len(sides))]

    @cached_property
    def _search(self) -> Search:
        return Search(self.map, self._changes, self._blocked)

    @cached_property
    def _road_ahead(self) -> Array:
        """The furthest that one can drive from each point without changing lane."""
        lanes, lane = self.map.lanes, self.map.points.lane
        spacing = lanes.length / (np.diff(lanes.first) - 1)
        within = (self._furthest - np.arange(len(lane))) * spacing[lane]
        ends, starts = self._blocked[self._furthest], lanes.first[:-1]
        links = [() if ends[i] else to for i, to in zip(starts, lanes.successors, strict=True)]
        longest = _longest_ways(links, within[starts])
        beyond = np.array([max(longest[list(to)], default=0.0) for to in lanes.successors])
        return within + np.where(ends, 0.0, beyond[lane])

    @cached_property
    def _starts(self) -> tuple[Array, Array]:
        """Where a random route may start, and the length of road ahead, by which it sorts."""
        points, road = self.map.points, self._road_ahead
        usable = road >= SHORTEST_ROAD
        if not usable.any():
            raise InputError(
                f"The map {self.map.name} has no {SHORTEST_ROAD:g} m of driving lane in a row, "
                "so there is no route to drive on it."
            )
        outside = self.map.lanes.junction[points.lane] == NONE
        clear, point = usable.copy(), np.arange(len(road))
        for _ in range(RUN_UP):
            clear &= (point != NONE) & outside[point] & (points.signal[point] == NONE)
            point = self._changes.next[point]
        # Some small maps are little more than a junction.
        starts = np.flatnonzero(next(m for m in (clear, usable & outside, usable) if m.any()))
        starts = starts[np.argsort(road[starts], kind="stable")]
        return starts, road[starts]


def _longest_ways(links: Sequence[Sequence[int]], lengths: Array) -> Array:
    """The longest drive from the start of each lane; infinite if it leads to a loop."""
    before: list[list[int]] = [[] for _ in links]
    for lane, successors in enumerate(links):
        for successor in successors:
            before[successor].append(lane)
    longest = np.full(len(before), np.inf)
    unknown = [len(successors) for successors in links]
    ready = [lane for lane, count in enumerate(unknown) if not count]
    while ready:
        lane = ready.pop()
        onward = max((longest[to] for to in links[lane]), default=0.0)
        longest[lane] = lengths[lane] + onward
        for earlier in before[lane]:
            unknown[earlier] -= 1
            if not unknown[earlier]:
                ready.append(earlier)
    return longest

"""Where a map has room to change lane, and the ramp that a change follows."""

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE, RoadMap

LEFT, RIGHT = 0, 1  # the first index of every table here
SHORTEST_RAMP = 10.0  # m; across 3.5 m, its radius is that of a tight street corner
RAMP_SECONDS, RAMP_LENGTHS = 3.0, (24.0, 80.0)  # at the speed limit; m, where there is room
CLEARANCE = 12.0  # m between a ramp and the junction or stop line after it, where there is room

Hop = tuple[int, int]  # a place in a list of points, and the side on which the next one lies


class LaneChanges:
    """Tables, by side and point, of the room for a lane change and of the point beside."""

    def __init__(self, road_map: RoadMap) -> None:
        points, lanes = road_map.points, road_map.lanes
        count, last = len(points.lane), lanes.first[1:] - 1
        self.beside = np.stack([points.left, points.right])
        self.wanted = np.clip(points.speed_limit * RAMP_SECONDS, *RAMP_LENGTHS)
        # The next point, where there is just one, and the distance to it.
        self.next = np.arange(1, count + 1)
        self.next[last] = [lanes.first[to[0]] if len(to) == 1 else NONE for to in lanes.successors]
        self.step = np.hypot(*(points.position[self.next, :2] - points.position[:, :2]).T)
        self.step[self.next == NONE] = 0.0
        clear = points.signal == NONE
        allowed = np.stack([points.may_change_left, points.may_change_right])
        allowed &= clear & clear[self.beside]
        # How far a change to each side stays allowed, after and before each point.
        self.ahead, self.behind = np.zeros((2, count)), np.zeros((2, count))
        for side in (LEFT, RIGHT):
            start = np.flatnonzero(allowed[side] & (self.next != NONE) & allowed[side, self.next])
            end = self.next[start]
            self.ahead[side] = _run_lengths(count, start, end, self.step[start])
            self.behind[side] = _run_lengths(count, end, start, self.step[start])

    def across(self, point: int, side: int) -> list[int]:
        """The points along the shortest ramp from `point`, and then the one beside its end."""
        passed, distance = [], 0.0
        while distance < SHORTEST_RAMP - 1e-6:
            distance += self.step.item(point)
            point = self.next.item(point)
            passed.append(point)
        return [*passed, self.beside.item(side, point)]

    def ramp(
        self, point: int, side: int, station: float, total: float, in_a_row: int
    ) -> tuple[float, float]:
        """The start and length in m of a change from `point`, at `station` of `total` m."""
        low = max(station - self.behind[side, point], 0.0)
        high = min(station + self.ahead[side, point], total)
        spare = min(max(high - low - RAMP_LENGTHS[0], 0.0), CLEARANCE * 1.5)
        low, high = low + spare / 3, high - spare * 2 / 3
        # Ramps that overlap add up, so each is longer to keep the sideways acceleration.
        length = min(self.wanted[point] * in_a_row**0.5, high - low)
        return min(max(station - (SHORTEST_RAMP + length) / 2, low), high - length), length


def _run_lengths(count: int, start: Array, end: Array, step: Array) -> Array:
    """The length of the chain of links from each point, counted up to 512 links."""
    link, length = np.full(count + 1, count), np.zeros(count + 1)
    link[start], length[start] = end, step
    for _ in range(9):
        length, link = length + length[link], link[link]
    return length[:count]

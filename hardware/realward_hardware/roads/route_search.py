"""The cheapest way along the lanes that passes a list of keypoints. Costs are in metres."""

import heapq
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.lane_changes import LEFT, RIGHT, SHORTEST_RAMP, Hop, LaneChanges
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.road_map import NONE, RoadMap

REACH = 12.0  # m from a keypoint to the lanes that it may mean
SPACING = 8.0  # m; a keypoint nearer than this to the one before adds nothing
CHANGE_COST, CRAMPED_COST = 10.0, 6.0  # of a lane change, and at most more for a short ramp
# For each metre by which a keypoint is missed. One in the next lane is worth a change there and
# back, and none is worth a way round the block.
MISS_COST = 12.0
HEIGHT_COST, HEIGHT_RANGE = 4.0, (1.5, 5.0)  # per metre, between these: files often have z = 0
SLACK = 160.0  # ways that cost this much more than the best, plus the leg's length, are dropped

Stage = tuple[int, complex, dict[int, float]]  # a keypoint's index, place and candidates' costs
Trail = dict[int, tuple[int, int]]  # the point before each one, and the side changed to or NONE


class Search:
    """Finds the cheapest path through keypoints, with one A* search for each leg.

    Every point near a keypoint is a candidate for it. Each leg starts from all the previous
    keypoint's candidates at their costs so far, so they are chosen jointly.
    """

    def __init__(self, road_map: RoadMap, changes: LaneChanges, blocked: Array) -> None:
        self._blocked = blocked  # points that no route may enter
        self.map, self.changes, self.finder = road_map, changes, PointFinder(road_map)
        points, lanes = road_map.points, road_map.lanes
        self.place = (points.position[:, 0] + 1j * points.position[:, 1]).tolist()
        self.last = {int(lanes.first[i + 1]) - 1: to for i, to in enumerate(lanes.successors)}
        self._links: dict[int, list[tuple[int, float, int]]] = {}

    def through(self, keypoints: Array, what: str) -> tuple[Array, list[Hop]]:
        """The path's points and lane changes. If there is none, an InputError names `what`."""
        stages: list[Stage] = []
        for i, keypoint in enumerate(keypoints):
            near = self.finder.within(keypoint[:2], REACH)
            if not len(near):
                raise InputError(
                    f"{what}: {_named(keypoints, i)} is more than {REACH:g} m from any driving "
                    f"lane of {self.map.name}. Check that the route is for this map."
                )
            place = complex(*keypoint[:2])
            if not stages or i == len(keypoints) - 1 or abs(place - stages[-1][1]) >= SPACING:
                stages.append((i, place, self._misses(keypoint, near)))
        costs, trails, detour = self._legs(stages, SLACK)
        if detour > SLACK:  # a way that was dropped as too costly may have saved that detour
            costs, trails, _ = self._legs(stages, detour)
        if costs:
            return self._backtrack(min(costs, key=costs.__getitem__), trails)
        before, after = (_named(keypoints, stages[len(trails) + k][0]) for k in (0, 1))
        advice = "Check their order, and the direction of the lanes."
        if self._blocked.any():
            advice += " Turns that are too tight for the car are not used."
        raise InputError(
            f"{what}: the lanes of {self.map.name} have no path from {before} to {after}. {advice}"
        )

    def _misses(self, keypoint: Array, near: Array) -> dict[int, float]:
        gap = self.map.points.position[near] - keypoint
        height = np.clip(np.nan_to_num(np.abs(gap[:, 2])), *HEIGHT_RANGE) - HEIGHT_RANGE[0]
        cost = MISS_COST * np.hypot(gap[:, 0], gap[:, 1]) + HEIGHT_COST * height
        return dict(zip(np.asarray(near).tolist(), cost.tolist(), strict=True))

    def _legs(
        self, stages: Sequence[Stage], slack: float
    ) -> tuple[dict[int, float], list[Trail], float]:
        """The costs at the end, the trails, and the most that a leg cost beyond its length."""
        costs, detour = stages[0][2], 0.0
        trails: list[Trail] = []
        for (_, start, _), (_, goal, misses) in pairwise(stages):
            direct = min(costs.values()) + abs(goal - start)
            costs, trail = self._leg(costs, goal, misses, slack + abs(goal - start))
            if not costs:
                return costs, trails, math.inf
            trails.append(trail)
            detour = max(detour, min(costs.values()) - direct)
        return costs, trails, detour

    def _leg(
        self, starts: dict[int, float], goal: complex, misses: dict[int, float], slack: float
    ) -> tuple[dict[int, float], Trail]:
        place, costs = self.place, dict(starts)
        queue = [(cost + abs(place[point] - goal), cost, point) for point, cost in costs.items()]
        heapq.heapify(queue)
        trail: Trail = {}
        reached: dict[int, float] = {}
        bound = math.inf
        while queue and len(reached) < len(misses):
            estimate, cost, point = heapq.heappop(queue)
            if estimate > bound:
                break
            if cost > costs[point]:
                continue
            if point in misses:
                reached[point] = cost + misses[point]
                bound = min(bound, reached[point] + slack)
            for to, length, side in self._links.get(point) or self._links_from(point):
                if (total := cost + length) < costs.get(to, math.inf) - 1e-9:
                    costs[to], trail[to] = total, (point, side)
                    heapq.heappush(queue, (total + abs(place[to] - goal), total, to))
        return reached, trail

    def _links_from(self, point: int) -> list[tuple[int, float, int]]:
        first, changes = self.map.lanes.first, self.changes
        onward = [int(first[i]) for i in self.last[point]] if point in self.last else [point + 1]
        links = [(to, abs(self.place[to] - self.place[point]), NONE) for to in onward]
        for side in (LEFT, RIGHT):
            if (room := changes.ahead.item(side, point)) >= SHORTEST_RAMP:
                to = changes.across(point, side)[-1]
                cramped = max(1 - room / changes.wanted.item(point), 0.0)
                cost = (
                    abs(self.place[to] - self.place[point]) + CHANGE_COST + CRAMPED_COST * cramped
                )
                links.append((to, cost, side))
        links = self._links[point] = [link for link in links if not self._blocked[link[0]]]
        return links

    def _backtrack(self, point: int, trails: Sequence[Trail]) -> tuple[Array, list[Hop]]:
        backwards = []
        for trail in reversed(trails):
            while point in trail:
                before, side = trail[point]
                backwards.append((point, side))
                point = before
        path, hops = [point], []
        for point, side in reversed(backwards):
            if side == NONE:
                path.append(point)
            else:
                path += self.changes.across(path[-1], side)
                hops.append((len(path) - 2, side))
        return np.array(path), hops


def _named(keypoints: Array, index: int) -> str:
    x, y = keypoints[index, :2]
    return f"keypoint {index + 1} (x={x:.6g}, y={y:.6g} in the map's frame)"

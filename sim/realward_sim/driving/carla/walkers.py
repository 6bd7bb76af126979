"""Steers a pedestrian along the map's pavements, so that a town needs no navigation mesh."""

import math
from collections.abc import Sequence
from typing import Any

import carla
import numpy as np

from realward_hardware.carla.frames import position_of
from realward_hardware.robots.car import Body

_LEG, _ARRIVED = 3.0, 0.8  # m
_SPEEDS = (1.0, 1.7)  # m/s
_GAP, _GAP_SECONDS = 8.0, 3.0  # it steps off the kerb with no vehicle nearer than both together
_MOST_LANES = 12  # on one side of a road


class WalkerSteering:
    """Walks one pedestrian from waypoint to waypoint, sometimes across the road."""

    def __init__(
        self, carla_map: Any, start: Any, crossing_chance: float, rng: np.random.Generator
    ) -> None:
        self._map, self._goal, self._chance, self._rng = carla_map, start, crossing_chance, rng
        self._speed, self._forwards = float(rng.uniform(*_SPEEDS)), bool(rng.integers(2))

    def control(self, body: Body, vehicles: Sequence[Body]) -> Any:
        """Return the pedestrian's `carla.WalkerControl` for the next tick."""
        x, y, _ = position_of(self._goal.transform.location)
        if math.hypot(x - body.x, y - body.y) < _ARRIVED:
            self._goal = self._next_goal(body, vehicles)
            x, y, _ = position_of(self._goal.transform.location)
        bearing = math.atan2(y - body.y, x - body.x)
        direction = carla.Vector3D(math.cos(bearing), -math.sin(bearing), 0.0)
        return carla.WalkerControl(direction, self._speed)

    def _next_goal(self, body: Body, vehicles: Sequence[Body]) -> Any:
        here = self._goal
        if self._rng.random() < self._chance and not here.is_junction and _is_clear(body, vehicles):
            for lane in range(1, _MOST_LANES + 1):
                across = self._map.get_waypoint_xodr(
                    here.road_id, -lane if here.lane_id > 0 else lane, here.s
                )
                if across is not None and across.lane_type == carla.LaneType.Sidewalk:
                    return across
        onward = here.next(_LEG) if self._forwards else here.previous(_LEG)
        onward = [point for point in onward if point.lane_type == carla.LaneType.Sidewalk]
        if onward:
            return onward[self._rng.integers(len(onward))]
        self._forwards = not self._forwards
        return here


def _is_clear(body: Body, vehicles: Sequence[Body]) -> bool:
    return all(
        math.hypot(v.x - body.x, v.y - body.y) > _GAP + _GAP_SECONDS * math.hypot(v.vx, v.vy)
        for v in vehicles
    )

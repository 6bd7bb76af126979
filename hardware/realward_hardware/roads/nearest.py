"""Finds the lane points near a place, at a cost that does not grow with the map."""

import math
from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import RoadMap

_CELL = 8.0  # m


class PointFinder:
    """A spatial index of a map's points: a sparse grid, stored as sorted cell keys."""

    def __init__(self, road_map: RoadMap) -> None:
        self._xy = road_map.points.position[:, :2]
        self._corner = self._xy.min(axis=0)
        cells = ((self._xy - self._corner) // _CELL).astype(np.int64)
        self._shape = cells.max(axis=0) + 1
        keys = cells[:, 0] * self._shape[1] + cells[:, 1]
        self._order = keys.argsort(kind="stable")
        self._keys = keys[self._order]

    def within(self, position: Array | Sequence[float], radius: float) -> Array:
        """Indices of the points within `radius` of x and y, nearest first. Height is ignored."""
        centre = np.asarray(position, dtype=np.float64)[:2]
        if not (math.isfinite(centre[0]) and math.isfinite(centre[1]) and radius >= 0):
            return self._order[:0]
        box = (centre - self._corner + np.array([[-radius], [radius]])) / _CELL
        low, high = np.clip(box, 0, self._shape - 1).astype(np.int64)
        if high[0] - low[0] > 1000:  # then a look at every point is quicker
            found = self._order
        else:
            columns = np.arange(low[0], high[0] + 1) * self._shape[1]
            begins = self._keys.searchsorted(columns + low[1])
            ends = self._keys.searchsorted(columns + high[1], side="right")
            found = np.concatenate([self._order[a:b] for a, b in zip(begins, ends, strict=True)])
        distance = np.hypot(*(self._xy[found] - centre).T)
        near = distance <= radius
        return found[near][distance[near].argsort(kind="stable")]

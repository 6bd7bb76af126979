"""Turns points on the ground around a legged robot into its `height_scan` channel."""

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.robots.legged import SCAN_POINTS
from realward_hardware.rotations import rotation_matrix

MAX_POINTS = 50_000  # more would hold up the control loop
MIN_COVERAGE = 0.8  # of the cells
_SHAPE, _CELLS = SCAN_POINTS.shape[:2], SCAN_POINTS.reshape(-1, 2)
_SPACING = SCAN_POINTS[1, 1] - SCAN_POINTS[0, 0]


def height_scan(points: Array, orientation: Array) -> Array:
    """The `height_scan` channel from (n, 3) points in the base frame, by each cell's median.

    An empty cell takes its nearest neighbour's height. Too many of those raise InputError.
    """
    rotation = rotation_matrix(orientation)
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    level = rotation_matrix(np.array([np.cos(yaw / 2), 0, 0, -np.sin(yaw / 2)])) @ rotation
    points = points[np.isfinite(points).all(axis=1)] @ level.T
    place = np.rint((points[:, :2] - _CELLS[0]) / _SPACING)
    inside = ((place >= 0) & (place < _SHAPE)).all(axis=1)
    cells, heights = (place[inside] @ [_SHAPE[1], 1]).astype(np.int16), points[inside, 2]

    counts = np.bincount(cells, minlength=len(_CELLS))
    seen, empty = np.flatnonzero(counts), np.flatnonzero(counts == 0)
    if len(seen) < MIN_COVERAGE * len(_CELLS):
        raise InputError(
            f"its points cover {len(seen) / len(_CELLS):.0%} of the ground around the robot, "
            f"and {MIN_COVERAGE:.0%} is needed"
        )
    by_height = np.argsort(heights)
    ranked = heights[by_height[np.argsort(cells[by_height], kind="stable")]]
    ground = np.empty(len(_CELLS))
    ground[seen] = ranked[(counts.cumsum() - counts + counts // 2)[seen]]
    distances = np.square(_CELLS[empty, None] - _CELLS[seen]).sum(axis=2)
    ground[empty] = ground[seen[distances.argmin(axis=1)]]
    return -ground.reshape(_SHAPE)

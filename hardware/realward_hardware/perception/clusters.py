"""Takes the ground out of a point cloud, and groups what is left."""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra

try:
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree
except ImportError as error:
    raise missing_extra("Finding obstacles in points", "scan", error) from None

RANGE = 75.0  # m
CLEARANCE, HEADROOM = 0.25, 2.6  # m above the ground: kerbs are lower, signs and bridges higher
MAX_SLOPE, MIN_GROUND_POINTS, GROUND_SAMPLE = math.radians(10), 50, 500
CELL, GAP = 0.1, 0.7  # m: points are thinned to one a cell, and those this near form a cluster
PLANES, ON_PLANE = 60, 0.06  # RANSAC's hypotheses, and its inlier distance in m
OWN_MARGIN = 0.15  # m around the car's outline, for its mirrors


def find_clusters(points: Array, length: float, width: float) -> list[Array]:
    """Cluster (n, 3) points in the car's frame, leaving out the ground and the car's outline.

    Each cluster's z is its height above the ground. A cloud with no ground in it comes from a blind
    or misplaced lidar, and raises InputError.
    """
    points = points[(np.abs(points) < RANGE).all(axis=1)]  # this drops NaN too
    own = np.abs(points[:, :2]) < np.array([length, width]) / 2 + OWN_MARGIN
    points = points[~own.all(axis=1)]
    plane = _ground(points)
    height = points @ plane[:3] + plane[3]
    standing = np.column_stack([points[:, :2], height])[(height > CLEARANCE) & (height < HEADROOM)]
    if not len(standing):
        return []
    thinned = _downsampled(standing)
    near = KDTree(thinned[:, :2]).query_pairs(GAP, output_type="ndarray")
    links = coo_matrix((np.ones(len(near), bool), tuple(near.T)), shape=(len(thinned),) * 2)
    _, labels = connected_components(links, directed=False)
    order = np.argsort(labels, kind="stable")
    return np.split(thinned[order], np.flatnonzero(np.diff(labels[order])) + 1)


def _downsampled(points: Array) -> Array:
    """The mean of the points in each cell, as seen from above."""
    x, y = np.rint((points[:, :2] - points[:, :2].min(axis=0)) / CELL).astype(np.int64).T
    _, cells, counts = np.unique(x * (y.max() + 1) + y, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cells, column) / counts for column in points.T])


def _ground(points: Array) -> Array:
    """The plane a x + b y + c z + d = 0, with its normal upwards."""
    # Only where a road under the wheels can be, or else the side of a lorry might win.
    reach = 0.3 + math.tan(MAX_SLOPE) / 2 * np.hypot(points[:, 0], points[:, 1])
    low = points[np.abs(points[:, 2]) < reach].astype(np.float64)
    if len(low) >= MIN_GROUND_POINTS:
        sample = low[np.linspace(0, len(low) - 1, min(len(low), GROUND_SAMPLE)).astype(int)]
        if len(inliers := _largest_plane(sample)) >= MIN_GROUND_POINTS / 2:
            centre = inliers.mean(axis=0)
            normal = np.linalg.svd(inliers - centre, full_matrices=False)[2][-1]
            if abs(normal[2]) > math.cos(MAX_SLOPE):
                return np.append(normal, -normal @ centre) * np.sign(normal[2])
    raise InputError("no ground is among its points; check the lidar and points_position")


def _largest_plane(points: Array) -> Array:
    """The inliers of the best plane, by RANSAC. A fixed seed makes a recording replay exactly."""
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, PLANES))]
    normals = np.cross(b - a, c - a)  # zero for three in a line, which then gathers no point
    heights = points @ normals.T - (a * normals).sum(axis=1)
    on_plane = np.abs(heights) < ON_PLANE * np.linalg.norm(normals, axis=1)
    return points[on_plane[:, on_plane.sum(axis=0).argmax()]]

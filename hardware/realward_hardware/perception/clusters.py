"""Takes the ground out of a point cloud, and groups what is left."""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra

try:
    import open3d
except ImportError as error:
    raise missing_extra("Finding obstacles in points", "scan", error) from None

RANGE = 75.0  # m
CLEARANCE, HEADROOM = 0.25, 2.6  # m above the ground: kerbs are lower, signs and bridges higher
MAX_SLOPE, MIN_GROUND_POINTS, GROUND_SAMPLE = math.radians(10), 50, 500
CELL, GAP = 0.1, 0.7  # m: points are thinned to one a cell, and those this near are one thing
FLATTENING = 1e-3  # so that both happen as seen from above, and a cell keeps its mean height
OWN_MARGIN = 0.15  # m around the car's outline, for its mirrors


def find_clusters(points: Array, length: float, width: float) -> list[Array]:
    """Each thing's points, with z above the ground, given (n, 3) in the frame of the car's outline.

    A cloud with no ground in it comes from a blind or misplaced lidar, and raises InputError.
    """
    points = points[(np.abs(points) < RANGE).all(axis=1)]  # this drops NaN too
    own = np.abs(points[:, :2]) < np.array([length, width]) / 2 + OWN_MARGIN
    points = points[~own.all(axis=1)]
    plane = _ground(points)
    height = points @ plane[:3] + plane[3]
    standing = np.column_stack([points[:, :2], height * FLATTENING])
    standing = standing[(height > CLEARANCE) & (height < HEADROOM)]
    if not len(standing):
        return []
    cloud = _cloud(standing).voxel_down_sample(CELL)
    labels = np.array(cloud.cluster_dbscan(GAP, 1))
    thinned = np.array(cloud.points) / [1, 1, FLATTENING]
    order = np.argsort(labels, kind="stable")
    return np.split(thinned[order], np.flatnonzero(np.diff(labels[order])) + 1)


def _ground(points: Array) -> Array:
    """The plane a x + b y + c z + d = 0, with its normal upwards."""
    # Only where a road under the wheels can be, or else the side of a lorry might win.
    reach = 0.3 + math.tan(MAX_SLOPE) / 2 * np.hypot(points[:, 0], points[:, 1])
    low = points[np.abs(points[:, 2]) < reach]
    if len(low) >= MIN_GROUND_POINTS:
        open3d.utility.random.seed(0)
        sample = low[np.linspace(0, len(low) - 1, min(len(low), GROUND_SAMPLE)).astype(int)]
        plane, inliers = _cloud(sample).segment_plane(0.06, 3, 60)
        if abs(plane[2]) > math.cos(MAX_SLOPE) and len(inliers) >= MIN_GROUND_POINTS / 2:
            return np.array(plane) * np.sign(plane[2])
    raise InputError("no ground is among its points; check the lidar and points_position")


def _cloud(points: Array) -> "open3d.geometry.PointCloud":
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(np.ascontiguousarray(points)))

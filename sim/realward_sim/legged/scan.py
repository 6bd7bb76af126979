"""Turns a scanned mesh or point cloud into terrain, with Open3D."""

import logging
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra
from realward_sim.legged.scan_file import read_scan
from realward_sim.legged.terrain import CELL, Terrain

try:
    import open3d
except ImportError as error:
    raise missing_extra("task.terrain.scan", "scan", error) from None

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001}
MIN_SIDE, MAX_SIDE = 2.0, 100.0  # m
HEADROOM = 0.5  # m: points this far above a cell's lowest are overhead, or a wall
CLIFF = 1.0  # m
MARGIN = 2.0  # m over which the scan's rim is extended, so that no robot walks off the world
START_CELLS, START_RELIEF, MAX_STARTS = 8, 0.25, 4096  # a start is near level 8 cells each way
_log = logging.getLogger(__name__)


def scanned_terrain(path: Path, unit: str, up: str) -> Terrain:
    """Read a scan as a height field; `unit` and `up` may each be `auto`."""
    points, triangles = read_scan(path)
    is_mesh = len(triangles) > 0
    extent = np.ptp(_bounds(points, is_mesh), axis=0)
    up = _up_axis(path, extent) if up == "auto" else up
    axis = "xyz".index(up[-1])
    sign = -1.0 if up[0] == "-" else 1.0
    # A rotation, never a reflection: the other two axes follow in cyclic order.
    points = np.roll(points, 2 - axis, axis=1) * [1.0, sign, sign]
    sides = np.delete(extent, axis)
    unit = _unit(path, sides.max()) if unit == "auto" else unit
    sides = sides * METRES_PER[unit]
    if sides.min() < MIN_SIDE or sides.max() > MAX_SIDE:
        raise InputError(
            f"In {unit} with {up} up, {path} is {sides[0]:.3g} by {sides[1]:.3g} m; a side must be "
            f"from {MIN_SIDE:g} to {MAX_SIDE:g} m. Check task.terrain.scan_unit and scan_up."
        )
    _log.warning("%s: taken as %s with %s up, so %.1f by %.1f m.", path.name, unit, up, *sides)
    points = (points - np.median(points, axis=0)) * METRES_PER[unit]
    heights = _mesh_heights(points, triangles) if is_mesh else _cloud_heights(points)
    heights = _without_overhead(heights)
    starts = _level_places(heights)
    if not len(starts):
        raise InputError(f"{path} has no level place, 0.8 m across, on which a robot could start.")
    margin = round(MARGIN / CELL)
    heights = np.pad(_filled(heights), margin, "edge").astype(np.float32)
    return Terrain(heights, CELL, (starts[None] + margin) * CELL, roam=MARGIN)


def _up_axis(path: Path, extent: Array) -> str:
    thinnest, next_thinnest = np.sort(extent)[:2]
    if thinnest > 0.5 * next_thinnest:
        raise InputError(
            f"{path} spans {np.round(extent, 2).tolist()}, so which way is up cannot be told. "
            "Set task.terrain.scan_up to x, y or z."
        )
    return "xyz"[int(extent.argmin())]


def _unit(path: Path, side: float) -> str:
    """Guess metres or millimetres from a side's length; refuse if it could be centimetres."""
    if side <= MAX_SIDE:
        return "m"
    if side >= MIN_SIDE / METRES_PER["mm"]:
        return "mm"
    raise InputError(
        f"{path} is {side:.4g} units across, so its unit cannot be told. "
        "Set task.terrain.scan_unit to m, cm or mm."
    )


def _bounds(points: Array, is_mesh: bool) -> Array:
    """The bounding box: of every vertex of a mesh, or of a cloud without its outliers."""
    return np.percentile(points, [0, 100] if is_mesh else [0.5, 99.5], axis=0)


def _grid(points: Array, is_mesh: bool) -> tuple[Array, tuple[int, int]]:
    """The corner and the size of a grid over the points."""
    low, high = _bounds(points[:, :2], is_mesh)
    near = ((points[:, :2] > low - 1) & (points[:, :2] < high + 1)).all(axis=1)
    corner = points[near, :2].min(axis=0)
    rows, columns = (np.ptp(points[near, :2], axis=0) / CELL + 1.5).astype(int).tolist()
    return corner, (rows, columns)


def _mesh_heights(points: Array, triangles: Array) -> Array:
    """Cast rays down through the mesh, ignoring downward faces such as ceilings."""
    corner, shape = _grid(points, is_mesh=True)
    sides = points[triangles[:, 1:]] - points[triangles[:, :1]]
    upward = np.cross(sides[:, 0], sides[:, 1])[:, 2]
    # A mesh whose faces were wound at will, or all the other way, tells nothing by them.
    if upward.clip(min=0).sum() > 0.9 * (-upward).clip(min=0).sum() and _wound_alike(triangles):
        triangles = triangles[upward > 0]
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(_as_tensor(points), open3d.core.Tensor(triangles.astype(np.uint32)))
    top, rays = points[:, 2].max() + 1, np.zeros((*shape, 6), np.float32)
    rays[..., :2] = corner + CELL * np.indices(shape).transpose(1, 2, 0)
    rays[..., 2], rays[..., 5] = top, -1
    hits = scene.list_intersections(_as_tensor(rays.reshape(-1, 6)))
    cells = np.unravel_index(hits["ray_ids"].numpy().astype(int), shape)
    return _ground(shape, cells, top - hits["t_hit"].numpy())


def _wound_alike(triangles: Array) -> bool:
    """Whether the faces share one winding, so that no directed edge appears twice."""
    edges = triangles.astype(np.int64) << 32 | np.roll(triangles, 1, axis=1)
    return bool(len(np.unique(edges)) > 0.95 * edges.size)


def _cloud_heights(points: Array) -> Array:
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud, _ = cloud.voxel_down_sample(CELL / 2).remove_statistical_outlier(12, 4.0)
    points = np.asarray(cloud.points)
    if not len(points):
        return np.full((1, 1), np.nan)
    corner, shape = _grid(points, is_mesh=False)
    cells = np.round((points[:, :2] - corner) / CELL).astype(int)
    inside = ((cells >= 0) & (cells < shape)).all(axis=1)
    return _ground(shape, tuple(cells[inside].T), points[inside, 2])


def _ground(shape: tuple[int, int], cells: tuple[Array, ...], z: Array) -> Array:
    """The highest point in each cell that is not overhead; NaN where there is none."""
    lowest, highest = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.minimum.at(lowest, cells, z)
    np.maximum.at(highest, cells, np.where(z < lowest[cells] + HEADROOM, z, -np.inf))
    return np.where(np.isfinite(highest), highest, np.nan)


def _without_overhead(heights: Array) -> Array:
    """Blank cells far above a 45 degree climb from the rest: ceiling over unscanned floor."""
    reachable = np.nan_to_num(heights, nan=np.inf)
    for _ in range(4):  # from each side in turn
        climb = CELL * np.arange(len(reachable))[:, None]
        reachable = np.rot90(np.minimum.accumulate(reachable - climb) + climb)
    return np.where(heights < reachable + CLIFF, heights, np.nan)


def _filled(heights: Array) -> Array:
    """Holes take the height of the nearest scanned cell."""
    missing = np.isnan(heights)
    if missing.any():
        search = open3d.core.nns.NearestNeighborSearch(_as_tensor(np.argwhere(~missing)))
        search.knn_index()
        nearest = search.knn_search(_as_tensor(np.argwhere(missing)), 1)[0].numpy()[:, 0]
        heights = heights.copy()
        heights[missing] = heights[~missing][nearest]
    return heights


def _as_tensor(values: Array) -> object:
    return open3d.core.Tensor(np.ascontiguousarray(values, np.float32))


def _level_places(heights: Array) -> Array:
    """(places, 2) cell numbers, evenly thinned, where the ground was scanned and is near level."""
    side = 2 * START_CELLS + 1
    if min(heights.shape) < side:
        return np.zeros((0, 2))
    windows = np.lib.stride_tricks.sliding_window_view(heights, (side, side))[::4, ::4]
    relief = np.fmax.reduce(windows, axis=(2, 3)) - np.fmin.reduce(windows, axis=(2, 3))
    places = 4 * np.argwhere(relief < START_RELIEF) + START_CELLS
    return np.asarray(places[:: len(places) // MAX_STARTS + 1])

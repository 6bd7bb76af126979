"""A scene's triangles in the form that the renderer needs, and those of its markers."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_sim.interfaces import Marker, Shape
from realward_sim.interfaces.shapes import Mesh, mesh_of

CHUNK = 64  # triangles that are moved, or left out, together
DETAILED = 2000  # triangles of one body, beyond which it is simplified
_AROUND = np.arange(7) * np.pi / 3
_TUBE: Array = (np.arange(6)[:, None] + [0, 1, 8, 0, 8, 7]).reshape(-1, 3)


class Chunks:
    """Triangles in small groups that lie close together, each on one body.

    `corners` and `normals` are (chunks, 3 axes, 3 corners * CHUNK), and `colours` is
    (chunks, CHUNK, 3). `detail` is the size in metres below which a large mesh may lose its form.
    """

    def __init__(self, meshes: Mapping[int, Mesh], detail: float) -> None:
        parts = [_grouped(_simplified(mesh, detail)) for mesh in meshes.values()]
        parts.append(_grouped(_NOTHING))
        corners, normals, self.colours = map(np.concatenate, zip(*parts, strict=True))
        self.body = np.repeat([*meshes, 0], [len(part[0]) for part in parts])
        self.corners, self.normals = (
            np.ascontiguousarray(each.transpose(0, 3, 2, 1)).reshape(-1, 3, 3 * CHUNK)
            for each in (corners, normals)
        )
        low, high = self.corners.min(axis=2), self.corners.max(axis=2)
        self.centres, self.radii = (low + high) / 2, np.linalg.norm(high - low, axis=1) / 2


_NO_CORNERS = np.zeros((0, 3, 3), np.float32)
_NOTHING = Mesh(_NO_CORNERS, _NO_CORNERS, np.zeros((0, 3), np.uint8))


def by_triangle(chunked: Array) -> Array:
    """Rearrange (chunks, values, 3 * CHUNK) as (values, 3 corners, triangles)."""
    values = chunked.shape[1]
    return chunked.reshape(-1, values, 3, CHUNK).transpose(1, 2, 0, 3).reshape(values, 3, -1)


def _grouped(mesh: Mesh) -> tuple[Array, Array, Array]:
    """In Morton order on the ground, padded with triangles that have no area."""
    count = len(mesh.corners)
    order = np.arange(count)
    if count > DETAILED:
        places = mesh.corners[:, 0, :2] - mesh.corners[:, 0, :2].min(axis=0)
        x, y = (places * (255 / max(places.max(), 1e-9))).astype(int).T
        code = sum((x >> bit & 1) << 2 * bit | (y >> bit & 1) << 2 * bit + 1 for bit in range(8))
        order = np.argsort(code, kind="stable")
    order = np.append(order, np.repeat(order[-1:], -count % CHUNK))
    corners = mesh.corners[order]
    corners[count:] = corners[count:, :1]
    shape = (-1, CHUNK, 3, 3)
    return (
        corners.reshape(shape),
        mesh.normals[order].reshape(shape),
        mesh.colours[order].reshape(shape[:3]),
    )


def _simplified(mesh: Mesh, detail: float) -> Mesh:
    """Vertex clustering (Rossignac and Borrel, 1993): the corners in each cell become one."""
    if len(mesh.corners) <= DETAILED or not detail:
        return mesh
    points = mesh.corners.reshape(-1, 3)
    cells = np.floor((points - points.min(axis=0)) / detail).astype(np.int64)
    cluster = np.unique(cells @ [1, 2**21, 2**42], return_inverse=True)[1]
    means = np.stack([np.bincount(cluster, axis) / np.bincount(cluster) for axis in points.T], 1)
    faces = cluster.reshape(-1, 3)
    kept = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return Mesh(means[faces[kept]].astype(np.float32), mesh.normals[kept], mesh.colours[kept])


def marker_triangles(markers: Sequence[Marker]) -> list[tuple[Marker, Array, Array]]:
    """Each marker that shows anything, with its corners and normals as (triangles, 3, 3)."""
    found = []
    for marker in markers:
        points, radius = marker.points, marker.radius
        if len(points) < (1 if marker.kind == "balls" else 2):
            continue
        if marker.kind == "balls":
            normals = np.tile(_ball(), (len(points), 1, 1))
            corners = radius * normals + np.repeat(points, len(_ball()), axis=0)[:, None]
        elif marker.kind == "line":
            corners, normals = _tubes(points[:-1], points[1:], radius, radius)
        elif marker.kind == "segments":
            corners, normals = _tubes(points[:-1:2], points[1::2], radius, radius)
        else:
            corners, normals = _arrows(points[:-1:2], points[1::2], radius)
        finite = np.isfinite(corners).all(axis=(1, 2))
        found.append((marker, corners[finite], normals[finite]))
    return found


@functools.cache
def _ball() -> Array:
    return mesh_of([Shape("", "sphere")]).corners


def _arrows(tails: Array, tips: Array, radius: float) -> tuple[Array, Array]:
    lengths = np.linalg.norm(tips - tails, axis=1, keepdims=True)
    necks = tips + (tails - tips) * np.minimum(6 * radius / np.maximum(lengths, 1e-12), 0.6)
    behind = necks + 1e-3 * (tails - tips)
    parts = (
        _tubes(tails, necks, radius, radius),
        _tubes(behind, necks, 0, 2.6 * radius),
        _tubes(necks, tips, 2.6 * radius, 0),
    )
    return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])


def _tubes(starts: Array, ends: Array, first: float, last: float) -> tuple[Array, Array]:
    """Open tubes of six sides, whose radius goes from `first` to `last`."""
    along = ends - starts
    along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-12)
    x, y, z = along.T
    sign = np.where(z < 0, -1.0, 1.0)  # two axes across each (Duff et al., 2017)
    a = -1 / (sign + z)
    one = np.stack([1 + sign * x * x * a, sign * x * y * a, -sign * x], axis=1)
    other = np.stack([x * y * a, sign + y * y * a, -y], axis=1)
    ring = one[:, None] * np.cos(_AROUND)[:, None] + other[:, None] * np.sin(_AROUND)[:, None]
    rims = np.concatenate([starts[:, None] + first * ring, ends[:, None] + last * ring], axis=1)
    return rims[:, _TUBE].reshape(-1, 3, 3), ring[:, _TUBE % 7].reshape(-1, 3, 3)

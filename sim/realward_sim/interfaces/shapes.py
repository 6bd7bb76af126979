"""The solids of a scene, and their triangles."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.rotations import rotation_matrix

Vector = Sequence[float] | Array
Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

WORLD = "world"
UPRIGHT = (1.0, 0.0, 0.0, 0.0)
SIDES = 16  # of a round shape
CREASE = 0.8  # the cosine of the angle from a smoothed normal, beyond which an edge stays sharp
_LONGEST_RUN = (
    32  # cells of a heightfield in one pair of triangles, so that far ones can be left out
)
_SIZES = {"box": 3, "ellipsoid": 3, "mesh": 3, "cylinder": 2, "capsule": 2, "sphere": 1}


@dataclass(frozen=True, eq=False)
class Shape:
    """A solid on a body. Sizes are MuJoCo's.

    A box has three half lengths, an ellipsoid three radii, and a sphere one. A cylinder or a
    capsule has a radius and a half length along z. A mesh is scaled by its three sizes.
    """

    body: str
    kind: Literal["box", "sphere", "ellipsoid", "cylinder", "capsule", "mesh"]
    size: Vector = (1.0, 1.0, 1.0)
    position: Vector = (0.0, 0.0, 0.0)
    orientation: Vector = UPRIGHT
    colour: Colour = (0.6, 0.6, 0.6)
    vertices: Array | None = None  # of a mesh, (n, 3)
    faces: Array | None = None  # (m, 3), anticlockwise from outside
    smooth: bool = True  # whether a mesh stands for a curved surface

    def __post_init__(self) -> None:
        if self.kind not in _SIZES:
            raise InputError(f"A shape is one of {', '.join(_SIZES)}, not {self.kind!r}.")
        if np.ndim(self.size) != 1 or len(self.size) < _SIZES[self.kind]:
            raise InputError(f"A {self.kind} needs a list of {_SIZES[self.kind]} sizes.")
        if self.kind == "mesh" and (self.vertices is None or self.faces is None):
            raise InputError("A mesh needs vertices and faces.")


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles that share no vertex. Each one's corners go anticlockwise, seen from outside."""

    corners: Array  # (triangles, 3 corners, 3), float32
    normals: Array  # the same shape, of unit length
    colours: Array  # (triangles, 3), uint8


def mesh_of(shapes: Sequence[Shape]) -> Mesh:
    """Return the triangles of some shapes, in the frame of their body."""
    corners, normals, colours = [], [], []
    for shape in shapes:
        own, facing = _triangles(shape)
        turn = rotation_matrix(np.asarray(shape.orientation) / np.linalg.norm(shape.orientation)).T
        corners.append(own.reshape(-1, 3) @ turn + shape.position)
        normals.append(facing.reshape(-1, 3) @ turn)
        colours.append(np.broadcast_to(np.clip(shape.colour[:3], 0, 1), (len(own), 3)))
    return Mesh(
        np.concatenate(corners, dtype=np.float32).reshape(-1, 3, 3),
        np.concatenate(normals, dtype=np.float32).reshape(-1, 3, 3),
        np.rint(255 * np.concatenate(colours)).astype(np.uint8),
    )


def _triangles(shape: Shape) -> tuple[Array, Array]:
    size = np.asarray(shape.size, float)[: _SIZES[shape.kind]]
    if shape.kind == "mesh":
        assert shape.vertices is not None
        faces = np.asarray(shape.faces)[:, :: -1 if size.prod() < 0 else 1]  # a mirror image
        return _with_normals(shape.vertices * size, faces, shape.smooth)
    corners, normals = _unit(shape.kind)
    if shape.kind == "capsule":
        upper = np.sign(corners[..., 2:]) * [0, 0, size[1]]
        return corners * size[0] + upper, normals
    size = size[[0, 0, 1]] if shape.kind == "cylinder" else np.resize(size, 3)
    return corners * size, _normalised(normals / np.maximum(size, 1e-12))


def _normalised(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def _with_normals(vertices: Array, faces: Array, smooth: bool) -> tuple[Array, Array]:
    corners = vertices[faces]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    flat = np.broadcast_to(_normalised(areas)[:, None], corners.shape)
    if not smooth:
        return corners, flat
    sums = [np.bincount(faces.ravel(), np.repeat(axis, 3), len(vertices)) for axis in areas.T]
    shared = _normalised(np.stack(sums, axis=1))[faces]
    return corners, np.where((shared * flat).sum(axis=2, keepdims=True) > CREASE, shared, flat)


@functools.cache
def _unit(kind: str) -> tuple[Array, Array]:
    """The corners and normals of a shape whose sizes are 1, made by turning a profile about z."""
    sides, radius = (4, 2**0.5) if kind == "box" else (SIDES, 1.0)
    if kind in ("box", "cylinder"):  # rows of radius, height, and the normal's two parts
        profile = np.array([(0, -1, 0, -1), (1, -1, 0, -1), (1, -1, 1, 0)], float)
    else:  # the equator lies a little below zero, so that a capsule's halves can be told apart
        angles = np.linspace(-np.pi / 2, -1e-6, SIDES // 4 + 1)
        profile = np.tile(np.stack([np.cos(angles), np.sin(angles)], axis=1), 2)
    profile = np.concatenate([profile, profile[::-1] * [1, -1, 1, -1]])
    around = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    circle = np.stack([np.cos(around), np.sin(around), np.ones(sides + 1)], axis=1)
    points = profile[:, None, [0, 0, 1]] * circle * [radius, radius, 1]
    facing = profile[:, None, [2, 2, 3]] * circle
    first = (np.arange(len(profile) - 1)[:, None] * (sides + 1) + np.arange(sides)).reshape(-1, 1)
    faces = np.concatenate([first + [0, 1, sides + 2], first + [0, sides + 2, sides + 1]])
    corners, flat = _with_normals(points.reshape(-1, 3).round(9), faces, smooth=False)
    kept = flat[:, 0].any(axis=1)
    return corners[kept], (flat if kind == "box" else facing.reshape(-1, 3)[faces])[kept]


def heightfield(heights: Array, cell: float, corner: Vector, colour: Colour) -> Shape:
    """Return the ground whose height at `corner` + (i, j) * `cell` is `heights[i, j]`.

    Neighbouring cells that lie in one plane share their triangles, so stairs and ramps have few.
    """
    slopes = [np.diff(heights, axis=axis).round(5) for axis in (0, 1)]
    along_x, along_y = slopes[0][:, :-1], slopes[1][:-1]
    plane = np.abs(along_x - slopes[0][:, 1:]) < 2e-5
    plane &= np.abs(along_y - slopes[1][1:]) < 2e-5
    joined = plane[:, 1:] & plane[:, :-1] & (np.abs(np.diff(along_y, axis=1)) < 2e-5)
    joined[:, _LONGEST_RUN - 1 :: _LONGEST_RUN] = False
    i, j = np.nonzero(np.pad(~joined, ((0, 0), (1, 0)), constant_values=True))
    end = np.nonzero(np.pad(~joined, ((0, 0), (0, 1)), constant_values=True))[1] + 1
    # Runs along y that have the same ends and the same plane are then joined along x.
    order = np.lexsort((i, end, j))
    i, j, end = i[order], j[order], end[order]
    goes_on = (
        (np.diff(i) == 1) & (np.diff(j) == 0) & (np.diff(end) == 0) & (i[1:] % _LONGEST_RUN > 0)
    )
    goes_on &= plane[i, j][1:] & plane[i, j][:-1] & (np.abs(np.diff(along_x[i, j])) < 2e-5)
    first, last = np.append(True, ~goes_on), np.append(~goes_on, True)
    low, high, j, end = i[first], i[last] + 1, j[first], end[first]
    x, y = np.stack([low, high, high, low], axis=1), np.stack([j, j, end, end], axis=1)
    vertices = np.stack([x * cell, y * cell, heights[x, y]], axis=2).reshape(-1, 3)
    faces = (4 * np.arange(len(low))[:, None] + [0, 1, 2, 0, 2, 3]).reshape(-1, 3)
    return Shape(WORLD, "mesh", (1, 1, 1), corner, UPRIGHT, colour, vertices, faces, smooth=False)

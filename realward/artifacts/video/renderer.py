"""Draws one frame of a scene: lit solids, their shadows on the ground, and haze in the distance."""

import math

import numpy as np
from PIL import Image, ImageFilter

from realward.artifacts.video import raster
from realward.artifacts.video.canvas import PLAIN, Canvas, finished
from realward.artifacts.video.solids import Chunks, by_triangle, marker_triangles
from realward.artifacts.video.viewpoint import Viewpoint, focal_length
from realward_hardware.channels import Array
from realward_hardware.rotations import rotated
from realward_sim.interfaces import Frame, Scene
from realward_sim.interfaces.shapes import WORLD, Colour

SUN_AZIMUTH, SUN_ELEVATION = 235.0, 58.0  # degrees; the first from the direction of the view
SHADOW, CHEQUERS = 0.38, 0.07  # how much each darkens the ground
# In distances of the camera from its target:
NEAR, FAR, SHADOW_RANGE = 0.04, 7.0, 2.5
SHADOW_PIXELS, MOST_SHADOW_CELLS = 2.5, 400  # the side of a cell at the target; cells across
DETAIL_PIXELS = 3.0  # a large mesh keeps one vertex in each cube of this side, at the target
_F = np.float32


class Renderer:
    """Draws the frames of one scene at a `size` of (width, height) pixels."""

    def __init__(self, scene: Scene, size: tuple[int, int]) -> None:
        self.scene, self.size, self._focal = scene, size, focal_length(size[1])
        self._canvas = Canvas(size, _bytes(scene.floor.colour if scene.floor else (0, 0, 0)))
        self._right, self._down = (
            ((np.arange(count) + 0.5 - count / 2) / self._focal).astype(_F) for count in size
        )
        around, up = math.radians(scene.view.azimuth + SUN_AZIMUTH), math.radians(SUN_ELEVATION)
        self._sun = np.array([math.cos(around), math.sin(around), math.tan(up)]) * math.cos(up)

        meshes, pixel = scene.meshes, scene.view.distance / self._focal
        moving = {row: meshes[name] for row, name in enumerate(scene.bodies) if name in meshes}
        self._bodies = Chunks(moving, DETAIL_PIXELS * pixel)
        self._casters = Chunks(moving, 2.5 * SHADOW_PIXELS * pixel)
        self._ground = Chunks({0: meshes[WORLD]} if WORLD in meshes else {}, 0)
        self._paints = [self._paint(self._bodies, False), self._paint(self._ground, True)]

    def draw(self, frame: Frame, viewpoint: Viewpoint) -> Image.Image:
        """Return the image of a frame, in RGB."""
        axes, eye, floor = viewpoint.axes, viewpoint.eye, self.scene.floor
        height = eye[2] - floor.height if floor else 0.0
        near, far = NEAR * viewpoint.distance, max(FAR * viewpoint.distance, 6 * height)
        lights = np.stack([self._sun, [0, 0, 1], -axes[2]])
        turns = rotated(frame.orientations[:, None], np.eye(3)).transpose(0, 2, 1)
        shapes = turns if frame.scales is None else turns * frame.scales[:, None]
        poses = (frame.positions, shapes, turns), (np.zeros((1, 3)), *[np.eye(3)[None]] * 2)

        parts = []
        for chunks, paints, (places, shape, turn) in zip(
            (self._bodies, self._ground), self._paints, poses, strict=True
        ):
            to_camera, offsets = axes @ shape, (places - eye) @ axes.T
            seen = self._in_view(chunks, to_camera, offsets, far)
            body = chunks.body[seen]
            corners = to_camera[body].astype(_F) @ chunks.corners[seen]
            corners += offsets[body, :, None].astype(_F)
            lit = _brightness((lights @ turn)[body].astype(_F) @ chunks.normals[seen])
            parts.append((by_triangle(np.concatenate([corners, lit], 1)), paints[seen].ravel()))
        for marker, corners, normals in marker_triangles(frame.markers):
            lit = 0.5 * (PLAIN + _brightness(lights @ normals.transpose(0, 2, 1)))  # they glow
            placed = np.concatenate([axes @ (corners - eye).transpose(0, 2, 1), lit], 1, dtype=_F)
            paint = self._canvas.material(_bytes(marker.colour), False)
            parts.append((placed.transpose(1, 2, 0), np.full(len(placed), paint)))

        corners = np.concatenate([corners for corners, _ in parts], axis=2)
        paints = np.concatenate([paints for _, paints in parts])
        colours, depth = self._canvas.paint(corners, paints, axes[:, 2], height, (near, far))
        darkness = self._shadows(frame.positions, shapes, viewpoint, depth)
        if floor and floor.tile and height > 0:
            darkness += self._chequers(viewpoint, depth, floor.tile, height)
        haze = (depth * _F(1.25 / far) - _F(0.25)).clip(0, 1)
        return finished(colours, darkness, haze * (2 - haze))

    def _paint(self, chunks: Chunks, is_ground: bool) -> Array:
        packed, index = np.unique(chunks.colours @ [1 << 16, 1 << 8, 1], return_inverse=True)
        numbers = [
            self._canvas.material((c >> 16, c >> 8 & 255, c & 255), is_ground) for c in packed
        ]
        return np.array(numbers, np.int16)[index].reshape(chunks.colours.shape[:2])

    def _in_view(self, chunks: Chunks, to_camera: Array, offsets: Array, far: float) -> Array:
        """The indices of the chunks whose bounding balls reach into the view. NaN never does."""
        matrices = to_camera[chunks.body]
        x, y, z = ((matrices @ chunks.centres[..., None])[..., 0] + offsets[chunks.body]).T
        radii = chunks.radii * np.linalg.norm(to_camera, axis=1).max(axis=1)[chunks.body]
        seen = z - radii < far
        for side, half in ((x, self.size[0] / 2), (y, self.size[1] / 2)):
            seen &= np.abs(side) * self._focal - z * half < radii * math.hypot(self._focal, half)
        return np.flatnonzero(seen)

    def _along(self, direction: Array, offset: float, viewpoint: Viewpoint, depth: Array) -> Array:
        """`direction` @ p + `offset`, for the point p that each pixel shows."""
        right, down, forward = (viewpoint.axes @ direction).astype(_F)
        values: Array = (down * self._down + forward)[:, None] + right * self._right
        values *= depth
        values += _F(direction @ viewpoint.eye + offset)
        return values

    def _shadows(self, places: Array, shapes: Array, viewpoint: Viewpoint, depth: Array) -> Array:
        """The bodies' outline as the sun sees it, blurred, and looked up for each pixel."""
        casters = self._casters
        away = np.abs(places - viewpoint.target).max(axis=1)[casters.body]
        seen = np.flatnonzero(away < SHADOW_RANGE * viewpoint.distance)
        if not len(seen):
            return np.zeros_like(depth)
        # Along the sun's rays onto level ground, with y reversed as in an image.
        onto = np.column_stack([np.eye(2), -self._sun[:2] / self._sun[2]]) * [[1], [-1]]
        body = casters.body[seen]
        flat = (onto @ shapes)[body].astype(_F) @ casters.corners[seen]
        flat = np.nan_to_num(by_triangle(flat + (places @ onto.T)[body, :, None].astype(_F)))
        low, high = flat.min(axis=(1, 2)), flat.max(axis=(1, 2))
        cell = SHADOW_PIXELS * viewpoint.distance / self._focal
        cell *= 2 ** math.ceil(math.log2(max((high - low).max() / cell / MOST_SHADOW_CELLS, 1)))
        low = np.floor(low / cell) - 4  # on a grid that is fixed in the world, so edges keep still
        columns, rows = (high / cell - low + 5).astype(int).tolist()
        x, y = flat / _F(cell) - low[:, None, None].astype(_F)
        mask = Image.fromarray(raster.silhouette(x, y, (rows, columns)) * np.uint8(255))
        soft = np.asarray(mask.filter(ImageFilter.BoxBlur(1)).filter(ImageFilter.BoxBlur(0.7)))
        column, row = (
            self._along(onto[axis] / cell, -low[axis], viewpoint, depth).clip(0, size - 1)
            for axis, size in enumerate((columns, rows))
        )
        index = row.astype(np.int32) * columns + column.astype(np.int32)
        return np.asarray(soft.take(index) * _F(SHADOW / 255))

    def _chequers(self, viewpoint: Viewpoint, depth: Array, tile: float, height: float) -> Array:
        """Their edges are about a pixel wide, so far ones fade instead of flickering."""
        sharpness = _F(0.4 * tile * self._focal * height) / np.square(depth)
        x, y = (
            (np.sin(self._along(axis * np.pi / tile, 0, viewpoint, depth)) * sharpness).clip(-1, 1)
            for axis in np.eye(3)[:2]
        )
        return np.asarray((x * y + 1) * _F(CHEQUERS / 2))


def _bytes(colour: Colour) -> Array:
    return np.asarray(np.rint(255 * np.clip(colour, 0, 1)))


def _brightness(facing: Array) -> Array:
    """From (n, 3, corners), how far each corner faces the sun, the sky and the camera."""
    sun, sky, camera = facing[:, :1], facing[:, 1:2], facing[:, 2:]
    light = 0.43 + 0.47 * np.maximum(sun, 0) + 0.11 * sky + 0.19 * np.abs(camera)
    return np.asarray((PLAIN * light).clip(1, raster.LEVELS - 2))

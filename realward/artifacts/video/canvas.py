"""Turns triangles in front of a camera into pixels, each with a colour and a depth.

A colour is a little-endian uint32 of red, green, blue, and 255 times its share that is ground or
sky. Only the rectangle around the triangles is sampled finely, since the rest is one plain floor.
"""

import math

import numpy as np
from PIL import Image

from realward.artifacts.video import raster
from realward.artifacts.video.viewpoint import focal_length
from realward_hardware.channels import Array

SKY = (232, 237, 243)
PLAIN = 200  # the brightness at which a solid has its own colour, as on level ground
OVERSAMPLE = 2  # samples along each side of a pixel, which smooth the edges
_F, _PACKED = np.float32, np.dtype("<u4")


class Canvas:
    """The pixels of an upright camera, `size` = (width, height), over a floor of one colour."""

    def __init__(self, size: tuple[int, int], floor: Array) -> None:
        self.size, self.focal = size, focal_length(size[1])
        self._materials: dict[tuple[int, ...], int] = {}
        self._shades = np.zeros((0, raster.LEVELS), _PACKED)
        self._sky, self._floor = self.material(SKY, True), self.material(floor, True)

    def material(self, colour: tuple[int, ...] | Array, is_ground: bool) -> int:
        """The number of a colour, whose parts go from 0 to 255."""
        key = (*map(int, colour[:3]), 255 * is_ground)
        if key not in self._materials and len(self._materials) < raster.MATERIALS:
            self._materials[key] = len(self._materials)
            shades = np.outer(np.arange(raster.LEVELS) / PLAIN, key).round().clip(0, 255)
            shades[:, 3] = key[3]
            self._shades = np.vstack([self._shades, shades.astype(np.uint8).view(_PACKED).T])
        return self._materials.get(key, raster.MATERIALS - 1)

    def paint(
        self,
        corners: Array,
        materials: Array,
        up: Array,
        height: float,
        limits: tuple[float, float],
    ) -> tuple[Array, Array]:
        """Return each pixel's colour, and its depth within the near and far `limits`.

        `corners` is (4, 3, triangles): right, down, depth and brightness. `up` is the vertical in
        those axes, and `height` the camera's over the floor.
        """
        (width, rows), n, near = self.size, OVERSAMPLE, limits[0]
        (x, y, z, lit), materials = raster.in_front(corners, materials, near)
        x, y = x * _F(self.focal) / z + width / 2, y * _F(self.focal) / z + rows / 2
        (left, right), (top, bottom) = _extent(x, width), _extent(y, rows)
        empty = self._background(up, height, near)[:, None]
        colours, depth = (
            np.repeat(plain, width, axis=1) for plain in self._resolved(empty.repeat(n, 1), limits)
        )
        if left < right and top < bottom:
            samples = empty[n * top : n * bottom].repeat(n * (right - left), axis=1)
            nearness = _F(raster.NEAREST * near) / z
            raster.fill(samples, n * (x - left), n * (y - top), nearness, lit, materials)
            window = slice(top, bottom), slice(left, right)
            colours[window], depth[window] = self._resolved(samples, limits)
        return colours, depth

    def _background(self, up: Array, height: float, near: float) -> Array:
        """The sample of the floor or the sky in each row."""
        rows = self.size[1] * OVERSAMPLE
        down = (np.arange(rows) + 0.5 - rows / 2) / (self.focal * OVERSAMPLE)
        inverse_depth = -(up[2] + down * up[1]) / height if height > 0 else 0 * down
        nearness = (raster.NEAREST * (near * inverse_depth).clip(0, 1)).astype(np.int64)
        material = np.where(nearness > 0, self._floor, self._sky) << raster.MATERIAL_SHIFT
        plain = PLAIN << raster.BRIGHTNESS_SHIFT
        return np.asarray(nearness << raster.NEARNESS_SHIFT | material | plain)

    def _resolved(self, samples: Array, limits: tuple[float, float]) -> tuple[Array, Array]:
        """Each pixel's mean colour, and the depth of its farthest sample. It spoils `samples`."""
        farthest = np.minimum(samples[::OVERSAMPLE], samples[1::OVERSAMPLE])
        farthest = np.minimum(farthest[:, ::OVERSAMPLE], farthest[:, 1::OVERSAMPLE])
        unit = raster.NEAREST * limits[0] * 2**raster.NEARNESS_SHIFT
        depth = _F(unit) / np.maximum(farthest.astype(_F), _F(unit / limits[1]))
        samples >>= raster.BRIGHTNESS_SHIFT
        samples &= raster.MATERIALS * raster.LEVELS - 1
        fine = _image(self._shades.take(samples, mode="clip"))
        return np.asarray(fine.reduce(OVERSAMPLE)).view(_PACKED)[..., 0], depth


def finished(colours: Array, darkness: Array, haze: Array) -> Image.Image:
    """The RGB image, with its ground darkened and then faded into the sky by these shares."""
    ground = (colours >> 24).astype(_F) * _F(256 / 255)
    faded = haze * ground
    kept = ((256 - faded) * (1 - darkness * ground * _F(1 / 256))).astype(_PACKED)
    faded = faded.astype(_PACKED)
    # Red and blue are scaled together, each in its own half of the word.
    red_blue = (colours & 0xFF00FF) * kept + (SKY[0] | SKY[2] << 16) * faded
    green = (colours & 0xFF00) * kept + (SKY[1] << 8) * faded
    return _image((red_blue & 0xFF00FF00 | green & 0xFF0000) >> 8).convert("RGB")


def _image(colours: Array) -> Image.Image:
    return Image.frombuffer("RGBX", colours.shape[::-1], colours, "raw", "RGBX", 0, 1)


def _extent(places: Array, size: int) -> tuple[int, int]:
    low, high = np.fmin.reduce(places, None, initial=size), np.fmax.reduce(places, None, initial=0)
    return math.floor(max(low, 0)), math.ceil(min(high, size))

"""The one crop and resize between a camera's image and an image channel."""

import functools

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError

MAX_SIDE = 8192  # pixels


def central_square(image: Array, pixels: int) -> Array:
    """Crop and resize (..., height, width, 3) RGB uint8 to a new (..., pixels, pixels, 3).

    Each output pixel is the mean of the area that it covers, with halves rounded up. An odd margin
    leaves its extra pixel at the bottom or on the right. Every sum is a whole number that its float
    type holds exactly, so all machines give the same bytes.
    """
    if image.dtype != np.uint8 or image.ndim < 3 or image.shape[-1] != 3:
        raise InputError(
            f"An image should be uint8 (height, width, 3), not {image.dtype} {image.shape}."
        )
    *batch, height, width, _ = image.shape
    if not all(1 <= length <= MAX_SIDE for length in (height, width, pixels)):
        raise InputError(
            f"An image of {width}x{height} cannot become {pixels}x{pixels}: "
            f"every side should have 1 to {MAX_SIDE} pixels."
        )
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = image[..., top : top + side, left : left + side, :]
    if side == pixels:
        return square.copy()
    overlaps = _overlaps(side, pixels)
    rows = overlaps @ square.astype(np.float32).reshape(*batch, side, side * 3)
    columns = rows.reshape(*batch, pixels, side, 3).swapaxes(-1, -2).astype(np.float64, order="C")
    sums = columns.reshape(-1, side) @ overlaps.T.astype(np.float64)
    means = (sums.astype(np.int64) + side**2 // 2) // side**2
    return means.reshape(*batch, pixels, 3, pixels).swapaxes(-1, -2).astype(np.uint8, order="C")


@functools.lru_cache(maxsize=16)
def _overlaps(side: int, pixels: int) -> Array:
    """(pixels, side): what each output pixel covers of each input pixel, in 1/`pixels` of it."""
    outputs, inputs = np.arange(pixels + 1)[:, None] * side, np.arange(side + 1) * pixels
    shared = np.minimum(outputs[1:], inputs[1:]) - np.maximum(outputs[:-1], inputs[:-1])
    return shared.clip(min=0).astype(np.float32)

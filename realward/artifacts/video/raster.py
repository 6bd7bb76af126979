"""Fills triangles into a depth buffer, a row of pixels at a time, with no loop in Python.

A sample is one int64 that holds its nearness, its material and its brightness, in that order. The
largest sample of a pixel is thus the nearest, and one addition steps all three along a row.
Arrays of triangles are (3 corners, triangles). Pixel (i, j) has its centre at (i + 0.5, j + 0.5).
"""

import numpy as np

from realward_hardware.channels import Array

NEAREST = 2**31 - 2**16  # the nearness at the near plane; it falls as 1 / depth
NEARNESS_SHIFT, MATERIAL_SHIFT, BRIGHTNESS_SHIFT = 32, 20, 12
MATERIALS, LEVELS = 4096, 256
MOST_SAMPLES = 2**16  # in one pass, which keeps its arrays in the cache


def covering(x: Array, y: Array, shape: tuple[int, ...]) -> Array:
    """The indices of the triangles that face the viewer, and whose bounds hold a pixel's centre."""
    kept = (x[1] - x[0]) * (y[2] - y[0]) < (x[2] - x[0]) * (y[1] - y[0])  # y runs downwards
    for values, size in ((x, shape[1]), (y, shape[0])):
        kept &= _pixel(values.min(axis=0), size) < _pixel(values.max(axis=0), size)
    return np.flatnonzero(kept)


def fill(
    samples: Array, x: Array, y: Array, nearness: Array, brightness: Array, material: Array
) -> None:
    """Draw the triangles that face the viewer. Brightness must lie from 1 to LEVELS - 2."""
    kept = covering(x, y, samples.shape)
    x, y, nearness, brightness = (
        v.take(kept, 1).astype(float) for v in (x, y, nearness, brightness)
    )
    triangle, row, first, count = spans(x, y, samples.shape)
    across, down = first + 0.5 - x[0][triangle], row + 0.5 - y[0][triangle]
    start = material[kept].astype(np.int64)[triangle] << MATERIAL_SHIFT
    step = np.zeros(len(kept), np.int64)
    dx, dy = x[1:] - x[0], y[1:] - y[0]
    area = dx[0] * dy[1] - dx[1] * dy[0]
    area[area == 0] = np.inf
    for values, shift in ((nearness, NEARNESS_SHIFT), (brightness * 2**BRIGHTNESS_SHIFT, 0)):
        change = values[1:] - values[0]
        per_x = (change[0] * dy[1] - change[1] * dy[0]) / area
        per_y = (change[1] * dx[0] - change[0] * dx[1]) / area
        at_first = values[0][triangle] + per_x[triangle] * across + per_y[triangle] * down
        start += at_first.astype(np.int64) << shift
        step += np.rint(per_x.clip(-(2**31), 2**31)).astype(np.int64) << shift
    step, ends = step[triangle], np.cumsum(count)
    before = ends - count
    start -= step * before  # this may wrap round, and comes back when the steps are added
    place = row * samples.shape[1] + first - before
    cuts = np.unique(np.searchsorted(ends, np.arange(0, count.sum(), MOST_SAMPLES), "right"))
    for part in map(slice, cuts, [*cuts[1:], len(count)]):
        number = np.arange(before[part][0], ends[part][-1])
        drawn = np.repeat(step[part], count[part])
        drawn *= number
        drawn += np.repeat(start[part], count[part])
        number += np.repeat(place[part], count[part])
        np.maximum.at(samples.reshape(-1), number, drawn)


def silhouette(x: Array, y: Array, shape: tuple[int, int]) -> Array:
    """The mask of the pixels that any triangle which faces the viewer covers."""
    kept = covering(x, y, shape)
    _, row, first, count = spans(
        x.take(kept, 1).astype(float), y.take(kept, 1).astype(float), shape
    )
    place, size = row * shape[1] + first, shape[0] * shape[1] + 1
    changes = np.bincount(place, minlength=size) - np.bincount(place + count, minlength=size)
    return np.asarray(np.cumsum(changes[:-1]) > 0).reshape(shape)


def spans(x: Array, y: Array, shape: tuple[int, ...]) -> tuple[Array, Array, Array, Array]:
    """The triangle, row, first column and length of each run of pixels that a triangle covers."""
    order = np.argsort(y, axis=0)
    x, y = np.take_along_axis(x, order, 0), np.take_along_axis(y, order, 0)
    top, bottom = (_pixel(y[corner], shape[0]).astype(np.int64) for corner in (0, 2))
    rows = bottom - top
    triangle = np.repeat(np.arange(len(rows)), rows)
    row = np.arange(len(triangle)) + (top - np.cumsum(rows) + rows)[triangle]
    upper, lower, whole = (
        ((x[b] - x[a]) / np.maximum(y[b] - y[a], 1e-12))[triangle]
        for a, b in ((0, 1), (1, 2), (0, 2))
    )
    past_middle = row + 0.5 - y[1][triangle]
    bent = x[1][triangle] + past_middle * np.where(past_middle < 0, upper, lower)
    straight = x[0][triangle] + (row + 0.5 - y[0][triangle]) * whole
    first = _pixel(np.minimum(bent, straight), shape[1]).astype(np.int64)
    count = _pixel(np.maximum(bent, straight), shape[1]).astype(np.int64) - first
    kept = np.flatnonzero(count)
    return triangle[kept], row[kept], first[kept], count[kept]


def in_front(corners: Array, material: Array, near: float) -> tuple[Array, Array]:
    """Cut off the part of each triangle that is nearer than `near`.

    `corners` is (values, 3, triangles), and the value at index 2 is the depth.
    """
    is_far = corners[2] > near
    if is_far.all():
        return corners, material
    count = is_far.sum(axis=0)
    whole = np.flatnonzero(count == 3)
    parts, materials = [corners.take(whole, 2)], [material[whole]]
    for far in (1, 2):
        cut = np.flatnonzero(count == far)
        odd = (is_far[:, cut] == (far == 1)).argmax(axis=0)  # the corner that is alone on its side
        a, b, c = (corners[:, (odd + turn) % 3, cut] for turn in range(3))
        ab, ac = (a + (end - a) * (near - a[2]) / (end[2] - a[2]) for end in (b, c))
        for triangle in [(a, ab, ac)] if far == 1 else [(ab, b, c), (ab, c, ac)]:
            parts.append(np.stack(triangle, axis=1))
            materials.append(material[cut])
    return np.concatenate(parts, axis=2), np.concatenate(materials)


def _pixel(edge: Array, size: int) -> Array:
    """The first pixel whose centre is at or past an edge."""
    return np.asarray(np.ceil(edge - 0.5).clip(0, size))

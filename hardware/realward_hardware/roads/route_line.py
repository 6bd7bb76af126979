"""From a list of lane points to a smooth line with a point every metre."""

from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.lane_changes import LEFT, RIGHT, Hop, LaneChanges
from realward_hardware.roads.road_map import NONE, RoadMap
from realward_hardware.roads.route import Route
from realward_hardware.roads.steering import TIGHTEST

SAME_STOP = 10.0  # m; a signal met again within this distance is the same stop line
SEAM, SEAM_RAMP = 0.02, 12.0  # m; lanes that meet further off centre are joined over this length
# Takes out kinks, and leaves any cubic as it is, so that corners are not cut.
SMOOTHING = np.array([-2.0, 3.0, 6.0, 7.0, 6.0, 3.0, -2.0]) / 21


def route_along(
    road_map: RoadMap,
    changes: LaneChanges,
    path: Array,
    hops: Sequence[Hop],
    limit: float,
    radius: float = TIGHTEST,
) -> Route | None:
    """The route along the map's points in `path`, or None if it is under 1 m long.

    It is at most `limit` m long, and its corners are cut to `radius`. Positions are complex numbers
    here.
    """
    points = road_map.points
    place = points.position[path, 0] + 1j * points.position[path, 1]
    direction = np.exp(1j * points.heading[path])
    step = np.diff(place) / direction[:-1]  # real: forwards; imaginary: to the left
    joins = np.flatnonzero(np.diff(points.lane[path]))
    forward = np.abs(step)
    forward[joins] = step.real[joins]
    station = np.concatenate([[0.0], np.cumsum(forward)])

    # Each sideways jump is spread over a ramp, as an offset from the lane that the path is in.
    offset, sides = np.zeros(len(path)), dict(hops)
    for i in joins[np.abs(step.imag[joins]) > SEAM]:
        start, length = station[i] - SEAM_RAMP / 2, SEAM_RAMP
        if i in sides:
            reach = changes.wanted[path[i]] / 2
            in_a_row = sum(s == sides[i] and abs(station[j] - station[i]) < reach for j, s in hops)
            start, length = changes.ramp(path[i], sides[i], station[i], station[-1], in_a_row)
        offset += step.imag[i] * (1 - np.cos(np.pi * np.clip((station - start) / length, 0, 1))) / 2
        offset[i + 1 :] -= step.imag[i]
    line = place + 1j * direction * offset

    # Two lanes share a point where they meet, and a hop may land a little behind its start.
    kept = np.flatnonzero(np.append(True, station[1:] > np.maximum.accumulate(station)[:-1] + 0.01))
    along = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(line[kept])))])
    if along[-1] < 0.999:
        return None
    even = np.linspace(0.0, along[-1], int(np.ceil(along[-1])) + 1)
    smooth = _eased(_smoothed(np.interp(even, along, line[kept])), radius)
    marks = _every_metre(smooth, even, limit)
    if len(marks) < 2:
        return None
    line = np.interp(marks, even, smooth)
    at = np.interp(marks, along, station[kept])
    height = np.interp(at, station[kept], points.position[path[kept], 2])
    tangent = np.gradient(line, edge_order=2 if len(line) > 2 else 1)

    index = kept[np.rint(np.interp(marks, along, np.arange(len(kept)))).astype(int)]
    nearest = path[index]
    if (ramps := np.flatnonzero(np.abs(offset[index]) > 1.0)).size:
        nearest[ramps] = _nearest(
            road_map, changes, nearest[ramps], line[ramps], offset[index[ramps]]
        )

    stops: list[tuple[float, int]] = []
    for i in np.flatnonzero(points.signal[path] != NONE):
        signal = int(points.signal[path[i]])
        distance = float(np.interp(station[i], at, np.arange(len(at))))
        if station[i] <= at[-1] and all(s != signal or distance - d > SAME_STOP for d, s in stops):
            stops.append((distance, signal))
    return Route(
        np.column_stack([line.real, line.imag, height]),
        np.angle(tangent),
        nearest,
        np.array([distance for distance, _ in stops], dtype=np.float64),
        np.array([signal for _, signal in stops], dtype=np.int64),
    )


def _smoothed(line: Array) -> Array:
    half = len(SMOOTHING) // 2
    if len(line) <= half:
        return line
    # Turned half round about each end, so that the ends stay where they are.
    before, after = 2 * line[0] - line[half:0:-1], 2 * line[-1] - line[-2 : -half - 2 : -1]
    return np.convolve(np.concatenate([before, line, after]), SMOOTHING, "valid")


def _eased(line: Array, radius: float) -> Array:
    """Cuts the corners that are too tight to steer, and leaves the rest as it is."""
    for _ in range(40):
        step = np.diff(line)
        turn = np.abs(np.angle(step[1:] * step[:-1].conjugate()))
        tight = turn * radius > (np.abs(step[1:]) + np.abs(step[:-1])) / 2
        if not tight.any():
            break
        weight = np.minimum(np.convolve(tight, np.hanning(13))[6:-6], 1.0)
        line[1:-1] += weight * np.diff(step) / 4
    return line


def _every_metre(line: Array, along: Array, limit: float) -> Array:
    """Values of `along` whose places are 1 m apart in a straight line."""
    true = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(line)))])
    marks = np.arange(int(min(true[-1] + 1e-3, limit)) + 1.0)
    for _ in range(3):
        marks[1:] += np.cumsum(1 - np.abs(np.diff(np.interp(marks, true, line))))
        marks = marks[marks <= true[-1] + 1e-3]
    return np.interp(marks, true, along)


def _nearest(
    road_map: RoadMap, changes: LaneChanges, point: Array, place: Array, offset: Array
) -> Array:
    """The nearest map points, found by stepping across and along lanes while that gets nearer."""
    points, first = road_map.points, road_map.lanes.first
    side, columns = np.where(offset > 0, LEFT, RIGHT), np.arange(len(point))
    while True:
        beside, lane = changes.beside[side, point], points.lane[point]
        usable = (beside != NONE) & (np.cos(points.heading[beside] - points.heading[point]) > 0)
        options = np.stack(
            [
                point,
                np.where(usable, beside, point),
                np.maximum(point - 1, first[lane]),
                np.minimum(point + 1, first[lane + 1] - 1),
            ]
        )
        gap = points.position[options, 0] + 1j * points.position[options, 1] - place
        best = np.abs(gap).argmin(axis=0)
        if not best.any():
            return point
        point = options[best, columns]

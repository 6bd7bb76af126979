"""A map as a graph of driving lanes, each a row of points in its direction of travel."""

from dataclasses import dataclass, field

import numpy as np

from realward_hardware.channels import Array

NONE = -1  # in any array of indices
GREEN, YELLOW, RED, STOP = 0, 1, 2, 3  # what a signal shows; a stop sign always shows STOP


def directions(heading: Array) -> Array:
    """The unit vectors of headings, along a new last axis."""
    return np.stack([np.cos(heading), np.sin(heading)], axis=-1)


@dataclass(frozen=True, eq=False)
class Points:
    """The centre points of all lanes. Left and right are as a driver in that lane sees them."""

    position: Array  # (points, 3) m, float64
    heading: Array  # rad, of travel
    width: Array  # m
    speed_limit: Array  # m/s
    lane: Array  # index of its lane
    left: Array  # the point beside it in the next driving lane, of either direction, or NONE
    right: Array
    may_change_left: Array  # bool: same direction, outside junctions, and the marking allows it
    may_change_right: Array
    left_edge: Array  # m from the centre to the end of the adjoining driving lanes
    right_edge: Array
    signal: Array  # the signal whose stop line is here, or NONE


@dataclass(frozen=True, eq=False)
class Lanes:
    """The lane graph. A lane has two points or more, evenly spaced at most 1 m apart.

    There is a point at each end. Lanes fork and merge only at their ends, and a way through a
    junction is a single lane.
    """

    first: Array  # (lanes + 1,): lane i has the points first[i] to first[i + 1] - 1
    length: Array  # m
    junction: Array  # index of its junction, or NONE
    successors: tuple[tuple[int, ...], ...]
    names: tuple[tuple[str, int], ...]  # the road's id, and the lane's id where it starts


@dataclass(frozen=True)
class Signal:
    """A stop sign, or a light on a fixed cycle. It may have a stop line in several lanes."""

    name: str  # the map's id for it, or a made-up one
    is_light: bool
    group: int = 0  # lights of one group share a clock
    cycle: float = 0.0  # s
    green_from: float = 0.0  # s into the cycle, in this order; it is red for the rest
    yellow_from: float = 0.0
    red_from: float = 0.0


@dataclass(frozen=True, eq=False)
class RoadMap:
    """A map's driving lanes, their points and their signals, in OpenDRIVE's frame."""

    name: str
    points: Points
    lanes: Lanes
    signals: tuple[Signal, ...]
    synthesised_signals: bool  # the file had none, and a simulator asked for some
    opendrive: str = field(repr=False)  # the text that it was read from
    notes: tuple[str, ...] = ()  # on the parts of the file that are not used

"""Where a map's lanes bend more than a car can steer."""

import dataclasses
import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE, RoadMap

TIGHTEST = 4.4  # m; the least radius of the path of a saloon car's centre
MOST_CUT = 1.5  # m by which a route may leave its lane's centre, to round a corner


def too_tight(position: Array, heading: Array, radius: float) -> Array:
    """A mask of the points in bends that an arc of this radius would cut by over MOST_CUT.

    A right angle can be cut, but a U-turn cannot. A small jog to one side, as maps have where a
    width jumps, does not show in `heading` and is no bend.
    """
    marked, heading = np.zeros(len(heading), bool), np.unwrap(heading)
    along = np.append(0.0, np.hypot(*np.diff(position[:, :2], axis=0).T).cumsum())
    for span in range(1, len(heading)):
        length = along[span:] - along[:-span]
        if length.min() > math.pi * radius:
            break
        turn = np.clip(np.abs(heading[span:] - heading[:-span]), 1e-6, math.radians(170))
        cut = (radius - length / turn) * (1 / np.cos(turn / 2) - 1)
        for start in np.flatnonzero(cut > MOST_CUT):
            marked[start : start + span + 1] = True
    return marked


def blocked_points(road_map: RoadMap, radius: float) -> Array:
    """A mask of the map's points in bends that are too tight. A junction's lane is marked whole."""
    points, first = road_map.points, road_map.lanes.first
    steps = np.hypot(*np.diff(points.position[:, :2], axis=0).T)
    turns = np.abs(np.angle(np.exp(1j * np.diff(points.heading))))
    sharp = (turns * radius > steps) & (np.diff(points.lane) == 0)
    blocked = np.zeros(len(points.lane), bool)
    for lane in np.unique(points.lane[1:][sharp]):
        part = slice(first[lane], first[lane + 1])
        marked = too_tight(points.position[part], points.heading[part], radius)
        blocked[part] = marked if road_map.lanes.junction[lane] == NONE else marked.any()
    return blocked


def without_tight_ways(road_map: RoadMap, radius: float) -> RoadMap:
    """The map with no link into a way through a junction that a car cannot steer."""
    lanes = road_map.lanes
    closed = blocked_points(road_map, radius)[lanes.first[:-1]] & (lanes.junction != NONE)
    if not closed.any():
        return road_map
    successors = tuple(tuple(to for to in onward if not closed[to]) for onward in lanes.successors)
    note = f"{closed.sum()} ways through its junctions are too tight for the car, and are not used."
    return dataclasses.replace(
        road_map,
        lanes=dataclasses.replace(lanes, successors=successors),
        notes=(*road_map.notes, note),
    )

"""Finds where the lanes through each junction cross or merge."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE, RoadMap
from realward_hardware.robots.car import LEVEL_HEIGHT

CLEARANCE = 2.8  # m between centre lines, below which two vehicles may touch
OVERHANG = 3.5  # m from a vehicle's centre to safely behind it
MERGED = 0.6  # m: from here on, the later vehicle simply follows


def conflicts_of(road_map: RoadMap) -> dict[int, list[tuple[int, float, float]]]:
    """Return each lane's conflicts as the members of `state.Conflict`; a fork has none."""
    lanes, position = road_map.lanes, road_map.points.position
    members = defaultdict(list)
    for lane in np.flatnonzero(lanes.junction != NONE).tolist():
        members[int(lanes.junction[lane])].append(lane)
    found = defaultdict(list)
    for ways in members.values():
        lines = {way: position[lanes.first[way] : lanes.first[way + 1]] for way in ways}
        for a, b in combinations(ways, 2):
            if b in lanes.successors[a] or a in lanes.successors[b]:
                continue
            offset = lines[a][:, None] - lines[b]
            apart = np.hypot(offset[..., 0], offset[..., 1])
            apart[np.abs(offset[..., 2]) > LEVEL_HEIGHT] = np.inf
            if apart[0, 0] < MERGED or apart.min() >= CLEARANCE:
                continue
            enter_a, clear_a = _zone(apart.min(axis=1), lanes.length[a], apart[-1, -1] < MERGED)
            enter_b, clear_b = _zone(apart.min(axis=0), lanes.length[b], apart[-1, -1] < MERGED)
            found[a].append((b, enter_a, clear_b))
            found[b].append((a, enter_b, clear_a))
    return found


def _zone(apart: Array, length: float, merging: bool) -> tuple[float, float]:
    spacing, near = length / (len(apart) - 1), np.flatnonzero(apart < CLEARANCE)
    end = np.flatnonzero(apart < MERGED)[0] if merging else near[-1]
    return float(near[0] * spacing), float(end * spacing + OVERHANG)

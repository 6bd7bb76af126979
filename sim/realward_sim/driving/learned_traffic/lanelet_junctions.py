"""Which lanelets lie in junctions. Files name only the first on each way through, or none."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE
from realward_sim.driving.learned_traffic.commonroad_elements import shapely

LONGEST = 60.0  # m; a longer lanelet that crosses another is a road over or under it
END = 0.2  # m left off each end, where lanelets touch without crossing
ACROSS = 0.35  # sine of the least angle at which two cross; those of a fork may graze each other


def junctions(centres: Array, successors: Sequence[Sequence[int]], named: set[int]) -> Array:
    """Return each lanelet's junction index, or NONE; `centres` are shapely lines."""
    lengths = shapely.length(centres)
    crossings = [
        (a, b)
        for a, b in shapely.STRtree(centres).query(centres, "crosses").T.tolist()
        if max(lengths[a], lengths[b]) <= LONGEST and _cross(centres[a], centres[b])
    ]
    predecessors = defaultdict(list)
    for lane, following in enumerate(successors):
        for successor in following:
            predecessors[successor].append(lane)
    # A right turn crosses nothing, but it forks from a way that does, or merges with one.
    rivals = defaultdict(set)
    groups = [*successors, *predecessors.values()]
    for a, b in [*crossings, *(pair for group in groups for pair in permutations(group, 2))]:
        if lengths[b] <= LONGEST:
            rivals[a].add(b)
    inside, waiting = set(), [*named, *(a for a, _ in crossings)]
    while waiting:
        if (lane := waiting.pop()) not in inside:
            inside.add(lane)
            waiting += rivals[lane]

    result = np.full(len(centres), NONE)
    for start in sorted(inside):
        number, waiting = result.max() + 1, [start]
        while waiting:
            if (lane := waiting.pop()) in inside and result[lane] == NONE:
                result[lane] = number
                waiting += [*rivals[lane], *successors[lane], *predecessors[lane]]
    return result


def _cross(one: "shapely.LineString", other: "shapely.LineString") -> bool:
    for spot in shapely.points(shapely.get_coordinates(one.intersection(other))):
        directions = []
        for line in (one, other):
            if END < (along := line.project(spot)) < line.length - END:
                a, b = (line.interpolate(along + side) for side in (-END, END))
                directions.append(np.arctan2(b.y - a.y, b.x - a.x))
        if len(directions) == 2 and abs(np.sin(directions[0] - directions[1])) > ACROSS:
            return True
    return False

"""Approaches to junctions, and lights for them on a map that has no signals."""

import math
from collections.abc import Iterable

import numpy as np

from realward_hardware.roads.lanes import Network
from realward_hardware.roads.signals import Placed, cycle_phases

SETBACK = 1.0  # m from a stop line to its junction
STUB = 8.0  # m: a car cannot wait on a shorter lane between two crossings
_CROSSING = math.sin(math.radians(20))  # ways that meet at less are merging or weaving
_HEADROOM = 3.0  # m: ways further apart in height pass over one another

Approach = tuple[str, bool]  # a road, and the direction along it


def approach(network: Network, lane: int) -> Approach:
    """The road and direction from which a lane arrives at its end."""
    last = network.chains[lane].strips[-1]
    return last.road, last.forward


def stop_point(network: Network, lane: int) -> int:
    """The index of the point at which to wait in a lane that ends at a junction."""
    return int(network.point_at(lane, network.lanes.length[lane] - SETBACK))


def approaches(network: Network, ways: Iterable[int]) -> dict[Approach, list[int]]:
    """The lanes that lead into these junction lanes, grouped by their approach."""
    found: dict[Approach, list[int]] = {}
    for lane in sorted({lane for way in ways for lane in network.predecessors[way]}):
        found.setdefault(approach(network, lane), []).append(lane)
    return found


def synthesise(network: Network) -> list[Placed]:
    """Make up lights for the map's crossings, which give one approach green at a time."""
    ways = network.ways
    crossings = {junction for junction, lanes in enumerate(ways) if _cross(network, lanes)}
    cluster_of: dict[int, frozenset[int]] = {}  # junctions that share one set of lights
    for junction in sorted(crossings):
        if len(approaches(network, ways[junction])) >= 3:
            near = _with_those_too_near(network, junction, crossings)
            joined = frozenset(near.union(*(cluster_of.get(each, ()) for each in near)))
            cluster_of.update(dict.fromkeys(joined, joined))
    placed: list[Placed] = []
    for group, cluster in enumerate(dict.fromkeys(cluster_of.values())):
        lanes = [lane for junction in cluster for lane in ways[junction]]
        prefix, phases = network.junction_names[min(cluster)], []
        for (road, forward), incoming in approaches(network, lanes).items():
            if outer := [lane for lane in incoming if not _blocked(network, lane, crossings)]:
                name = f"junction {prefix} from road {road}{'+' if forward else '-'}"
                phases.append([(name, [stop_point(network, lane) for lane in outer])])
        placed += cycle_phases(phases, group, network.points.speed_limit)
    return placed


def _blocked(network: Network, lane: int, crossings: set[int]) -> set[int]:
    """The crossings that a car would block by waiting at the end of this lane."""
    found, pending, seen = set(), [(lane, 0.0)], {lane}
    for each, room in pending:
        if (junction := int(network.lanes.junction[each])) in crossings:
            found.add(junction)
        elif (room := room + network.lanes.length[each]) < STUB:
            behind = set(network.predecessors[each]) - seen
            pending += [(before, room) for before in behind]
            seen |= behind
    return found


def _with_those_too_near(network: Network, junction: int, crossings: set[int]) -> set[int]:
    """This junction, and the crossings before it that leave no room to wait between."""
    cluster = [junction]
    for member in cluster:
        for way in network.ways[member]:
            for lane in network.predecessors[way]:
                cluster += _blocked(network, lane, crossings).difference(cluster)
    return set(cluster)


def _cross(network: Network, ways: list[int]) -> bool:
    """Whether any two of these lanes cross, other than those that share an approach or an exit."""
    first, successors = network.lanes.first, network.lanes.successors
    sources = [{approach(network, lane) for lane in network.predecessors[way]} for way in ways]
    lines = []
    for way in ways:
        count = first[way + 1] - first[way]
        picks = np.linspace(0, count - 1, min(count // 3 + 2, 40)).astype(int)
        lines.append(network.points.position[first[way] + picks])
    for index, way in enumerate(ways):
        others = [
            lines[other]
            for other in range(index)
            if not sources[index] & sources[other]
            and not set(successors[way]) & set(successors[ways[other]])
        ]
        if not others:
            continue
        own = lines[index]
        starts = np.concatenate([line[:-1] for line in others])
        v = np.concatenate([line[1:] for line in others]) - starts
        u, w = (own[1:] - own[:-1])[:, None], starts - own[:-1, None]
        area = u[..., 0] * v[:, 1] - u[..., 1] * v[:, 0]
        steep = np.abs(area) > _CROSSING * np.hypot(u[..., 0], u[..., 1]) * np.hypot(
            v[:, 0], v[:, 1]
        )
        area = np.where(steep, area, 1.0)
        along_own = (w[..., 0] * v[:, 1] - w[..., 1] * v[:, 0]) / area
        along_other = (w[..., 0] * u[..., 1] - w[..., 1] * u[..., 0]) / area
        meet = np.maximum(np.abs(along_own - 0.5), np.abs(along_other - 0.5)) <= 0.5 + 1e-6
        if (steep & meet & (np.abs(w[..., 2]) < _HEADROOM)).any():
            return True
    return False

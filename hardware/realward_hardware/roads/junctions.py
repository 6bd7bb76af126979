"""Approaches to junctions, and lights for them on a map that has no signals."""

import math
from collections.abc import Iterable

import numpy as np

from realward_hardware.roads.lanes import Network
from realward_hardware.roads.road_map import NONE
from realward_hardware.roads.signals import Placed, take_turns

SETBACK = 1.0  # m from a stop line to its junction
STUB = 8.0  # m: a car cannot wait on a shorter lane between two junctions
_CROSSING = math.sin(math.radians(20))  # ways that meet at less are merging or weaving
_HEADROOM = 3.0  # m: ways further apart in height pass over one another

Approach = tuple[str, bool]  # a road, and the direction along it


def approach(network: Network, lane: int) -> Approach:
    last = network.chains[lane].strips[-1]
    return last.road, last.forward


def stop_point(network: Network, lane: int) -> int:
    """Where to wait in a lane that ends at a junction."""
    return int(network.point_at(lane, network.lanes.length[lane] - SETBACK))


def synthesise(network: Network) -> list[Placed]:
    """Lights that give one approach green at a time."""
    ways: dict[int, list[int]] = {}
    for lane, junction in enumerate(network.lanes.junction.tolist()):
        if junction != NONE:
            ways.setdefault(junction, []).append(lane)
    clusters: list[set[int]] = []
    for junction, lanes in ways.items():
        if len(_approaches(network, lanes)) >= 3 and _cross(network, lanes):
            cluster = _with_those_too_near(network, junction, ways)
            joined = cluster.union(*(other for other in clusters if other & cluster))
            clusters = [other for other in clusters if not other & cluster] + [joined]
    placed: list[Placed] = []
    for group, cluster in enumerate(clusters):
        lanes = [lane for junction in sorted(cluster) for lane in ways[junction]]
        prefix, phases = network.junction_names[min(cluster)], []
        for (road, forward), incoming in _approaches(network, lanes).items():
            outer = [lane for lane in incoming if not _junctions_behind(network, lane)]
            if outer:
                name = f"junction {prefix} from road {road}{'+' if forward else '-'}"
                phases.append([(name, [stop_point(network, lane) for lane in outer])])
        placed += take_turns(phases, group, network.points.speed_limit)
    return placed


def _approaches(network: Network, ways: Iterable[int]) -> dict[Approach, list[int]]:
    found: dict[Approach, list[int]] = {}
    for lane in sorted({lane for way in ways for lane in network.predecessors[way]}):
        found.setdefault(approach(network, lane), []).append(lane)
    return found


def _junctions_behind(network: Network, lane: int) -> set[int]:
    """Those that a car would block by waiting at the end of this lane."""
    found, pending, seen = set(), [(lane, 0.0)], {lane}
    for each, room in pending:
        if (junction := int(network.lanes.junction[each])) != NONE:
            found.add(junction)
        elif (room := room + network.lanes.length[each]) < STUB:
            pending += [
                (before, room) for before in network.predecessors[each] if before not in seen
            ]
            seen.update(network.predecessors[each])
    return found


def _with_those_too_near(network: Network, junction: int, ways: dict[int, list[int]]) -> set[int]:
    """Traffic that has no room to wait before a junction must wait before the one behind."""
    cluster = [junction]
    for member in cluster:
        for way in ways[member]:
            for lane in network.predecessors[way]:
                cluster += _junctions_behind(network, lane).difference(cluster)
    return set(cluster)


def _cross(network: Network, ways: list[int]) -> bool:
    """Whether two ways cross that neither come from one approach nor lead to one lane."""
    first, position, successors = (
        network.lanes.first,
        network.points.position,
        network.lanes.successors,
    )
    sources = [{approach(network, lane) for lane in network.predecessors[way]} for way in ways]
    lines = []
    for way in ways:
        count = first[way + 1] - first[way]
        picks = np.linspace(0, count - 1, min(count // 3 + 2, 40)).astype(int)
        lines.append(position[first[way] + picks])
    for index, way in enumerate(ways):
        rivals = [
            lines[other]
            for other in range(index)
            if not sources[index] & sources[other]
            and not set(successors[way]) & set(successors[ways[other]])
        ]
        if not rivals:
            continue
        own = lines[index]
        starts = np.concatenate([line[:-1] for line in rivals])
        v = np.concatenate([line[1:] for line in rivals]) - starts
        u, w = (own[1:] - own[:-1])[:, None], starts - own[:-1, None]
        area = u[..., 0] * v[:, 1] - u[..., 1] * v[:, 0]
        steep = np.abs(area) > _CROSSING * np.hypot(u[..., 0], u[..., 1]) * np.hypot(
            v[:, 0], v[:, 1]
        )
        area = np.where(steep, area, 1.0)
        along_own = (w[..., 0] * v[:, 1] - w[..., 1] * v[:, 0]) / area
        along_rival = (w[..., 0] * u[..., 1] - w[..., 1] * u[..., 0]) / area
        meet = np.maximum(np.abs(along_own - 0.5), np.abs(along_rival - 0.5)) <= 0.5 + 1e-6
        if (steep & meet & (np.abs(w[..., 2]) < _HEADROOM)).any():
            return True
    return False

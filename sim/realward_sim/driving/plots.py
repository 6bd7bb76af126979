"""Top-down plots of drives, as plain data for a report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from realward_hardware.channels import Array
from realward_sim.driving.records import Drive, Infraction
from realward_sim.interfaces import Plot, Series


def _broken(lines: Iterable[Array]) -> Array:
    """x and y of several lines as one, with gaps."""
    return np.concatenate([np.r_[line[:, :2], [[np.nan] * 2]] for line in lines]).T


def infraction_maps(counted: Sequence[tuple[Drive, list[Infraction]]], most: int) -> list[Plot]:
    """Plot the paths and infractions on the `most` maps with the most infractions."""
    by_map = defaultdict(list)
    for drive, infractions in counted:
        placed = [event for event in infractions if event.kind != "min_speed_infractions"]
        by_map[drive.trip.road_map.name].append((drive, placed))
    plots = []
    for name in sorted(by_map, key=lambda n: -sum(len(found) for _, found in by_map[n]))[:most]:
        road_map = by_map[name][0][0].trip.road_map
        lanes = (road_map.points.position[a:b] for a, b in pairwise(road_map.lanes.first))
        traces = (np.reshape(drive.trace, (-1, 3))[::5] for drive, _ in by_map[name])
        x, y = _broken(lanes)
        series = [Series("", x, y, faint=True), Series("driven", *_broken(traces))]
        places = defaultdict(list)
        for event in (event for _, found in by_map[name] for event in found):
            places[event.kind].append(event.position[:2])
        for kind, xy in places.items():
            x, y = np.array(xy).T
            series.append(Series(kind, x, y, marker="X"))
        plots.append(Plot(f"Infractions in {name}", "x (m)", "y (m)", series, equal_axes=True))
    return plots

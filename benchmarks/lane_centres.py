"""How far our lane centres are from those of CARLA's client library, which needs no server.

Takes the paths of OpenDRIVE files. Needs the carla extra.
"""

import math
import sys
import time
from itertools import product
from pathlib import Path
from typing import Any

import carla
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.opendrive import read_map
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.xml_file import parse_xml

SLIVER = 0.05  # m: the reader drops shorter lanes
CELL = 2.0  # m; above the longest segment, so that the squares around a point hold any near one


def position(waypoint: Any) -> tuple[float, float, float]:
    location = waypoint.transform.location
    return location.x, -location.y, location.z


def their_lanes(road_map: RoadMap, spacing: float) -> list[Array]:
    """CARLA's centre line of each driving lane of each lane section, from end to end."""
    reference, lines = carla.Map(road_map.name, road_map.opendrive), []
    for road in parse_xml(road_map.opendrive, road_map.name).findall("road"):
        sections = road.findall("lanes/laneSection")
        cuts = [float(each.attrib["s"]) for each in sections] + [float(road.attrib["length"])]
        for section, start, end in zip(sections, cuts, cuts[1:], strict=False):
            margin = min(1e-3, (end - start) / 2)  # CARLA takes s as a float32
            along = np.linspace(start + margin, end - margin, int((end - start) / spacing) + 2)
            for lane in section.findall("*/lane[@type='driving']"):
                ids = int(road.attrib["id"]), int(lane.attrib["id"])
                found = [reference.get_waypoint_xodr(*ids, s) for s in along.tolist() if ids[1]]
                if line := [position(each) for each in found if each is not None]:
                    lines.append(np.array(line))
    return lines


def gaps(points: Array, lines: list[Array]) -> Array:
    """From each point to the nearest of the lines; infinite if there is none near."""
    starts = np.concatenate([line[:-1] for line in lines])
    spans = np.concatenate([line[1:] for line in lines]) - starts
    keys = (starts[:, :2] // CELL) @ [1e7, 1]
    order = keys.argsort()
    keys, result = keys[order], np.full(len(points), math.inf)
    for shift in product((-1, 0, 1), repeat=2):
        wanted = (points[:, :2] // CELL + shift) @ [1e7, 1]
        low, high = keys.searchsorted(wanted), keys.searchsorted(wanted, side="right")
        point = np.repeat(np.arange(len(points)), high - low)
        segment = order[np.arange(len(point)) + (high - (high - low).cumsum())[point]]
        offset, span = points[point] - starts[segment], spans[segment]
        share = (offset * span).sum(axis=1) / np.maximum((span**2).sum(axis=1), 1e-12)
        miss = offset - share.clip(0, 1)[:, None] * span
        np.minimum.at(result, point, np.linalg.norm(miss, axis=1))
    return result


def worst_gaps(road_map: RoadMap, spacing: float) -> tuple[float, float, int]:
    """From CARLA's lanes to ours, from ours to CARLA's, and the slivers that only CARLA has."""
    theirs = their_lanes(road_map, spacing)
    ours = np.split(road_map.points.position, road_map.lanes.first[1:-1])
    cuts = np.cumsum([0] + [len(line) for line in theirs])[:-1]
    there = np.maximum.reduceat(gaps(np.concatenate(theirs), ours), cuts)
    tiny = np.array([np.ptp(line, axis=0).max() < SLIVER for line in theirs])
    dropped = tiny & (there > 1.0)
    back = gaps(road_map.points.position, theirs)
    return there[~dropped].max(), back.max(), int(dropped.sum())


def main(paths: list[str]) -> None:
    print("| Map | Lanes, km | Read in, s | From CARLA's, cm | To CARLA's, cm | Slivers left out |")
    print("|---|---|---|---|---|---|")
    for path in map(Path, paths):
        started = time.process_time()
        road_map = read_map(path)
        seconds = time.process_time() - started
        there, back, slivers = worst_gaps(road_map, spacing=0.2)
        print(
            f"| {road_map.name} | {road_map.lanes.length.sum() / 1e3:.1f} | {seconds:.2f} "
            f"| {100 * there:.1f} | {100 * back:.1f} | {slivers} |"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))

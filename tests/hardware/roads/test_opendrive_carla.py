"""Public maps against CARLA's client library, which reads them without a server."""

import math
import runpy

import numpy as np
import pytest

from helpers import ROOT, shared
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.opendrive import read_map
from realward_hardware.roads.road_map import NONE

carla = pytest.importorskip("carla")
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "lane_centres.py"))
position = BENCHMARK["position"]
MAPS = [f"carla/Town0{number}" for number in (1, 3, 4, 6)] + [
    f"other/{name}"
    for name in (
        *("LineVariableOffset", "ParametricCubicCurveComplexRoad", "ParametricCubicCurveRoad"),
        *("Road2_20", "SShapeSuperelevatedRoad", "SpiralRoad", "TShapeRoad", "curved_intersection"),
    )
]


@pytest.fixture(scope="module", params=MAPS)
def maps(request):
    road_map = read_map(shared(f"driving/maps/{request.param}.xodr"))
    return road_map, carla.Map(road_map.name, road_map.opendrive)


def test_lane_centres_agree_to_five_centimetres_both_ways(maps):
    road_map, _ = maps
    there, back, slivers = BENCHMARK["worst_gaps"](road_map, spacing=0.4)
    assert there < 0.05 and back < 0.05
    assert slivers == (road_map.name == "Town03")  # its road 84 is 1 mm long, and leads nowhere


def test_headings_neighbours_and_lane_changes_agree(maps):
    road_map, reference = maps
    points, finder, compared = road_map.points, PointFinder(road_map), 0
    for waypoint in reference.generate_waypoints(13.0):
        if waypoint.s < 1:
            continue
        here = position(waypoint)
        near = finder.within(here, 0.55)
        near = near[np.abs(points.position[near, 2] - here[2]) < 1]
        alignment = np.cos(points.heading[near] + math.radians(waypoint.transform.rotation.yaw))
        assert alignment.max() > math.cos(0.15)  # half a metre of the tightest bend
        if waypoint.is_junction or len(set(points.lane[near])) > 1:
            continue
        compared += 1
        for side, may, other, flag in (
            (points.left, points.may_change_left, waypoint.get_left_lane(), 2),
            (points.right, points.may_change_right, waypoint.get_right_lane(), 1),
        ):
            driving = other is not None and other.lane_type == carla.LaneType.Driving
            assert (side[near[0]] != NONE) == driving
            if driving:
                assert math.dist(points.position[side[near[0]]], position(other)) < 1.2
            if driving and other.lane_width > 1.9:
                allowed = other.lane_id * waypoint.lane_id > 0 and int(waypoint.lane_change) & flag
                assert may[near[0]] == bool(allowed)
    assert compared > 10


def exits(waypoint):
    """Where CARLA leaves the next junction, by every way through it."""
    pending, found = [waypoint], []
    for each in pending:
        onward = each.next(0.5)
        if each.is_junction and not (onward and onward[0].junction_id == each.junction_id):
            found.append(position(each))
        else:
            pending += onward
    return np.array(found)


def test_junctions_lead_to_the_same_places(maps):
    road_map, reference = maps
    lanes, xyz = road_map.lanes, road_map.points.position
    for lane, successors in enumerate(lanes.successors):
        if lanes.junction[lane] != NONE:
            continue
        x, y, z = xyz[lanes.first[lane + 1] - 2]
        theirs = exits(reference.get_waypoint(carla.Location(x, -y, z)))
        ours = xyz[[lanes.first[each + 1] - 1 for each in successors]]
        assert bool(len(theirs)) == bool(len(ours)), lanes.names[lane]
        if len(ours):
            apart = np.linalg.norm(ours[:, None] - theirs, axis=2)
            assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 1.5, lanes.names[lane]


@pytest.mark.parametrize(
    ("name", "approaches", "lanes"),
    [("carla/Town01", 36, 36), ("other/curved_intersection", 4, 10)],
)
def test_every_lane_into_a_towns_junctions_has_a_light(name, approaches, lanes):
    road_map = read_map(shared(f"driving/maps/{name}.xodr"), synthesise_lights=True)
    assert (len(road_map.signals), (road_map.points.signal != NONE).sum()) == (approaches, lanes)

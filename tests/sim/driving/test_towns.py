"""Generated towns, as CARLA's own reader sees them."""

import math
import re
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np
import pytest

from realward_sim.driving.towns import generate_town

SEEDS = (0, 1, 2, 4, 7)  # between them: both sides of the road, a roundabout and motorways


@pytest.fixture(scope="module", params=SEEDS)
def town(request):
    carla = pytest.importorskip("carla")
    text = generate_town(request.param)
    road_map = carla.Map("town", text)
    return text, road_map, road_map.generate_waypoints(4.0)


def lane_of(waypoint):
    return waypoint.road_id, waypoint.lane_id


def place(waypoint):
    return complex(waypoint.transform.location.x, -waypoint.transform.location.y)


def direction(waypoint):
    return np.exp(-1j * math.radians(waypoint.transform.rotation.yaw))


def test_a_seed_always_gives_the_same_town():
    assert generate_town(5) == generate_town(np.int64(5))
    assert len({generate_town(seed).partition("</header>")[2] for seed in range(5)}) == 5


def test_lanes_meet_exactly_and_all_can_be_reached(town):
    _, road_map, waypoints = town
    lengths = {
        int(road.get("id")): float(road.get("length"))
        for road in ElementTree.fromstring(town[0]).iter("road")
    }
    onward, back = defaultdict(set), defaultdict(set)
    lanes = {lane_of(waypoint): waypoint for waypoint in waypoints}
    for (road, lane), sample in lanes.items():
        along = (lane > 0) == ('rule="LHT"' in town[0])
        end = road_map.get_waypoint_xodr(road, lane, lengths[road] - 0.05 if along else 0.05)
        following = end.next(0.1)
        assert following
        for waypoint in following:
            assert lane_of(waypoint) != (road, lane)
            assert abs(place(waypoint) - place(end) - 0.1 * direction(end)) < 0.03
            assert abs(np.angle(direction(waypoint) / direction(end))) < 0.03
        beside = [(road, lane + k) for k in (-1, 1) if not sample.is_junction]
        for other in [*map(lane_of, following), *(b for b in beside if b in lanes)]:
            onward[road, lane].add(other)
            back[other].add((road, lane))
    for links in (onward, back):
        seen = front = {next(iter(lanes))}
        while front := set().union(*(links[lane] for lane in front)) - seen:
            seen = seen | front
        assert seen == set(lanes)


def test_lanes_overlap_only_within_a_junction(town):
    waypoints = town[2]
    places = np.array([place(waypoint) for waypoint in waypoints])
    for a, b in np.argwhere(np.triu(np.abs(places[:, None] - places) < 2.9, 1)):
        first, second = waypoints[a], waypoints[b]
        if first.is_junction and second.is_junction:
            assert first.junction_id == second.junction_id
        else:  # one follows the other
            assert first.is_junction or second.is_junction or lane_of(first) == lane_of(second)
            assert abs(np.angle(direction(first) / direction(second))) < 0.7


def test_oncoming_traffic_is_on_the_side_that_the_rule_says(town):
    text, road_map, waypoints = town
    sides = set()
    for waypoint in waypoints[::7]:
        other = road_map.get_waypoint_xodr(waypoint.road_id, -waypoint.lane_id, waypoint.s)
        if other is not None and str(other.lane_type) == "Driving":
            assert (direction(other) / direction(waypoint)).real < -0.99
            sides.add(((place(other) - place(waypoint)) / direction(waypoint)).imag > 0)
    assert sides == {'rule="LHT"' not in text}


def test_each_light_has_its_own_turn_and_stands_before_its_junction(town):
    text, road_map, _ = town
    root = ElementTree.fromstring(text)
    lights = road_map.get_all_landmarks_of_type("1000001")
    controllers = {
        c.get("id"): c.find("control").get("signalId") for c in root.findall("controller")
    }
    junction_of = {
        controllers[controller.get("id")]: int(junction.get("id"))
        for junction in root.iter("junction")
        for controller in junction.iter("controller")
    }
    assert lights
    assert sorted(light.id for light in lights) == sorted(junction_of)
    for light in lights:
        for lane in light.get_lane_validities()[0]:
            following = road_map.get_waypoint_xodr(light.road_id, lane, light.s).next(1.0)
            assert {waypoint.junction_id for waypoint in following} == {junction_of[light.id]}


def test_towns_vary():
    texts = [generate_town(seed) for seed in range(40)]
    everything = "".join(texts)
    assert 4 <= sum('rule="LHT"' in text for text in texts) <= 18
    assert 5 <= sum('type="motorway"' in text for text in texts) <= 20
    assert {30, 40, 50, 60, 80, 110} <= set(map(int, re.findall(r'max="(\d+)"', everything)))
    assert 'type="206"' in everything
    assert 'type="median"' in everything
    radii = 1 / np.abs(np.array(re.findall(r'curvature="(.*?)"', everything), dtype=float))
    assert 4.7 < radii.min() < 5.5
    streets = np.array(re.findall(r'length="([\d.]+)" id="\d+" junction="-1"', everything), float)
    assert (np.histogram(streets, [18, 25, 60, 150, 250, 2000])[0] > 10).all()

"""Maps as converters write them: speed signs, links to nothing, and turns that no car can make."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opendrive_text import crossroads, cubic, document, lane, link, road, section, signal, signals
from realward_hardware.errors import InputError
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.steering import too_tight, without_tight_ways

MPH = 1.609344


def sign(s, orientation="+", **values):
    written = " ".join(f'{key}="{value}"' for key, value in ({"type": 274} | values).items())
    return f'<signal id="{s}{orientation}" s="{s}" t="0" orientation="{orientation}" {written}/>'


def limits(text, *places):
    """In km/h."""
    points = parse_map(text, "test").points
    nearest = [np.hypot(*(points.position[:, :2] - place).T).argmin() for place in places]
    return pytest.approx((3.6 * points.speed_limit[nearest]).tolist(), abs=0.01)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"country": "DE", "value": 30, "unit": "km/h"}, 30),
        ({"country": "de", "value": 30}, 30),
        ({"country": "OpenDRIVE", "value": 40, "unit": "mph"}, 40 * MPH),
        ({"value": 20, "unit": "m/s"}, 72),
        ({"country": "DEU", "subtype": 80, "value": -1}, 80),
        ({"country": "DE", "subtype": 57}, 70),
        ({"country": "DE", "type": "274.1"}, 30),
        ({"type": "DE:274[70]"}, 70),
        ({"type": "DE:274-20"}, 20),
        ({"country": "US", "type": "R2-1", "value": 25}, 25 * MPH),
        ({"country": "US", "type": "R2-1", "value": 40.2336, "unit": "km/h"}, 25 * MPH),
        ({"country": "UK", "type": 670, "value": 20}, 20 * MPH),
        ({"country": "se", "type": "c", "subtype": 31, "value": 7}, 70),
        ({"country": "FR", "type": "B14", "value": 90}, 90),
        ({"country": "BE", "type": "B14", "value": 90}, 50),
        ({"country": "GERMANY", "value": 8.333333333333334, "unit": "km/h"}, 30),
        ({"country": "USA", "type": "R2-1", "value": 11.176, "unit": "km/h"}, 25 * MPH),
        ({"country": "US", "type": "R2-1", "value": 45, "dynamic": "yes"}, 45 * MPH),
    ],
)
def test_a_speed_sign_sets_the_limit_after_it_in_its_direction(values, expected):
    text = document(road("a", more=signals(sign(40, **values))))
    assert limits(text, (35, -2), (45, -2), (99, -2), (20, 2)) == [50, expected, expected, 50]
    assert not parse_map(text, "test").signals


def test_a_sign_outranks_the_roads_limit_until_the_next_sign_or_record():
    stated = '<type s="0"><speed max="25"/></type><type s="80"><speed max="20"/></type>'
    posted = signals(
        sign(10, value=30), sign(30, value=100), sign(50, type=278), sign(70, value=60)
    )
    places = [(x, -2) for x in (5, 20, 40, 60, 75, 90)]
    assert limits(document(road("a", more=stated + posted)), *places) == [90, 30, 100, 90, 60, 72]


def test_a_limit_holds_straight_across_a_junction_but_not_round_a_corner():
    text = crossroads(more={"W": signals(sign(10, value=30))})
    assert limits(text, (-20, -2), (40, -2), (2, 40), (40, 2)) == [30, 30, 50, 50]


def test_a_lane_that_opens_later_has_the_limit_too():
    lanes = section(lane(-1, after=-1)) + section(lane(-1), lane(-2), s=50)
    text = document(road("a", lanes, more=signals(sign(10, value=80))))
    assert limits(text, (70, -2), (70, -6)) == [80, 80]


def test_a_sign_that_cannot_be_read_is_named():
    blank = parse_map(document(road("a", more=signals(sign(5, value=-1, subtype=-1)))), "test")
    assert "1 speed signs show no speed" in blank.notes[0]
    with pytest.raises(InputError, match=r'<road id="a"> <signal id="5\+"> has unit="knots"'):
        parse_map(document(road("a", more=signals(sign(5, value=9, unit="knots")))), "test")


@pytest.mark.parametrize(
    "values", [{"type": "DE:206"}, {"country": "SE", "type": "B", "subtype": 2}]
)
def test_other_codes_for_a_stop_sign(values):
    (found,) = parse_map(document(road("a", more=signals(sign(40, **values)))), "test").signals
    assert not found.is_light


def test_one_controller_for_a_whole_junction_does_not_give_everyone_green():
    controls = "".join(f'<control signalId="{side}"/>' for side in "WSEN")
    more = {side: signals(signal(side, 48)) for side in "WSEN"}
    text = crossroads(more=more, after=f'<controller id="J">{controls}</controller>')
    assert sorted(light.green_from for light in parse_map(text, "test").signals) == [0, 15, 30, 45]


@pytest.mark.parametrize(("apart", "groups"), [(5, 1), (40, 2)])
def test_lights_with_no_room_between_them_share_a_clock(apart, groups):
    def onward(name, more=""):
        lanes, links = section(lane(-1, before=-1)), link("predecessor", "a", "end")
        return road(name, lanes, start=100 + 0j, links=links, more=more)

    first = road("a", section(lane(-1)), more=signals(signal("a", 98)))
    text = document(first, onward("b", signals(signal("b", apart - 2))), onward("fork"))
    assert len({light.group for light in parse_map(text, "test").signals}) == groups


def test_links_to_what_the_file_lacks_are_dead_ends():
    links = link("predecessor", 7) + link("successor", "gone", "start")
    junction = '<junction id="8"><connection incomingRoad="a" connectingRoad="gone"/></junction>'
    road_map = parse_map(document(road("a", length=200, links=links), junction), "test")
    assert road_map.lanes.length == pytest.approx([200, 200])
    assert road_map.lanes.successors == ((), ()) and "3 links" in road_map.notes[0]


def loop(radius, gap=0.0):
    """Two lanes of 200 m, and at each end a half circle from one to the other."""
    reference, parts = radius - 2, []
    for name, other, x, side, heading in (("a", "b", 0, -1, 0), ("b", "a", 200, 1, math.pi)):
        y = side * reference * 1j
        parts.append(road(name, section(lane(-1)), 200, x + y, heading))
        parts.append(
            road(
                f"after {name}",
                section(lane(-1, before=-1, after=-1)),
                math.pi * reference,
                200 - x + y - side * gap,
                heading,
                f'<arc curvature="{1 / reference}"/>',
                links=link("predecessor", name, "end") + link("successor", other, "start"),
                junction=f"at {name}",
            )
        )
    return parse_map(document(*parts), "loop")


@pytest.mark.parametrize(("radius", "car", "turns"), [(2.2, 4.4, 0), (5, 4.4, 1), (5, 8, 0)])
def test_routes_and_traffic_keep_out_of_turns_that_the_car_cannot_steer(radius, car, turns):
    road_map = loop(radius)
    planner, rng = Planner(road_map, car), np.random.default_rng(0)
    for _ in range(4):
        length = planner.random_route(rng, 600).length
        assert length == 600 if turns else 150 < length <= 200
    links = sum(map(len, without_tight_ways(road_map, car).lanes.successors))
    assert links == 2 + 2 * turns


def test_keypoints_that_need_such_a_turn_are_refused():
    there_and_back = np.array([(100, -2.2, 0), (190, -2.2, 0), (50, 2.2, 0)])
    assert Planner(loop(2.2), 1.0).plan(there_and_back, "It").length > 250
    with pytest.raises(InputError, match="too tight for the car"):
        Planner(loop(7), 12).plan(there_and_back * (1, 7 / 2.2, 1), "It")


def test_a_jog_where_a_width_jumps_is_no_bend():
    wider = cubic("width", 50, 6)
    planner = Planner(parse_map(document(road("a", section(lane(-1, wider)))), "jog"))
    assert planner.plan(np.array([(5, -2, 0), (95, -3, 0)]), "It").length > 85


def test_a_way_that_meets_its_lanes_only_roughly_is_still_linked():
    assert all(loop(6, gap=2).lanes.successors) and not any(loop(6, gap=3).lanes.successors)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.floats(0.5, 12), st.floats(10, 160))
def test_a_bend_is_too_tight_if_the_cars_own_arc_would_miss_it_by_much(radius, degrees):
    turn = math.radians(degrees)
    s = np.arange(-15, 15 + radius * turn, 0.1)
    heading = np.clip(s / radius, 0, turn)
    line = 0.1 * np.c_[np.cos(heading), np.sin(heading)].cumsum(axis=0)
    missed = (4.4 - radius) * (1 / math.cos(turn / 2) - 1)  # between arcs with the same tangents
    if not 1.2 < missed < 1.8:
        assert too_tight(line, heading, 4.4).any() == (missed > 1.5)


def test_a_route_ends_before_a_hairpin_within_a_lane():
    shapes = [(0, 0, 0, 0, 100, "<line/>"), (100, 100, 0, 0, math.pi / 2, '<arc curvature="2"/>')]
    shapes.append((100 + math.pi / 2, 100, 1, math.pi, 100, "<line/>"))
    geometry = "".join(
        '<geometry s="{}" x="{}" y="{}" hdg="{}" length="{}">{}</geometry>'.format(*shape)
        for shape in shapes
    )
    text = road("a", section(lane(-1)), 200 + math.pi / 2)
    text = re.sub("<geometry.*</geometry>", geometry, text)
    planner, rng = Planner(parse_map(document(text), "hairpin")), np.random.default_rng(0)
    for _ in range(4):
        route = planner.random_route(rng, 180)
        assert 75 < route.length <= 101 and np.ptp(np.unwrap(route.heading)) < 0.5

"""Lights and stop signs: read from a map, or made up for one that has none."""

import functools

import numpy as np
import pytest

from opendrive_text import (
    arm,
    crossroads,
    document,
    lane,
    link,
    road,
    section,
    signal,
    signals,
    ways,
)
from realward_hardware.roads import opendrive
from realward_hardware.roads.road_map import GREEN, NONE, RED, STOP, YELLOW, Signal
from realward_hardware.roads.signals import shown, with_signals

parse_map = functools.partial(opendrive.parse_map, synthesise_lights=True)


def stop_lines(text):
    """Each signal's stop points, to the metre."""
    road_map = parse_map(text, "test")
    xy = np.rint(road_map.points.position[:, :2]).astype(int)
    return {
        each.name: set(map(tuple, xy[road_map.points.signal == index].tolist()))
        for index, each in enumerate(road_map.signals)
    }


def test_no_lights_are_made_up_unless_a_simulator_asks():
    road_map = opendrive.parse_map(crossroads(), "test")
    assert not road_map.signals and (road_map.points.signal == NONE).all()


def test_a_bare_crossroads_gets_lights_with_one_approach_green_at_a_time():
    road_map = parse_map(crossroads(), "test")
    assert road_map.synthesised_signals
    assert list(stop_lines(crossroads()).values()) == [
        {point} for point in [(-11, -2), (2, -11), (11, 2), (-2, 11)]
    ]
    states = np.array([shown(road_map, second + 0.5) for second in range(120)])
    one_light = np.array(2 * ([GREEN] * 10 + [YELLOW] * 3 + [RED] * 47))
    assert np.array_equal(states.T, [np.roll(one_light, 15 * turn) for turn in range(4)])


def test_yellow_is_long_enough_to_stop_from_a_high_limit():
    fast = {"W": '<type s="0"><speed max="28"/></type>'}
    west, south, *_ = parse_map(crossroads(more=fast), "test").signals
    assert (west.red_from - west.yellow_from, south.green_from, south.cycle) == (5, 17, 62)


@pytest.mark.parametrize(
    "turns",
    [["WE", "EW", "WS", "SE"], ["WE", "SN"], ["WE", "WN", "WS"]],
    ids=["right-in-right-out", "two-approaches", "fork"],
)
def test_merges_and_forks_get_no_lights(turns):
    assert stop_lines(crossroads(turns)) == {}


def test_a_way_over_a_bridge_crosses_nothing():
    bridge = '<elevationProfile><elevation s="0" a="6"/></elevationProfile>'
    assert len(stop_lines(crossroads(["WE", "EW", "SN"]))) == 3
    assert (
        stop_lines(crossroads(["WE", "EW", "SN"], dict.fromkeys(["S", "JSN", "N"], bridge))) == {}
    )


@pytest.mark.parametrize(("between", "groups", "lights"), [(4, 1, 6), (30, 2, 8)])
def test_crossings_with_no_room_between_share_their_lights(between, groups, lights):
    east, turns = 20 + between + 0j, ["WE", "EW", "SN", "NS"]
    links = link("predecessor", "J") + link("successor", "K")
    text = document(
        *(arm(side, "J") for side in "WSN"),
        *(arm(side, "K", east, side + "2") for side in "SNE"),
        road("M", None, between, 10 + 0j, links=links),
        ways("J", turns, rename={"E": ("M", "start")}),
        ways("K", turns, east, {"W": ("M", "end"), **{s: (s + "2", "end") for s in "SNE"}}),
    )
    found = parse_map(text, "test").signals
    assert (len({each.group for each in found}), len(found)) == (groups, lights)
    assert any("road M" in each.name for each in found) == (groups == 2)


def test_orientation_validity_and_type_choose_the_lanes():
    records = signals(
        signal("east", 30),
        signal("second head", 32),
        signal("outer", 60, lanes=(-2, -2)),
        signal("pole", 80, lanes=(0, 0)),
        signal("walkers", 80, kind="1000002"),
        signal("speed", 80, kind="274"),
        signal("sign", 20, "-", kind="206"),
    )
    text = document(road("a", section(*map(lane, (1, -1, -2))), more=records))
    assert stop_lines(text) == {
        "east": {(30, -2), (30, -6)},
        "outer": {(60, -6)},
        "sign": {(20, 2)},
    }
    road_map = parse_map(text, "test")
    assert not road_map.synthesised_signals
    assert shown(road_map, 20).tolist() == [RED, RED, STOP]
    assert shown(road_map, 31).tolist() == [GREEN, GREEN, STOP]


def test_lights_in_or_across_a_junction_stop_traffic_before_it():
    more = {
        "JWN": signals(signal("inside", 8)),
        "N": signals(signal("across", 47, "-"), signal("referred", 10, lanes=(0, 0))),
        "JEW": signals(signal("referred", 0, "-", kind=None)),
    }
    text = crossroads(more=more)
    assert stop_lines(text) == {"inside": {(-11, -2)}, "across": {(2, -11)}, "referred": {(11, 2)}}
    assert sorted(each.green_from for each in parse_map(text, "test").signals) == [0, 15, 30]


def test_controllers_are_phases_in_their_junctions_sequence():
    controllers = "".join(
        f'<controller id="{pair}"><control signalId="{pair[0]}"/><control signalId="{pair[1]}"/>'
        "</controller>"
        for pair in ("WE", "SN")
    )
    order = '<controller id="WE" sequence="2"/><controller id="SN" sequence="1"/>'
    more = {side: signals(signal(side, 48)) for side in "WSEN"}
    lights = parse_map(crossroads(more=more, inside=order, after=controllers), "test").signals
    assert {each.name: each.green_from for each in lights} == {"S": 0, "N": 0, "W": 15, "E": 15}
    assert {(each.group, each.cycle) for each in lights} == {(0, 30)}


def test_other_signals_replace_a_maps_own():
    road_map = parse_map(crossroads(), "test")
    changed = with_signals(road_map, [Signal("a", False), Signal("b", False)], [[3, 4], []])
    assert np.flatnonzero(changed.points.signal != NONE).tolist() == [3, 4]
    assert shown(changed, 0).tolist() == [STOP, STOP] and not changed.synthesised_signals
    assert (road_map.points.signal != NONE).sum() == 4

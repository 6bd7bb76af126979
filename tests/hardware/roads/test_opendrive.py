"""Lanes from small maps whose answers are worked by hand, and files that must be refused."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opendrive_text import crossroads, cubic, document, lane, link, road, section, signal, signals
from realward_hardware.errors import InputError
from realward_hardware.roads import opendrive
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.opendrive import parse_map, read_map
from realward_hardware.roads.road_map import NONE
from realward_hardware.roads.xml_file import read_xml

THIN = section(lane(-1, width=0.02))  # follows the reference line to 1 cm


def parse(*parts):
    return parse_map(document(*parts), "test")


def span(road_map, *name):
    index = road_map.lanes.names.index(name)
    return slice(*road_map.lanes.first[index : index + 2])


def following(road_map, *name):
    lanes = road_map.lanes
    return {lanes.names[each] for each in lanes.successors[lanes.names.index(name)]}


def assert_sound(road_map):
    """What RoadMap promises of any map."""
    points, lanes = road_map.points, road_map.lanes
    assert all(np.isfinite(values).all() for values in vars(points).values())
    assert (np.diff(lanes.first) >= 2).all() and lanes.first[-1] == len(points.lane)
    assert (points.speed_limit > 0).all() and (points.width >= 0).all()
    for index, successors in enumerate(lanes.successors):
        xy = points.position[lanes.first[index] : lanes.first[index + 1], :2]
        spacing = lanes.length[index] / (len(xy) - 1)
        assert np.hypot(*np.diff(xy, axis=0).T).max() - 1e-6 <= spacing <= 1 + 1e-6
        for to in successors:
            gap = math.dist(xy[-1], points.position[lanes.first[to], :2])
            assert gap < (1.1 if lanes.junction[to] == lanes.junction[index] else 2.6)
    for side, may in (points.left, points.may_change_left), (points.right, points.may_change_right):
        assert ((side >= NONE) & (side < len(side))).all() and (side[may] != NONE).all()
        assert (lanes.junction[points.lane[may]] == NONE).all()
    assert set(points.signal.tolist()) - {NONE} == set(range(len(road_map.signals)))


@pytest.mark.parametrize(("rule", "eastward"), [("RHT", -1), ("LHT", 1)])
def test_traffic_keeps_to_the_side_that_the_rule_names(rule, eastward):
    road_map = parse(road("a", section(*map(lane, (2, 1, -1, -2))), rule=rule))
    points, inner = road_map.points, span(road_map, "a", eastward)
    assert points.position[inner] == pytest.approx(
        np.array([(x, 2 * eastward, 0) for x in range(101)]), abs=1e-4
    )
    assert points.heading[inner] == pytest.approx(0)
    assert np.abs(points.heading[span(road_map, "a", -eastward)]) == pytest.approx(math.pi)
    at = inner.start + 30
    assert points.position[points.left[at], :2] == pytest.approx((30, 2 * eastward + 4), abs=1e-4)
    assert points.position[points.right[at], :2] == pytest.approx((30, 2 * eastward - 4), abs=1e-4)
    assert (points.left_edge[at], points.right_edge[at]) == (8 - 2 * eastward, 8 + 2 * eastward)
    assert (points.may_change_left[at], points.may_change_right[at]) == (eastward > 0, eastward < 0)


PARABOLA = 10 * math.sqrt(2) + 10 * math.asinh(1)  # the length of y = x^2 / 40 up to x = 20
PARAMETRIC = '<paramPoly3 aU="0" bU="{}" cU="0" dU="0" aV="0" bV="0" cV="{}" dV="0" pRange="{}"/>'


@pytest.mark.parametrize(
    ("shape", "length", "end", "turn"),
    [
        ('<arc curvature="-0.1"/>', 5 * math.pi, 10 - 10j, -math.pi / 2),
        # Fresnel's integrals C(1) and S(1).
        (f'<spiral curvStart="0" curvEnd="{math.pi / 100}"/>', 100, 77.989 + 43.826j, math.pi / 2),
        ('<poly3 a="0" b="0" c="0.025" d="0"/>', PARABOLA, 20 + 10j, math.pi / 4),
        (PARAMETRIC.format(20, 10, "normalized"), PARABOLA + 0.2, 20 + 10j, math.pi / 4),
        (PARAMETRIC.format(20 / 23, 10 / 23**2, "arcLength"), 23, 20 + 10j, math.pi / 4),
    ],
)
def test_each_geometry_ends_where_it_should_even_in_utm(shape, length, end, turn):
    origin = 691_000.125 + 5_334_000.375j
    points = parse(road("a", THIN, length, origin, math.pi / 4, shape)).points
    expected = origin + end * (1 + 1j) / math.sqrt(2)
    assert abs(complex(*points.position[-1, :2]) - expected) < 0.012
    assert points.heading[-1] == pytest.approx(math.pi / 4 + turn, abs=1e-3)


def test_offset_border_and_elevation_shape_a_lane():
    widening = lane(-2, cubic("width", 50, 4, 0.04))
    lanes = cubic("laneOffset", 0, 1, 0.1) + section(lane(-1, kind="median", width=2), widening)
    hill = f"<elevationProfile>{cubic('elevation', 0, 3, 0, 0.001)}</elevationProfile>"
    points = parse(road("a", lanes, more=hill)).points
    assert points.position[[0, -1]] == pytest.approx(np.array([(0, -3, 3), (100, 6, 13)]), abs=1e-4)
    assert points.heading[[0, -1]] == pytest.approx(np.arctan([0.1, 0.08]))
    assert points.width[[0, -1]] == pytest.approx([4, 6])
    bordered = section(lane(-1), lane(-2, cubic("border", 0, -7), width=None))
    road_map = parse(road("a", bordered))
    assert road_map.points.position[span(road_map, "a", -2), 1] == pytest.approx(-5.5)


def test_markings_allow_a_change_one_way_and_a_median_parts_neighbours():
    mark = '<roadMark sOffset="{}" laneChange="{}"/>'
    marks = mark.format(0, "none") + mark.format(50.5, "increase")
    lanes = section(lane(2), lane(1, kind="median"), lane(-1, marks), lane(-2, kind="onRamp"))
    road_map = parse(road("a", lanes))
    points, inner, outer = road_map.points, span(road_map, "a", -1), span(road_map, "a", -2)
    assert not points.may_change_right[inner].any()
    assert points.may_change_left[outer].tolist() == [False] * 51 + [True] * 50
    assert (points.left[inner] == NONE).all() and (points.left_edge[inner] == 2).all()


def test_a_lane_that_tapers_away_can_be_left_but_not_entered_or_followed():
    taper = lane(-2, cubic("width", 0, 4, -0.08), width=None, after=-1)
    road_map = parse(road("a", section(lane(-1, after=-1), taper) + section(lane(-1), s=50)))
    points, through = road_map.points, span(road_map, "a", -1)
    assert following(road_map, "a", -2) == set()
    assert points.may_change_left[span(road_map, "a", -2)].all()
    assert points.may_change_right[through][:27].all()
    assert not points.may_change_right[through][29:].any()  # under 1.8 m from 27.5 m on


def test_speed_limits_have_units_and_junctions_inherit_them():
    def kind(s, speed):
        return f'<type s="{s}" type="town"><speed {speed}/></type>'

    kinds = kind(20, 'max="25" unit="mph"') + kind(40, 'max="no limit"') + kind(60, 'max="7"')
    own = lane(-1, '<speed sOffset="80" max="36" unit="km/h"/>')
    limits = parse(road("a", section(own), more=kinds)).points.speed_limit
    assert limits[10::20] == pytest.approx([50 / 3.6, 11.176, 130 / 3.6, 7, 10])
    road_map = parse_map(crossroads(more={"W": kind(0, 'max="5"')}), "test")
    assert (road_map.points.speed_limit[span(road_map, "JWN", -1)] == 5).all()
    assert (road_map.points.speed_limit[span(road_map, "JNW", -1)] == 50 / 3.6).all()


def test_sections_and_roads_in_a_row_are_one_lane_unless_their_ends_are_apart():
    def chain(gap):
        lanes = "".join(section(lane(-1, after=-1), s=s) for s in (0, 30, 30.001))
        lanes += section(lane(-1, after=1), s=60)
        first = road("a", lanes, links=link("successor", "b", "end"))
        return parse(first, road("b", section(lane(1)), 50, 150 + gap * 1j, math.pi)).lanes

    assert chain(0).length == pytest.approx([150])
    assert chain(3).length == pytest.approx([100, 50]) and chain(3).successors == ((), ())


def test_a_ring_leads_into_itself():
    lanes, links = section(lane(-1, after=-1)), link("successor", "a", "start")
    ring = parse(road("a", lanes, 40 * math.pi, shape='<arc curvature="0.05"/>', links=links)).lanes
    assert ring.successors == ((0,),) and ring.length == pytest.approx([44 * math.pi], abs=0.01)


def test_a_junction_links_every_turn():
    road_map = parse_map(crossroads(), "test")
    assert_sound(road_map)
    assert following(road_map, "W", -1) == {("JWN", -1), ("JWE", -1), ("JWS", -1)}
    assert following(road_map, "JWN", -1) == {("N", 1)}
    assert np.bincount(road_map.lanes.junction + 1).tolist() == [8, 12]


def test_ways_that_fork_inside_a_junction_each_run_its_whole_length():
    opening = lane(-2, cubic("width", 0, 0, 0.4), width=None, before=-1)
    lanes = section(lane(-1, width=1, before=-1, after=-1))
    lanes += section(lane(-1, width=1), opening, s=10)
    inner = road("w", lanes, 20, 100 + 0j, junction="J", links=link("predecessor", "a", "end"))
    road_map = parse(road("a", section(lane(-1, width=1))), inner, '<junction id="J"/>')
    assert road_map.lanes.successors == ((1, 2), (), ())
    ends = road_map.points.position[road_map.lanes.first[2:] - 1, :2]
    assert ends == pytest.approx(np.array([(120, -3), (120, -0.5)]), abs=1e-4)
    assert road_map.points.position[road_map.lanes.first[1:3], 0] == pytest.approx(100)


def test_a_direct_junction_links_roads_with_no_way_between():
    connections = "".join(
        f'<connection incomingRoad="a" linkedRoad="{name}" contactPoint="start">'
        '<laneLink from="-1" to="-1"/></connection>'
        for name in "bc"
    )
    road_map = parse(
        road("a", links=link("successor", "J")),
        road("b", start=100 + 0j),
        road("c", start=100 + 0j, shape='<arc curvature="-0.01"/>'),
        f'<junction id="J" type="direct">{connections}</junction>',
    )
    assert following(road_map, "a", -1) == {("b", -1), ("c", -1)}


TEXT = crossroads(more={"W": signals(signal("Straße", 45))})
PREFIXED = re.sub(r"<(/?)(?=\w)", r"<\1x:", TEXT).replace("DRIVE>", 'DRIVE xmlns:x="urn:x">', 1)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        TEXT.replace("UTF-8", "UTF-16").encode("utf-16"),
        TEXT.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        ("\n\n<!-- licence -->\n" + TEXT.replace("<lanes>", "<!-- <road> --><lanes>")).encode(),
        TEXT.replace("<OpenDRIVE>", '<OpenDRIVE xmlns="urn:x">').encode(),
        PREFIXED.encode(),
        TEXT.replace("UTF-8", "IBM850").encode("cp850"),
        TEXT.replace("UTF-8", "GB18030").encode("gb18030"),
    ],
    ids=[
        *("bom", "crlf", "utf16", "utf16-declared", "latin1", "comments", "namespace", "prefixes"),
        *("dos", "chinese"),
    ],
)
def test_files_as_people_save_them_read_the_same(content, tmp_path):
    (tmp_path / "Town.xodr").write_bytes(content)
    road_map, plain = read_map(tmp_path / "Town.xodr"), parse_map(TEXT, "plain")
    assert (road_map.name, road_map.signals[0].name) == ("Town", "Straße")
    assert np.array_equal(road_map.points.position, plain.points.position)


JUMP = '<geometry s="50" x="9000" y="0" hdg="0" length="50"><line/></geometry></planView>'
LONG = [road(name, length=1e5) for name in range(26)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\x1f\x8b\0\0", "is not XML"),
        ("<routes/>", "starts with <routes>"),
        (TEXT[: TEXT.index("hdg")], "cut short.*line 5"),
        (TEXT.replace("</lanes>", "</lane>", 1), "mismatched tag: line 9"),
        ('<!DOCTYPE a [\n<!ENTITY b "c">]><a>&b;</a>', "<!ENTITY b> is not allowed"),
        (TEXT.replace("UTF-8", "ASCII"), "not in the encoding that it declares"),
        (TEXT.replace('hdg="0.0"', 'hdg="nan"', 1), '<road id="W"> <geometry> has hdg="nan"'),
        (TEXT.replace('a="4"', 'a="3,5"', 1), '<road id="W"> <lane id="1"> <width> has a="3,5"'),
        (TEXT.replace(' length="50"', "", 1), '<road id="W"> has no length'),
        (TEXT.replace('length="50"', 'length="1e12"', 1), 'length="1e12".*to 100,000'),
        (TEXT.replace('a="4"', 'a="4000"', 1), '<lane id="1"> is 4000 m wide'),
        (TEXT.replace("<line/>", "<bezier/>", 1), '<road id="W"> <geometry s="0"> needs one of'),
        (TEXT.replace('id="S"', 'id="W"', 1), "an id that no other <road> has"),
        (TEXT.replace("driving", "sidewalk"), 'no <road> has a <lane type="driving">'),
        (document(road("a", more=signals(signal(7, 1, kind=None)))), '<signalReference id="7">'),
        (document(road("a").replace("</planView>", JUMP)), '<road id="a"> .* jumps by 8950 m'),
        (document(*LONG), "over 5,000 km"),
    ],
    ids=lambda value: value[:30] if len(value) < 70 else "map",
)
def test_a_bad_file_is_named_with_its_element(text, message, tmp_path):
    (tmp_path / "bad.xodr").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"bad.xodr.*{message}"):
        read_map(tmp_path / "bad.xodr")


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the routes .*none\.xml"):
        read_xml(tmp_path / "none.xml", "the routes", 100)
    with pytest.raises(InputError, match="is not a file"):
        read_map(tmp_path)
    with (tmp_path / "huge.xodr").open("wb") as sparse:
        sparse.truncate(opendrive.MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"limit for the map is 300\.0 MB"):
        read_map(tmp_path / "huge.xodr")


SMALL = crossroads(
    ["WE", "SN", "EN"], {"W": signals(signal(1, 45)), "JSN": signals(signal(2, 1, lanes=(-1, -1)))}
).replace("<line/>", PARAMETRIC.format(50, 0, "normalized"), 1)
VALUES = list(re.finditer(r'(?<==")[^"]*', SMALL))
DAMAGE = ["", "0", "-1", "1", "0.001", "-7.5", "60", "1e9", "1e300", "inf", "x", "W", "J", "end"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.integers(0, len(VALUES) - 1), st.sampled_from(DAMAGE), max_size=3))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_damaged_map_is_refused_or_sound(damage):
    text = SMALL
    for index in sorted(damage, reverse=True):
        text = text[: VALUES[index].start()] + damage[index] + text[VALUES[index].end() :]
    try:
        road_map = parse_map(text, "damaged")
    except InputError as error:
        assert damage and str(error).startswith("damaged") and "<" in str(error)
    else:
        assert_sound(road_map)


def test_the_point_finder_agrees_with_looking_at_every_point():
    road_map = parse_map(crossroads(), "test")
    finder, rng = PointFinder(road_map), np.random.default_rng(0)
    for centre, radius in zip(rng.normal(0, 40, (200, 2)), rng.exponential(20, 200), strict=True):
        distance = np.hypot(*(road_map.points.position[:, :2] - centre).T)
        found = finder.within(centre, radius)
        assert np.array_equal(distance[found], np.sort(distance[distance <= radius]))
    assert len(finder.within((1e12, 0), math.inf)) == len(distance)
    assert len(finder.within((math.nan, 0), 5)) == 0

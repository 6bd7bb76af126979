"""Routes, against ones worked out by hand and against the leaderboard's keypoints."""

import numpy as np
import pytest

from helpers import shared
from realward_hardware.errors import InputError
from realward_hardware.roads.opendrive import parse_map, read_map
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.road_map import NONE, Signal
from realward_hardware.roads.signals import with_signals
from realward_sim.driving.route_file import read_routes
from realward_sim.driving.towns import generate_town


def road(length=300, lanes=3, speed=50, mark="broken", shape="<line/>", z=0, name=1):
    """From the origin along x. Lanes are 4 m wide, at y = -2, -6, ... and one back at y = 2."""
    change = "both" if mark == "broken" else "none"

    def lane(number):
        return (
            f'<lane id="{number}" type="driving"><width sOffset="0" a="4" b="0" c="0" d="0"/>'
            f'<roadMark sOffset="0" type="{mark}" laneChange="{change}"/></lane>'
        )

    return f"""<road id="{name}" length="{length}" junction="-1">
    <type s="0" type="town"><speed max="{speed}" unit="km/h"/></type><planView>
    <geometry s="0" x="0" y="0" hdg="0" length="{length}">{shape}</geometry></planView>
    <elevationProfile><elevation s="0" a="{z}" b="0" c="0" d="0"/></elevationProfile>
    <lanes><laneSection s="0"><left>{lane(1)}</left><center><lane id="0" type="none"/></center>
    <right>{"".join(lane(-1 - i) for i in range(lanes))}</right></laneSection></lanes></road>"""


def map_of(*roads):
    return parse_map(f"<OpenDRIVE><header/>{''.join(roads)}</OpenDRIVE>", "test")


def plan(road_map, *keypoints):
    return Planner(road_map).plan(np.array([(*k, 0.0)[:3] for k in keypoints]), "route 9")


def curvature(route):
    return np.abs(np.diff(np.unwrap(route.heading)))


def assert_drivable(route, road_map):
    step = np.diff(route.position[:, 0] + 1j * route.position[:, 1])
    np.testing.assert_allclose(np.abs(step), 1, atol=1e-3)
    assert np.abs(np.angle(step * np.exp(-1j * route.heading[:-1]))).max() < 0.13
    assert curvature(route).max() < 0.25
    points = road_map.points
    gap = np.hypot(*(route.position - points.position[route.point])[:, :2].T)
    assert (gap < points.width[route.point] / 2 + 0.5).all()
    assert np.cos(route.heading - points.heading[route.point]).min() > 0.75
    # The stop lines are those of the points that it passes.
    passed = np.flatnonzero(points.signal[route.point[1:-1]] != NONE) + 1
    assert all(np.abs(route.stop_distance - at).min() < 1 for at in passed)
    assert (np.diff(route.stop_distance) >= 0).all()
    assert (np.diff(route.stop_distance)[np.diff(route.stop_signal) == 0] > 10).all()


def test_it_keeps_its_lane_past_keypoints_in_the_oncoming_one():
    route = plan(map_of(road()), (10, -2), (50, 2), (70, 7), (110, -2))
    expected = np.column_stack([np.arange(10, 111), np.full(101, -2), np.zeros(101)])
    np.testing.assert_allclose(route.position, expected, atol=1e-6)
    np.testing.assert_allclose(route.heading, 0, atol=1e-6)


def test_the_order_of_keypoints_picks_the_direction():
    route = plan(map_of(road()), *[(x, -0.5) for x in range(200, 99, -1)])
    np.testing.assert_allclose(route.position[[0, -1], :2], [[200, 2], [100, 2]], atol=1e-6)


def test_a_bend_is_not_cut():
    road_map = map_of(road(30, lanes=1, shape='<arc curvature="0.125"/>'))
    route = plan(road_map, (0, -2), (0, 18))  # half a circle of 10 m round (0, 8)
    assert route.length == 31
    np.testing.assert_allclose(np.hypot(*(route.position[:, :2] - (0, 8)).T), 10, atol=0.05)


@pytest.mark.parametrize(("speed", "length"), [(30, 25), (90, 75)])
def test_a_lane_change_takes_three_seconds(speed, length):
    route = plan(map_of(road(speed=speed)), (10, -2), (290, -6))
    y = route.position[:, 1]
    assert y[[0, -1]] == pytest.approx([-2, -6], abs=1e-3)
    assert np.sum((y < -2.005) & (y > -5.995)) == pytest.approx(length, abs=4)
    assert curvature(route).max() == pytest.approx(2 * np.pi**2 / length**2, rel=0.15)


def test_several_changes_fit_into_little_room():
    road_map = map_of(road(40, lanes=4))
    route = plan(road_map, (0, -2), (40, -14))
    assert route.position[[0, -1], 1] == pytest.approx([-2, -14], abs=0.05)
    assert abs(route.heading[0]) < 0.02
    assert_drivable(route, road_map)


def test_a_solid_line_is_not_crossed():
    route = plan(map_of(road(mark="solid")), (10, -2), (50, -2), (290, -6))
    np.testing.assert_allclose(route.position[:, 1], -2)


def test_a_stop_line_is_listed_once_and_no_change_runs_through_it():
    road_map = map_of(road())
    x, y, _ = road_map.points.position.T
    line = np.flatnonzero((np.abs(x - 100) < 0.4) & (y < 0))
    road_map = with_signals(road_map, [Signal("stop", is_light=False)], [line])
    route = plan(road_map, (50, -2), (95, -2), (105, -6), (200, -6))
    assert route.stop_signal.tolist() == [0]
    at = round(route.stop_distance[0])
    assert route.position[at, 0] == pytest.approx(100, abs=0.51)
    assert np.abs(route.heading[at - 2 : at + 3]).max() < 1e-3


def test_height_picks_the_level_but_is_only_a_hint():
    both = map_of(road(), road(z=8, name=2))
    for z in (0, 8):
        assert plan(both, (10, -2, z), (90, -2, z)).position[:, 2] == pytest.approx(z)
    assert plan(map_of(road(z=8)), (10, -2, 0), (90, -2, np.nan)).length == 80


@pytest.mark.parametrize(
    ("keypoints", "message"),
    [
        ([(10, -2), (50, 40)], r"keypoint 2 \(x=50, y=40.* from any driving lane"),
        ([(10, -20), (200, -20), (100, -20)], r"no path from keypoint 2 .* to keypoint 3"),
        ([(10, -2), (np.nan, 0)], "keypoint 2 needs a finite"),
        ([(10, -2), (10, -2)], "under 1 m"),
        ([(10, -2)], "needs 2 to"),
    ],
)
def test_errors_name_the_route_and_the_keypoint(keypoints, message):
    with pytest.raises(InputError, match=f"route 9.*{message}"):
        plan(map_of(road()), *keypoints)


def test_random_routes_end_where_the_map_does():
    route = Planner(map_of(road(100))).random_route(np.random.default_rng(0), 600)
    assert 79 <= route.length <= 101
    with pytest.raises(InputError, match="no 20 m"):
        Planner(map_of(road(19))).random_route(np.random.default_rng(0), 600)


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_random_routes_are_drivable_and_can_be_planned_again(seed):
    road_map = parse_map(generate_town(seed), "town")
    planner, rng = Planner(road_map), np.random.default_rng(seed)
    routes = [planner.random_route(rng, 600) for _ in range(40)]
    for route in routes:
        assert route.length == 600
        assert (road_map.lanes.junction[road_map.points.lane[route.point[:5]]] == NONE).all()
        assert_drivable(route, road_map)
    offsets = [np.abs(r.position - road_map.points.position[r.point]).max() for r in routes]
    assert sum(offset > 1 for offset in offsets) > 5  # these change lane
    for route in routes[:3]:
        keypoints = route.position[::25] + rng.normal(0, 0.3, (25, 3))
        assert planner.plan(keypoints, "again").length == pytest.approx(600, abs=6)


def test_the_leaderboards_routes_in_town03():
    road_map = read_map(shared("driving/maps/carla/Town03.xodr"))
    planner, ratios = Planner(road_map), []
    for entry in read_routes(shared("driving/routes/v1/routes_training.xml"))[10:30]:
        route = planner.plan(entry.keypoints, entry.id)
        assert_drivable(route, road_map)
        gaps = np.linalg.norm(entry.keypoints[:, None, :2] - route.position[:, :2], axis=2)
        assert gaps.min(axis=1).max() < 4  # a lane change has a keypoint in each lane
        ratios.append(route.length / np.hypot(*np.diff(entry.keypoints[:, :2], axis=0).T).sum())
    # Three of them turn round at the far end of a cul-de-sac.
    assert 1 < min(ratios) < sorted(ratios)[-4] < 1.2
    assert max(ratios) < 1.4

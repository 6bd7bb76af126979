"""Events and rewards on hand-made drives. The route runs 200 m, so a metre is worth 0.5."""

import math

import numpy as np
import pytest

from car_helpers import CAR, driving
from driving_scenes import LIGHT, LIMIT, QUIET, STOP_SIGN, body, junction, put, street, trip
from realward_hardware.errors import CheckError
from realward_hardware.roads.road_map import GREEN, RED, YELLOW
from realward_sim.driving import state
from realward_sim.driving.external_ego import ExternalEgoWorld

WALKER = {"size": (0.6, 0.6), "is_pedestrian": True}


def begun(sign=None, *, own_traffic=False, scoring=True, first=None, route=None, **changes):
    route = route or trip(street(sign=sign), (10, -2), (210.5, -2))
    settings = driving(**QUIET | changes)
    ego_world = ExternalEgoWorld(route, CAR, settings, 0, own_traffic=own_traffic, scoring=scoring)
    ego_world.begin(first or body(10, -2), lights=[GREEN] * len(route.road_map.signals))
    return ego_world


def along(start, end, y=-2, speed=10.0):
    return [body(x, y, speed) for x in np.arange(start, end + 1e-6, speed / 10)[1:]]


def follow(ego_world, bodies, **told):
    """Each step's reward, up to the end of the drive."""
    told.setdefault("lights", [GREEN] * len(ego_world.drive.trip.road_map.signals))
    return [float(ego_world.advance(b, **told).reward) for b in bodies if not ego_world.finished]


def kinds(ego_world):
    return [event.kind for event in ego_world.drive.record.infractions]


def test_a_clean_drive_earns_its_completion_and_arrives_past_99_percent():
    ego_world = begun()
    rewards = follow(ego_world, along(10, 210))
    assert rewards == pytest.approx([0.5] * 199, abs=1e-3)
    assert ego_world.worlds.flags[:, 0].tolist() == [False, True, False]
    record = ego_world.drive.record
    assert (record.completion, record.outside_lanes, record.infractions) == (100, 0, [])
    assert record.game_seconds == pytest.approx(19.9)


def test_ground_is_paid_for_only_once():
    ego_world = begun()
    follow(ego_world, along(10, 30))
    assert not any(follow(ego_world, [body(x, -2, 10) for x in (29, 28, 29, 30)]))
    assert ego_world.drive.record.completion == pytest.approx(10)


@pytest.mark.parametrize(
    ("y", "speed", "factor"),
    [
        (-1.5, 10, 0.75),
        (-3.0, 10, 0.5),
        (2.0, 10, 0),  # the oncoming lane
        (-4.5, 10, 0),  # the verge
        (-2.0, LIMIT + 2.23 / 4, 0.75),
        (-2.0, LIMIT + 3, 0),
        (-1.0, LIMIT + 2.23 / 2, 0.25),
    ],
)
def test_the_factors_for_centring_and_speeding(y, speed, factor):
    rewards = follow(begun(), along(10, 30, y, speed))
    assert rewards[-1] == pytest.approx(factor * 0.05 * speed, abs=1e-3)


def test_a_junction_has_no_centring_factor():
    ego_world = begun(route=trip(junction(False), (-50, -2), (50.5, -2)), first=body(-50, -1))
    rewards = follow(ego_world, along(-50, 30, y=-1))
    assert [rewards[20], rewards[50], rewards[75]] == pytest.approx([0.5, 1, 0.5], abs=1e-3)


@pytest.mark.parametrize(
    ("other", "close"),
    [
        (body(20 + 4.9 + 8.9, -2), True),  # 0.89 s away
        (body(20 + 4.9 + 9.1, -2), False),
        (body(26, -2, 10), False),
        (body(25, 0.1), False),
        (body(25, -7, 10, math.pi / 2), True),
        (body(27, -2, z=6), False),
    ],
)
def test_a_close_call_halves_the_reward_for_the_set_time(other, close):
    ego_world = begun()
    follow(ego_world, along(10, 19))
    rewards = follow(ego_world, along(19, 20), others=[other]) + follow(ego_world, along(20, 125))
    assert rewards[:99] == pytest.approx([0.25 if close else 0.5] * 99, abs=1e-3)
    assert rewards[101:] == pytest.approx([0.5] * 5, abs=1e-3)


@pytest.mark.parametrize(
    ("speed", "yaw_rate", "broken"),
    [
        (10.1, 0.25, 0),
        (10.0, 0.35, 2),  # yaw acceleration 3.5, and jerk 35 across
        (10.4, 0.0, 2),  # jerk 40, in all and along
        (8.5, 0.0, 2),  # braking at 15 m/s² is within its bound
        (11.1, 0.0, 3),
        (10.0, 0.95, 3),
        (12.0, 1.1, 6),
    ],
)
def test_each_comfort_bound_costs_a_twelfth(speed, yaw_rate, broken):
    ego_world = begun()
    follow(ego_world, along(10, 20))
    reward = follow(ego_world, [body(21, -2, speed, yaw_rate=yaw_rate)])
    assert reward == pytest.approx([0.5 * (1 - broken / 12)], abs=1e-3)


@pytest.mark.parametrize(
    ("red_from", "red_until", "ran"),
    [(0, 200, True), (101, 200, True), (102.5, 200, False), (0, 101, False)],
)
def test_a_red_light_is_run_when_the_tail_crosses_on_red(red_from, red_until, ran):
    ego_world = begun(LIGHT)
    for car in along(10, 120):
        follow(ego_world, [car], lights=[RED if red_from <= car.x <= red_until else YELLOW])
    assert kinds(ego_world) == ["red_light"] * ran
    if ran:
        (event,) = ego_world.drive.record.infractions
        assert (*event.position, event.seconds) == pytest.approx((102, -2, 0, 9.2))


@pytest.mark.parametrize(
    ("x", "speed", "marked", "ran"),
    [
        (97, 0.05, False, False),
        (101, 0.0, False, False),
        (97, 0.2, True, True),
        (90, 0.0, True, True),
        (95, 0.0, False, True),  # near enough for the channel, but not for the leaderboard
    ],
)
def test_a_stop_sign_needs_a_halt_within_4_m(x, speed, marked, ran):
    ego_world = begun(STOP_SIGN)
    follow(ego_world, [*along(10, x), body(x, -2, speed)])
    assert ego_world.worlds.seen["signals"][0, 0].tolist() == [100 - x, 0, 0, 0, marked]
    follow(ego_world, along(x, 120))
    assert kinds(ego_world) == ["stop_infraction"] * ran


@pytest.mark.parametrize(("steps", "ran"), [(1, True), (2, False)])
def test_the_step_that_enters_a_stop_signs_zone_does_not_count(steps, ran):
    ego_world = begun(STOP_SIGN)
    follow(ego_world, [*along(10, 95), *[body(96.1, -2)] * steps, *along(97, 120)])
    assert kinds(ego_world) == ["stop_infraction"] * ran


@pytest.mark.parametrize(
    ("rules", "y", "outside"),
    [("1.0", -5.2, 0), ("1.0", -5.4, 20), ("2.0", -4.4, 0), ("2.0", -4.6, 20), ("1.0", 2, 20)],
)
def test_metres_outside_the_lanes_depend_on_the_rules(rules, y, outside):
    ego_world = begun(rules=rules)
    follow(ego_world, along(10, 30) + along(30, 50, y) + along(50, 70))
    assert ego_world.drive.record.outside_lanes == pytest.approx(outside, abs=0.01)


def test_another_lane_of_the_same_direction_is_no_infraction():
    ego_world = begun(route=trip(street(lanes=(-1, -2)), (10, -2), (210.5, -2)))
    assert not any(follow(ego_world, along(10, 50, y=-6)))
    assert ego_world.drive.record.outside_lanes == 0


def test_leaving_the_road_is_one_collision_until_the_car_is_back_in_a_lane():
    ego_world = begun(own_traffic=True)
    for start, (y, count) in enumerate([(-6.4, 0), (-6.6, 1), (-5, 1), (-7, 1), (-2, 1), (-7, 2)]):
        follow(ego_world, along(10 + 5 * start, 15 + 5 * start, y))
        assert kinds(ego_world) == ["collisions_layout"] * count


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"driver": state.OUTSIDE}, ["collisions_vehicle"]),
        ({"kind": state.PEDESTRIAN, "pace": 0.0}, ["collisions_pedestrian"]),
        ({"kind": state.PEDESTRIAN, "pace": 0.0, "z": 6.0}, []),
    ],
)
def test_a_collision_is_counted_once_at_first_touch(members, expected):
    ego_world = begun(own_traffic=True, vehicles=1)
    put(ego_world.worlds, 1, 40, -2, **members)
    follow(ego_world, along(10, 35))  # the nose is at 37.45 m, and the other's tail at 38 m
    assert not kinds(ego_world)
    follow(ego_world, along(35, 36))
    assert ego_world.car_must_stop == bool(expected)
    follow(ego_world, along(36, 50))
    assert kinds(ego_world) == expected
    assert all((e.actor, e.speed) == (1000, 10) for e in ego_world.drive.record.infractions)


def test_the_others_are_given_back_in_the_maps_frame():
    ego_world = begun(own_traffic=True, vehicles=1)
    put(ego_world.worlds, 1, 40, 2, speed=3.0, direction=(0, 1))
    (other,) = ego_world.bodies()
    expected = (40, 2, 0, math.pi / 2, -3, 0, 4, 2, 0, 0)
    np.testing.assert_allclose(list(vars(other).values()), expected, atol=1e-5)


def test_collisions_from_outside_keep_their_actors():
    ego_world = begun()
    hits = [("collisions_vehicle", 7), ("collisions_vehicle", 9), ("collisions_layout", 3)]
    follow(ego_world, along(10, 11), collisions=hits + hits[:1])
    follow(ego_world, along(11, 15), others=[body(14, -2)])
    assert [(e.kind, e.actor) for e in ego_world.drive.record.infractions] == hits


@pytest.mark.parametrize(
    ("scoring", "y", "last_x"),
    [(True, -32.5, 11), (True, -18, 71), (True, -16, None), (False, -10.5, 11), (False, -9, None)],
)
def test_straying_from_the_route_ends_the_drive(scoring, y, last_x):
    ego_world = begun(scoring=scoring)
    follow(ego_world, along(10, 100, y))
    assert kinds(ego_world) == ["route_dev"] * bool(last_x)
    assert ego_world.drive.trace[-1][0] == pytest.approx(last_x or 100, abs=1.01)


@pytest.mark.parametrize(
    ("rules", "scoring", "speed", "metres", "kind", "seconds"),
    [
        ("1.0", True, 0.0, 0, "route_timeout", 0.8 * 200 + 5),
        ("2.0", True, 0.0, 0, "vehicle_blocked", 180),
        ("2.0", True, 0.2, 25, "route_timeout", 300 + 25 / (0.1 * LIMIT)),
        ("1.0", False, 0.0, 0, "vehicle_blocked", 90),
    ],
)
def test_time_limits(rules, scoring, speed, metres, kind, seconds):
    ego_world = begun(rules=rules, scoring=scoring, rate_hz=5)
    follow(ego_world, [*along(10, 10 + metres), body(10 + metres, -2, speed)])
    for _ in range(2000):  # a finished world stands still
        ego_world.worlds.step(restart=False)
    follow(ego_world, [body(10 + metres, -2, speed)])
    assert kinds(ego_world) == [kind]
    assert ego_world.drive.record.game_seconds == pytest.approx(seconds, abs=0.21)


@pytest.mark.parametrize(
    ("sign", "told", "penalty"),
    [
        (LIGHT, {"lights": [RED]}, 1),
        (STOP_SIGN, {}, 0),
        (None, {"collisions": [("collisions_pedestrian", 1)]}, 1),
    ],
)
def test_in_training_an_infraction_ends_the_episode(sign, told, penalty):
    ego_world = begun(sign, scoring=False)
    rewards = follow(ego_world, along(10, 101)) + follow(ego_world, along(101, 120), **told)
    assert len(rewards) == 92
    cost = penalty * driving().reward.terminal_penalty
    assert rewards[-1] == pytest.approx(0.5 - cost, abs=1e-3)
    assert ego_world.worlds.flags[:, 0].tolist() == [True, False, False]


def test_a_quarter_driven_slower_than_the_traffic_is_noted():
    ego_world = begun(rules="2.0")
    for car in along(10, 210):
        follow(ego_world, [car], others=[body(car.x + 40, 2, 12.5 if car.x < 59.5 else 5.0)])
    (event,) = ego_world.drive.record.infractions
    assert (event.kind, event.speed_ratio) == ("min_speed_infractions", pytest.approx(0.8))


def test_channels_are_in_the_cars_frame():
    ego_world = begun(LIGHT, first=body(10, -2))
    follow(ego_world, along(10, 39))
    turned = math.atan2(3, 4)
    far, walker = body(30, 2, 5, math.pi), body(50, -7, 1, math.pi / 2, **WALKER)
    others = [far, body(45, -2, z=6), body(120, -2), walker]
    seen = ego_world.advance(body(40, -1, 10, turned), others, [YELLOW]).observation
    assert seen["route"][0, 5].tolist() == pytest.approx(
        [7.4, -6.8, -turned, 4, LIMIT, 0], abs=1e-3
    )
    assert seen["lanes_mask"][0].tolist() == [True, True, False] * 3
    assert seen["lanes"][0, 0, :2].tolist() == pytest.approx([1.8, 2.4], abs=1e-3)
    assert seen["actors_mask"][0].tolist() == [True] * 2 + [False] * 14
    expected = [
        [4.4, -10.8, math.pi / 2 - turned, 0.6, 0.8, 0.6, 0.6, 1],
        [-6.2, 8.4, math.pi - turned, -4, 3, 4.9, 2, 0],
    ]
    np.testing.assert_allclose(seen["actors"][0], expected + [[0] * 8] * 14, atol=1e-3)
    np.testing.assert_allclose(seen["signals"][0], [[60, 0, 1, 0, 0], [0] * 5], atol=1e-3)


def test_the_sixteen_nearest_actors_are_seen_in_order():
    xs = np.random.default_rng(0).permutation(40) + 21.0
    seen = begun().advance(body(10, -2), [body(x, 2) for x in xs]).observation
    assert seen["actors"][0, :, 0].tolist() == pytest.approx(list(range(11, 27)))


def test_what_is_not_finite_is_not_believed():
    with pytest.raises(CheckError, match="not finite"):
        begun().advance(body(10, -2), [body(math.nan, 0)])
    step = begun().advance(body(math.nan, -2))
    assert step.invalid.item()
    assert all(value.isfinite().all() for value in step.observation.values())

"""The car's driver on an injected clock: against any events, and on the MuJoCo car."""

import dataclasses
import functools
import math
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from car_helpers import MANIFEST, bend_map, expert, orders, twin
from helpers import pretrained
from realward_hardware.drivers.car.driver import CarDriver
from realward_hardware.drivers.car.fit import misfit
from realward_hardware.drivers.car.navigator import BUSY, Navigator, Plan
from realward_hardware.drivers.car.odometry import centre_of
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.perception import Obstacle
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.road_map import Signal
from realward_hardware.roads.signals import with_signals
from realward_hardware.robots.car import Body
from realward_hardware.safety.car import CarLimits, Chassis
from realward_hardware.safety.supervisor import Mode

TICK, LIMITS = 0.02, CarLimits()
ENDS = np.array([[1.0, 0, 0], [110, 80, 0]])
PARKED = Body(1, 0, 0, 0, 0, 0, 4.9, 2)


@functools.cache
def plan(light=False):
    road_map = parse_map(bend_map(), "bend")
    if light:
        road_map = with_signals(road_map, [Signal("7", True, 0, 30, 0, 10, 13)], [[40]])
    return Plan(road_map, PointFinder(road_map), Planner(road_map).plan(ENDS, "It"))


class Bench:
    def __init__(self, light=False, **options):
        self.now, self.sent = 1.0, []
        self.driver = CarDriver(
            MANIFEST, self.sent.append, LIMITS, Chassis(), clock=lambda: self.now, **options
        )
        self.driver.follow(plan(light))

    def tick(self, ego=PARKED, obstacles=(), command=None, without=""):
        self.now += TICK
        if without != "odometry":
            self.driver.see_odometry(ego, self.now)
        if without != "obstacles":
            self.driver.see_obstacles(obstacles, self.now)
        scene = self.driver.step()
        if without != "commands":
            self.driver.receive(command or orders(1.0))
        return scene

    def scene(self, **inputs):
        return next(filter(None, (self.tick(**inputs) for _ in range(10))))

    def arm(self):
        self.tick()
        assert self.driver.arm() == []


def off_centre(x, y):
    return abs(y) if x < 80 else abs(x - 110) if y > 30 else abs(math.hypot(x - 80, y - 30) - 30)


def drive(seconds, spoil=lambda bench, ego: {}, pedal=3.0):
    """The expert steers the twin, with its foot down. Gives its true states and the bench."""
    car, bench, command, states = twin(), Bench(), orders(pedal), []
    car.place(1, 0, 0)
    bench.arm()
    for _ in range(round(seconds / TICK)):
        states.append(centre_of(car.truth(), 0))
        inputs = {"ego": centre_of(car.sense(), 0), "command": command}
        if scene := bench.tick(**inputs | spoil(bench, states[-1])):
            command = orders(pedal, expert(scene)["steering_angle"][0])
        car.advance(orders(bench.sent[-1].acceleration, bench.sent[-1].steering_angle), TICK)
    return states, bench


def test_a_foot_that_stays_down_meets_the_speed_limit_and_then_the_end_of_the_route():
    states, bench = drive(23)
    assert 13 < max(math.hypot(s.vx, s.vy) for s in states) < LIMITS.max_speed + 0.3
    assert (states[-1].x, states[-1].y, states[-1].vy) == pytest.approx((110, 80, 0), abs=0.5)
    status = bench.driver.status()
    assert (status.mode, status.faults) == (Mode.PASSIVE, [])
    assert "arrived" in bench.driver.arm()[0].message


def test_advice_caps_the_speed_then_stops_the_car_and_lapses_without_a_fault():
    def advise(bench, ego):
        if bench.now < 8:  # the bench starts at 1 s
            bench.driver.advise(4.0 if bench.now < 5 else 0.0, observed_at=bench.now - 4)
        return {}

    states, bench = drive(10, advise)
    speeds = np.array([math.hypot(s.vx, s.vy) for s in states])
    assert speeds[: round(4 / TICK)].max() == pytest.approx(4, abs=0.3)
    assert speeds[round(6.5 / TICK) : round(7.9 / TICK)].max() < 0.05
    assert speeds[-1] > 4.5
    assert bench.driver.status().mode is Mode.ACTIVE


FAULTS = {
    "odometry": (lambda bench, ego: {"without": "odometry"}, LIMITS.max_odometry_age),
    "obstacles": (lambda bench, ego: {"without": "obstacles"}, LIMITS.max_obstacles_age),
    "acceleration": (lambda bench, ego: {"without": "commands"}, LIMITS.max_command_age),
    "odometry is NaN": (lambda bench, ego: {"ego": dataclasses.replace(ego, vx=math.nan)}, 0),
    "emergency": (lambda bench, ego: bench.driver.estop() or {}, 0),
    "no route": (lambda bench, ego: bench.driver.follow("there is no route") or {}, 0),
    "disarmed": (lambda bench, ego: bench.driver.disarm() or {}, 0),
}


@pytest.mark.parametrize("name", FAULTS)
def test_after_a_fault_at_the_start_of_a_bend_it_brakes_to_rest_in_its_lane(name):
    """Held wheels would take it 4 m out of the lane."""
    (fault, allowed), began = FAULTS[name], []

    def spoil(bench, ego):
        if ego.x < 76:
            return {}
        began.append((len(bench.sent), bench.now, ego))
        if bench.now - began[0][1] > allowed + 1.5 * TICK:
            assert (bench.sent[-1].stopping, bench.sent[-1].acceleration) == (True, -5)
        return fault(bench, ego)

    states, bench = drive(13, spoil)
    assert began[0][2].vx > 13
    assert math.hypot(states[-1].vx, states[-1].vy) < 0.01
    assert states[-1].x > 95
    assert max(off_centre(s.x, s.y) for s in states) < 0.75
    assert name in " ".join(f.message for f in bench.driver.status().faults)
    assert bench.sent[-1].speed == 0


def test_arming_needs_everything_and_a_dry_run_sends_nothing():
    bench = Bench(dry_run=True)
    bench.driver.follow("there is no route")
    said = " ".join(fault.message for fault in bench.driver.arm())
    assert all(word in said for word in ("dry run", "odometry", "no route", "obstacles", "policy"))
    bench.tick()
    bench.driver.close()
    assert bench.sent == []
    for change, word in [({"vx": 2}, "moving"), ({"y": 6}, "6.0 m"), ({"heading": 3}, "172")]:
        bench = Bench()
        bench.tick(dataclasses.replace(PARKED, **change))
        (refusal,) = bench.driver.arm()
        assert word in refusal.message
    with pytest.raises(InputError, match="no car"):
        CarDriver(dataclasses.replace(MANIFEST, robot_family="legged"), print, LIMITS, Chassis())


@pytest.mark.parametrize("source", ["odometry", "obstacles"])
def test_a_source_that_repeats_its_stamp_goes_stale(source):
    bench = Bench()
    bench.arm()
    for _ in range(25):
        getattr(bench.driver, f"see_{source}")(PARKED if source == "odometry" else [], 1.02)
        bench.tick(without=source)
    assert bench.driver.status().faults[0].message.startswith(source)


def test_lost_odometry_is_named_even_if_the_policy_went_stale_first():
    bench = Bench()
    bench.arm()
    bench.tick()
    for _ in range(20):
        bench.tick(without="commands") if bench.now < 1.1 else bench.driver.step()
        bench.now += TICK
    said = [fault.message.split()[0] for fault in bench.driver.status().faults]
    assert said[:2] == ["acceleration", "odometry"]


def test_odometry_that_keeps_coming_but_late_is_a_fault():
    bench = Bench()
    bench.arm()
    bench.now += TICK
    bench.driver.see_odometry(PARKED, bench.now)
    bench.driver.see_obstacles((), bench.now + 0.6)
    bench.driver.step()
    assert "0.6 s from the odometry" in bench.driver.status().faults[0].message


@pytest.mark.parametrize("paused", ["odometry", "obstacles", "commands", "driver"])
def test_a_pause_of_120_ms_in_messages_that_come_at_10_hz_is_ridden_out(paused):
    bench = Bench()
    bench.arm()
    bench.tick()
    if paused == "driver":
        bench.now += 0.21
    else:
        for _ in range(11):
            bench.tick(without=paused)
    bench.tick()
    assert bench.driver.status().mode is Mode.ACTIVE


def test_stalls_that_keep_coming_brake_it():
    bench = Bench()
    bench.arm()
    for number in range(100):
        bench.tick(without="commands" if number % 13 else "")
    assert bench.driver.status().faults[0].kind == "stalls" and bench.sent[-1].stopping


def test_the_emergency_stop_latches_and_only_odometry_at_rest_confirms_it():
    bench, rolling = Bench(), dataclasses.replace(PARKED, vx=3.0)
    bench.arm()
    bench.tick(rolling)
    bench.driver.estop()
    assert bench.sent[-1].stopping
    assert bench.driver.sent()["sent_acceleration"] == -5
    bench.driver.disarm()
    assert "still moving, at 3.00 m/s" in bench.driver.unconfirmed_stop()
    for _ in range(60):  # by its own reckoning it would be at rest
        bench.tick(without="odometry")
    assert "no odometry" in bench.driver.unconfirmed_stop()
    bench.tick(dataclasses.replace(PARKED, vx=0.2))
    assert "still moving, at 0.20 m/s" in bench.driver.unconfirmed_stop()
    bench.tick()
    assert "staying at rest" in bench.driver.unconfirmed_stop()
    for _ in range(20):
        bench.tick()
    assert bench.driver.unconfirmed_stop() == ""
    assert "reset it first" in bench.driver.arm()[0].message
    bench.driver.reset_estop()
    bench.tick()
    assert bench.sent[-1].stopping
    bench.arm()
    bench.tick()
    assert not bench.sent[-1].stopping


def test_a_driver_that_is_closed_at_speed_leaves_the_base_no_speed_to_keep():
    bench = Bench()
    bench.arm()
    bench.tick(dataclasses.replace(PARKED, vx=10.0))
    bench.driver.close()
    assert bench.sent[-2].speed > 9 and bench.sent[-1].speed == 0


@pytest.mark.parametrize("kind", [CarLimits, Chassis])
def test_no_limit_or_size_can_be_given_in_thousandths_or_degrees(kind):
    for name, value in vars(kind()).items():
        with pytest.raises(InputError, match=name):
            kind(**{name: value * (57.3 if "steering" in name else 1000)})
    with pytest.raises(InputError, match="would take over"):
        CarLimits(braking=0.5)  # in g


def test_a_policy_fits_only_a_car_like_that_of_its_training():
    manifest = Manifest.read(pretrained("carl"))
    assert misfit(manifest, Chassis(2.7, length=4.5, width=2.13)) == ""
    assert "wheelbase of 2.7 to 3 m, not 0.33" in misfit(manifest, Chassis(0.33, length=0.55))
    assert "width of 2 m, not 2.5" in misfit(manifest, Chassis(width=2.5))
    assert "does not say" in misfit(MANIFEST, Chassis())


def test_a_wide_barrier_just_ahead_is_not_taken_for_the_car_itself():
    barrier = Obstacle(1, Body(4.5, 0, 0, 0, 0, 0, 0.5, 12))
    assert Bench().scene(obstacles=[barrier])["actors_mask"].sum() == 1


def test_a_light_is_green_only_while_it_is_freshly_said_to_be():
    bench = Bench(light=True)

    def colour():
        return ("green", "yellow", "red")[bench.scene()["signals"][0, 1:4].argmax()]

    assert (colour(), bench.driver.status().details["unknown lights ahead"]) == ("red", "7")
    for said, taken in [("green", "green"), ("grün", "red"), ("yellow", "yellow")]:
        bench.driver.see_lights({"7": said, "8": "green"}, bench.now)
        assert colour() == taken
    seen = []
    for _ in range(13):
        bench.driver.see_lights({"7": "green"}, 0.5)  # stuck
        seen.append(colour())
    assert (seen[0], seen[-1]) == ("green", "red")


def test_boxes_are_brought_up_to_date_and_sorted_out_with_the_map():
    bench = Bench()
    moving = Obstacle(1, Body(20, 0, 0, 0, 10, 0, 4, 2))
    backwards = Obstacle(2, Body(30, 0, 0, math.pi, 0, 0, 4, 2), directed=False)
    wall = Obstacle(3, Body(20, 15, 0, 0, 0, 0, 8, 2), directed=False)
    bench.driver.see_obstacles([moving, backwards, wall, Obstacle(4, PARKED)], bench.now - 0.18)
    scene = bench.tick(without="obstacles")
    expected = np.array([[21, 0, 0], [29, 0, 0]])
    assert scene["actors"][scene["actors_mask"], :3] == pytest.approx(expected, abs=1e-4)


NUMBERS = st.floats(-20, 20) | st.sampled_from([math.nan, math.inf, 1e30])
EVENTS = st.one_of(
    st.tuples(st.just("command"), NUMBERS, NUMBERS),
    st.tuples(st.just("odometry"), st.sampled_from(["x", "y", "heading", "vx"]), NUMBERS),
    st.tuples(st.just("obstacle"), NUMBERS),
    st.tuples(st.just("silence"), st.sampled_from(["odometry", "obstacles", "commands"])),
    st.tuples(st.just("stall"), st.floats(0, 1)),
    st.tuples(st.sampled_from(["arm", "arm", "disarm", "estop", "reset_estop", "nothing"])),
)


@given(st.lists(EVENTS, max_size=30))
def test_whatever_happens_it_drives_only_when_armed_and_within_its_limits(events):
    bench, allowed = Bench(), True
    bench.arm()
    for kind, *values in events:
        began, first, inputs = bench.now, len(bench.sent), {}
        spoilt = not all(abs(v) < 1e31 for v in values if isinstance(v, float))
        if kind == "command":
            inputs = {"command": orders(*values)}
        elif kind == "odometry":
            inputs = {"ego": dataclasses.replace(PARKED, **{values[0]: values[1]})}
            spoilt |= values[0] == "y" and abs(values[1]) > 5.1
        elif kind == "obstacle":
            inputs = {"obstacles": [Obstacle(1, dataclasses.replace(PARKED, y=values[0]))]}
        elif kind == "silence":
            spoilt = [bench.tick(without=values[0]) for _ in range(22)]
        elif kind == "stall":
            bench.now, spoilt = bench.now + values[0], values[0] > 0.25
        elif kind == "arm":
            allowed |= bench.driver.arm() == []
        elif kind == "reset_estop":
            bench.driver.reset_estop()
        elif kind != "nothing":
            spoilt = getattr(bench.driver, kind)() is None
        scene = bench.tick(**inputs)
        allowed &= not spoilt
        assert all(np.isfinite(value).all() for value in scene.values())
        last = bench.sent[-1]
        assert allowed or (last.stopping and last.acceleration <= -LIMITS.braking)
        turned = abs(last.steering_angle - bench.sent[first - 1].steering_angle)
        assert turned <= LIMITS.max_steering_rate * (bench.now - began) + 1e-6
        for order in bench.sent[first:]:
            assert -8 <= order.acceleration <= 3
            assert abs(order.steering_angle) <= 0.7 + 1e-6
            assert 0 <= order.speed <= LIMITS.max_speed


def test_the_navigator_never_waits_and_says_why_there_is_no_route():
    navigator, release = Navigator(), threading.Event()

    def outcome():
        for _ in range(3000):
            if (found := navigator.poll()) not in (None, BUSY):
                return found
            threading.Event().wait(0.005)

    navigator.go_through(lambda: ENDS)
    assert outcome() == "there is no map"
    navigator.use_map(lambda: release.wait(60) and plan().road_map)
    assert [navigator.poll(), navigator.poll()] == [BUSY, None]
    release.set()
    assert outcome().route.length == pytest.approx(79 + 15 * math.pi + 50, abs=1.5)
    navigator.go_through(ENDS.copy)
    assert [navigator.poll(), threading.Event().wait(0.1) or navigator.poll()] == [None, None]
    navigator.go_through(lambda: ENDS + np.array([0, 500, 0]))
    assert "The route" in outcome()
    navigator.go_through(lambda: ENDS[:0])
    assert outcome() == "there is no route"
    navigator.use_map(lambda: parse_map("<OpenDRIVE", "the topic"))
    assert "the topic" in outcome()

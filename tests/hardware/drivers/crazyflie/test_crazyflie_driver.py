"""The driver, on real cflib, against the twin that answers it over UDP on loopback."""

import dataclasses
import re
import socket
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crazyflie_helpers import (
    FLOOR,
    PATIENCE,
    Wired,
    bundle,
    compiled,
    needs_compiler,
    twin_settings,
)
from helpers import pretrained
from realward.families.quadrotor import firmware
from realward_hardware.bundle import Bundle
from realward_hardware.drivers.crazyflie import link as crazyflie_link
from realward_hardware.drivers.crazyflie.driver import CrazyflieDriver
from realward_hardware.drivers.crazyflie.firmware import AppMode, Reason, app
from realward_hardware.drivers.crazyflie.guidance import Guidance
from realward_hardware.drivers.crazyflie.preflight import wrong_firmware
from realward_hardware.drivers.crazyflie.telemetry import Telemetry
from realward_hardware.errors import InputError
from realward_hardware.safety.quadrotor import FlightLimits
from realward_hardware.safety.supervisor import Mode
from realward_sim.quadrotor.twin.radio import CrazyflieRadioTwin

pytest.importorskip("cflib")
pytestmark = needs_compiler


@pytest.fixture
def wired(monkeypatch):
    monkeypatch.setattr(crazyflie_link, "SILENCE_SECONDS", PATIENCE)  # it is on the wall clock
    made = []
    yield lambda **options: made.append(Wired(**options)) or made[-1]
    for rig in made:
        rig.close()


def kinds(rig):
    return [fault.kind for fault in rig.driver.status().faults]


def test_it_takes_off_follows_commands_lands_and_flies_again(wired):
    rig = wired()
    assert [fault.kind for fault in rig.driver.arm()] == ["link"]
    rig.until(lambda: "link" not in rig.blockers())
    assert "estimator" in [fault.kind for fault in rig.driver.arm()]
    assert not rig.settle().twin.heard
    truth = rig.take_off().twin.truth
    assert rig.twin.board.mode is AppMode.POLICY
    assert truth()["position"] == pytest.approx([0, 0, FLOOR + 0.5], abs=0.05)
    assert {name: value.shape for name, value in rig.readings.items()} == {
        channel.name: channel.shape for channel in rig.driver.sensors
    }

    rig.run(2, {"flight_velocity": np.array([30.0, -40.0, 0.0])})
    assert truth()["linear_velocity"] == pytest.approx([0.3, -0.4, 0], abs=0.05)
    rig.run(2)
    assert truth()["linear_velocity"] == pytest.approx([0, 0, 0], abs=0.05)
    rig.run(2, {"target_position": np.array([0.4, -0.6, 0.7])})
    assert truth()["position"] == pytest.approx([0.4, -0.6, 0.7], abs=0.05)
    assert not truth()["safe"]

    rig.driver.disarm()
    rig.run(0.5)
    assert (rig.driver.status().phase, truth()["safe"]) == ("landing", True)
    rig.until(lambda: rig.driver.status().mode is Mode.PASSIVE)
    assert truth()["position"][2] < FLOOR + 0.05
    rig.run(2.5)  # past the firmware's timeouts
    assert (truth()["on_floor"], kinds(rig), rig.blockers()) == (True, [], {})
    rig.take_off()
    assert "malformed" not in rig.twin.heard


def test_readings_come_in_our_conventions(wired):
    rig = wired(dry_run=True).settle()
    state = {
        "position": np.array([0.5, -1.0, 1.5]),
        "linear_velocity": np.array([0.1, -0.2, 0.3]),
        "orientation": np.array([0.96, 0.08, -0.12, 0.24]),
        "angular_velocity": np.array([0.5, -1.5, 2.5]),
    }
    rig.twin.body.sense = lambda: state
    rig.run(0.1)
    for name, value in state.items():
        assert rig.readings[name] == pytest.approx(value, rel=1e-3)
    logs = rig.twin.board.logs
    assert logs["gyro.y"].cell.value == pytest.approx(-85.94, abs=0.01)
    assert logs["stateEstimate.qx"].cell.value == pytest.approx(0.08)
    assert "floor" in rig.blockers()


@pytest.mark.parametrize(
    ("fault", "kind"), [("stale_sensor", "stale"), ("nan_sensor", "invalid"), ("estop", "estop")]
)
def test_a_fault_cuts_the_motors_in_time_and_for_good(wired, fault, kind):
    rig = wired().take_off()
    rig.driver.estop() if fault == "estop" else rig.twin.inject(fault)
    assert rig.until(lambda: rig.twin.truth()["safe"]) <= (0.06 if kind == "stale" else 0.03)
    rig.twin.faults.clear()
    for _ in range(60):
        rig.step()
        assert not rig.twin.truth()["rotor_thrust"].any()
    assert (rig.driver.status().mode, kinds(rig)[0]) == (Mode.SAFE_STOP, kind)
    assert rig.driver.arm()[0].kind == ("estop" if fault == "estop" else "mode")
    rig.driver.disarm()
    rig.run(0.1)
    assert rig.driver.status().mode is (Mode.SAFE_STOP if fault == "estop" else Mode.PASSIVE)
    assert rig.driver.reset_estop() == []
    rig.run(0.1)
    assert (rig.driver.status().mode, rig.driver.estopped) == (Mode.PASSIVE, False)
    assert ("restart" in rig.blockers().get("firmware", "")) == (fault == "estop")
    assert not rig.twin.truth()["rotor_thrust"].any()


def test_an_emergency_stop_is_confirmed_only_by_the_vehicle(wired):
    rig = wired().take_off()
    rig.twin.inject("link_lost")
    rig.driver.estop()
    for _ in range(40):
        assert rig.driver.unconfirmed_stop()
        rig.step()
    assert rig.twin.truth()["rotor_thrust"].any()
    assert "not answering" in rig.driver.unconfirmed_stop()
    rig.twin.recover()
    assert rig.until(lambda: not rig.driver.unconfirmed_stop()) <= 0.15
    assert rig.twin.board.locked
    assert not rig.twin.truth()["rotor_thrust"].any()


def test_pauses_of_the_driver_or_the_link_are_ridden_out_but_not_one_after_another(wired):
    rig, ahead = wired().take_off(), {"flight_velocity": np.array([0.3, 0, 0])}

    def pause(link):
        if link:
            rig.twin.inject("link_lost")
        for _ in range(12):
            rig.step(ahead, paused=not link)
        rig.twin.recover()

    for link in (False, True, False, True):
        pause(link)
        rig.run(0.6, ahead)
        assert (rig.driver.status().phase, rig.twin.board.mode) == ("flying", AppMode.POLICY)
    assert rig.driver.status().details["stalls"] == "4"
    assert rig.twin.truth()["linear_velocity"] == pytest.approx([0.3, 0, 0], abs=0.05)
    for _ in range(10):
        pause(link=True)
        rig.run(0.05, ahead)
    assert (kinds(rig)[0], rig.twin.board.mode) == ("stalls", AppMode.LANDING)


def test_corrupt_and_lost_packets_stop_nothing(wired):
    rig = wired(twin={"radio": {"corruption": 0.03, "loss": 0.05}}).take_off()
    rig.run(6)
    assert (rig.driver.status().phase, kinds(rig)) == ("flying", [])


@pytest.mark.parametrize("floor", [-0.1, 0.75])
def test_heights_count_from_the_floor_that_it_measures(wired, floor):
    limits = FlightLimits(fence_height=0.9)
    rig = wired(twin={"floor": floor}, limits=limits).take_off()
    truth = rig.twin.truth
    assert truth()["position"][2] == pytest.approx(floor + 0.5, abs=0.05)
    rig.driver.disarm()
    rig.until(lambda: not truth()["rotor_thrust"].any())
    assert truth()["position"][2] < floor + 0.045
    assert rig.twin.board.reason is Reason.REQUESTED  # and not overdue


def test_it_is_not_armed_beside_another_commander(wired):
    rig = wired().settle()
    for step in range(200):  # as cflib's MotionCommander does, at 5 Hz
        if step % 20 == 0:
            rig.twin.board.stop()
        rig.step()
    assert [fault.kind for fault in rig.driver.arm()] == ["commander"]
    rig.run(2)
    assert rig.driver.arm() == []


def test_the_app_of_the_last_release_is_refused_with_the_way_out(wired):
    sources, name = firmware.Sources.of(bundle()), "firmware/src/realward_app.c"
    lines = sources.files[name].replace(b"= REALWARD_PROTOCOL", b"= 1").splitlines(keepends=True)
    old = b"".join(line for line in lines if not re.match(rb"LOG_ADD.*(floor|setpoints),", line))
    rig = wired(app=dataclasses.replace(sources, files=sources.files | {name: old}).compile())
    (refusal,) = rig.settle().driver.arm()
    assert "another version" in refusal.message
    assert "realward export policy=BUNDLE" in refusal.message


def test_a_lost_link_disarms_and_its_return_neither_drops_nor_restarts_the_vehicle(wired):
    rig = wired(height=1.0).take_off()
    rig.twin.inject("link_lost")
    assert rig.until(lambda: rig.driver.status().mode is Mode.SAFE_STOP) <= 0.2
    assert rig.until(lambda: rig.twin.truth()["safe"]) <= 0.02
    assert kinds(rig)[0] == "link"
    rig.run(0.5)
    rig.twin.faults.clear()
    speeds = []
    for _ in range(350):
        rig.step()
        speeds.append(rig.twin.truth()["linear_velocity"][2])
    assert -1.0 < min(speeds) <= max(speeds) < 0.3
    assert (rig.twin.board.mode, rig.twin.board.reason) == (AppMode.STOPPED, Reason.LINK)
    assert rig.driver.status().mode is Mode.SAFE_STOP


def test_closing_in_flight_lands_and_leaves_the_watchdog_to_lock(wired):
    rig = wired(policy=False).take_off()
    assert rig.twin.board.mode is AppMode.STOCK
    rig.driver.close()
    for index in range(900):
        time.sleep(0.01 if index < 20 else 0)  # for anything that cflib sends as it hangs up
        rig.twin.step()
        assert rig.twin.truth()["linear_velocity"][2] > -1.0
    assert (rig.twin.board.reason, rig.twin.board.locked) == (Reason.LINK, True)


@pytest.mark.parametrize(
    ("commands", "kind"),
    [
        ({"flight_velocity": np.array([0, np.nan, 0])}, "invalid"),
        ({"target_position": np.array([1e9, 0, 1])}, "geofence"),
        (None, "battery"),
    ],
)
def test_a_bad_command_or_a_flat_battery_lands_it(wired, commands, kind):
    rig = wired().take_off()
    if commands is None:
        rig.twin.battery.resting_volts = 3.45  # which sags to 3 V
        rig.run(1.5)
        assert rig.driver.status().mode is Mode.ACTIVE
    rig.step(commands)
    rig.until(lambda: rig.twin.board.mode is AppMode.LANDING)
    rig.driver.disarm()
    rig.until(lambda: rig.driver.status().mode is Mode.PASSIVE)
    assert (kinds(rig)[0], rig.twin.board.reason) == (kind, Reason.REQUESTED)
    assert rig.twin.truth()["position"][2] < FLOOR + 0.05


def test_a_brushless_is_armed_for_the_flight_only(wired):
    build = app.Build("brushless", 0.03)
    described = {app.BUILD: b'{"propellers": "brushless", "mass": 0.03}'}
    flown = dataclasses.replace(bundle(), files=bundle().files | described)
    assert app.Build.of(flown) == build
    assert "other propellers" in wired(flown=flown).settle().blockers()["app"]
    rig = wired(app=firmware.compiled_app(flown), flown=flown).take_off()
    rig.driver.disarm()
    rig.run(2.5)
    assert rig.driver.status().mode is Mode.PASSIVE
    assert not rig.twin.board.logs["supervisor.info"].cell.value & 2


def test_a_dry_run_sends_nothing_even_as_it_closes(wired):
    rig = wired(dry_run=True).settle()
    assert [fault.kind for fault in rig.driver.arm()] == ["dry run"]
    rig.run(0.2, {"flight_velocity": np.ones(3)})
    rig.driver.estop()
    rig.run(0.2)
    assert "dry run" in rig.driver.unconfirmed_stop()
    rig.driver.disarm()
    rig.run(0.2)
    rig.driver.close()
    for _ in range(30):
        time.sleep(0.01)
        rig.twin.step()
    assert not rig.twin.heard


def test_a_bundle_for_another_robot_is_a_blocker(wired):
    blockers = wired(flown=Bundle.load(pretrained("go2"))).settle().blockers()
    assert "'go2'" in blockers["bundle"]
    assert "another policy" in blockers["app"]


def test_it_keeps_trying_until_the_vehicle_appears():
    first = CrazyflieRadioTwin(twin_settings(), compiled(), port=0)
    port = int(first.uri.rpartition(":")[2])
    with pytest.raises(InputError, match=f"port {port}"):
        CrazyflieRadioTwin(twin_settings(), compiled(), port)
    first.close()
    driver, deadline = CrazyflieDriver(bundle(), first.uri), time.monotonic() + 30
    while "no link" not in driver.status().blockers[0].message:
        assert driver.step() == {}
        assert time.monotonic() < deadline
        time.sleep(0.01)
    twin = CrazyflieRadioTwin(twin_settings(radio={"loss": 0, "corruption": 0}), compiled(), port)
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        for junk in (b"", b"\x70\x06short", b"\x22\xff\xff\x01"):
            stranger.sendto(junk, ("127.0.0.1", port))
    while "position" not in driver.step():
        assert time.monotonic() < deadline
        twin.step()
        time.sleep(0.002)
    assert twin.heard["malformed"] == 3
    driver.close()
    twin.close()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"uri": "E7E7E7E7E7"}, "radio://"),
        ({"height": 50}, "height is 50"),
        ({"max_speed": np.nan}, "max_speed is nan"),
        ({"limits": FlightLimits(fence_radius=0.4)}, "fence_radius"),
    ],
)
def test_impossible_options_are_refused_before_connecting(options, text):
    with pytest.raises(InputError, match=text):
        CrazyflieDriver(bundle(), **{"uri": "nowhere"} | options)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"realward.protocol": None}, "no Realward app"),
        ({"realward.protocol": "0"}, "another version"),
        ({"stabilizer.controller": "1"}, "does not select the app"),
        ({"stabilizer.estimator": "1"}, "positioning deck"),
    ],
)
def test_the_wrong_firmware_is_named(change, text):
    right = {"realward.protocol": "2", "realward.policy": "7", "realward.controller": "6"}
    right |= {"stabilizer.controller": "6", "stabilizer.estimator": "2"}
    assert not list(wrong_firmware(right, 7, None))
    (fault,) = wrong_firmware({k: v for k, v in (right | change).items() if v}, 7, None)
    assert text in fault.message


@pytest.mark.parametrize(
    ("volts", "variance", "expected"),
    [
        (3.9, lambda n: 2e-4, []),
        (3.6, lambda n: 2e-4, ["battery"]),
        (3.9, lambda n: 1e-4 * n, ["estimator"]),
        (3.9, lambda n: 100.0, ["estimator"]),  # steady, because it is at the filter's cap
        (3.9, lambda n: np.nan, ["estimator"]),
    ],
)
def test_take_off_needs_a_charged_battery_and_a_small_steady_variance(volts, variance, expected):
    seen = Telemetry()
    for n in range(30):
        variances = {"kalman.varPX": 1e-4, "kalman.varPY": variance(n), "kalman.varPZ": 1e-4}
        seen.take("health", {"pm.vbat": volts} | variances, n / 10)
    assert [fault.kind for fault in seen.not_ready()] == expected


@pytest.mark.parametrize("push", [(2, 0.1, 0), (-1, 1, 1), (0.3, 0, -2)])
def test_steering_stops_short_of_the_fence_and_the_floor_and_waits_for_the_vehicle(push):
    start = np.array([0.5, -2.0, 0.0])
    free, held = (Guidance(start, 0.5, FlightLimits(), 2.0, now=0) for _ in range(2))
    position = start
    for now in np.arange(0.02, 30, 0.02):
        for guidance in (free, held):
            guidance.receive({"flight_velocity": np.array(push)}, now)
        position = free.target(position, now)["target_position"]
        assert np.hypot(*position[:2]) < 2.9
        assert now < 2.5 or 0.15 < position[2] < 2.3
        waiting = held.target(np.array([0.5, -2.0, 0.5]), now)["target_position"]
    assert np.hypot(*position[:2]) > 2.5
    assert np.linalg.norm(waiting - start) < 1.5


SAMPLE = dict.fromkeys(("stateEstimate.qx", "stateEstimate.qy", "stateEstimate.qz"), 0.0)
SAMPLE |= {"stateEstimate.qw": 1.0, "realward.objection": 0, "supervisor.info": 14}


@given(
    name=st.sampled_from(sorted(SAMPLE)),
    wrong=st.floats(width=32) | st.integers(0, 255),
    lasting=st.booleans(),
)
def test_one_odd_sample_changes_nothing_and_a_second_is_believed(name, wrong, lasting):
    wrong = wrong if name.startswith("state") else int(np.nan_to_num(wrong) % 256)
    seen, odd = Telemetry(), SAMPLE | {name: wrong}
    seen.take("health", {"pm.vbat": 4.0}, 0)
    seen.take("attitude", SAMPLE, 0)
    taken = seen.take("attitude", odd, 0).get("orientation", [1, 0, 0, 0])
    assert taken == pytest.approx([1, 0, 0, 0], abs=0.101)
    assert abs(np.linalg.norm(taken) - 1) < 0.02
    assert not list(seen.faults(0))
    second = odd if lasting else SAMPLE
    assert seen.take("attitude", second, 0)["orientation"][0] == pytest.approx(
        second["stateEstimate.qw"], nan_ok=True
    )

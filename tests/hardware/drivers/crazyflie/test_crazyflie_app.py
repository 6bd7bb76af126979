"""The controller app's C, compiled for this machine: its units, its supervisor and its landings."""

import dataclasses
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crazyflie_helpers import FLOOR, Lockstep, bundle, compiled, needs_compiler
from realward.families.quadrotor import firmware
from realward_hardware import trajectories
from realward_hardware.drivers.crazyflie.firmware import AppMode, Reason, app
from realward_hardware.drivers.crazyflie.guidance import Guidance
from realward_hardware.rotations import tilt
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.quadrotor import FlightLimits
from realward_sim.quadrotor.twin.airframes import AIRFRAMES
from realward_sim.quadrotor.twin.board import Board

pytestmark = needs_compiler
HERE = np.array([0.3, -0.2, 1.0])
GOOD = {
    "position": HERE,
    "linear_velocity": np.zeros(3),
    "orientation": np.array([0.9, 0.05, -0.1, 0.37]) / np.linalg.norm([0.9, 0.05, -0.1, 0.37]),
    "angular_velocity": np.zeros(3),
}
FATAL = {
    "nan position": ({"position": np.array([0, np.nan, 1])}, Reason.INVALID),
    "infinite speed": ({"linear_velocity": np.array([np.inf, 0, 0])}, Reason.INVALID),
    "nan gyro": ({"angular_velocity": np.array([0, 0, np.nan])}, Reason.INVALID),
    "no rotation": ({"orientation": np.zeros(4)}, Reason.INVALID),
    "on its side": ({"orientation": np.array([0.6, 0.64, 0.3, 0.3747])}, Reason.TILT),
    "frozen": (None, Reason.STALE),
}
STRAYED = {
    "far": {"position": np.array([2.2, -2.2, 1])},
    "high": {"position": np.array([0, 0, 2.6])},
    "fast": {"linear_velocity": np.array([3, 0, -3])},
    "too fast to stop": {"linear_velocity": np.array([0, -3.2, 0])},
}
STATES = {name: change for name, (change, _) in FATAL.items()} | STRAYED
STATES |= {"good": {}, "down": {"position": np.array([0, 0, 0.01])}}
SETPOINTS = {
    "hold": lambda board: board.follow(trajectories.hold(HERE)),
    "outside": lambda board: board.follow(trajectories.hold(np.array([0, 3.1, 1]))),
    "nan": lambda board: board.follow(trajectories.hold(HERE * np.nan)),
    "velocity": lambda board: board.follow_velocity(np.zeros(3)),
    "stop": Board.stop,
    "silence": lambda board: None,
}


def tick(board, state="good", setpoint="hold", ms=1):
    for _ in range(ms):
        SETPOINTS[setpoint](board)
        if STATES[state] is not None:
            board.sense(GOOD | STATES[state])
        board.run(1)


def board_in(mode, clock=1000):
    board = Board(compiled())
    board.clock.value = clock
    tick(board, setpoint="stop", ms=2)
    board.set("realward.enable", mode is not AppMode.STOCK)
    if mode is not AppMode.OFF:
        tick(board, setpoint="velocity" if mode is AppMode.MANUAL else "hold", ms=40)
    if mode in (AppMode.LANDING, AppMode.STOPPED):
        board.set("realward.land", 1)
        tick(board, "down" if mode is AppMode.STOPPED else "good")
    assert board.mode is mode
    return board


def test_python_numbers_modes_and_reasons_as_the_c_does():
    header = app.packaged("crazyflie/src/realward_supervisor.h").decode()
    modes, reasons = (
        re.findall(r"REALWARD_(\w+)", body) for body in re.findall(r"\nenum {(.*?)}", header, re.S)
    )
    assert modes == [mode.name for mode in AppMode]
    renamed = {"NO_REASON": "NONE", "BAD_THRUST": "POLICY"}
    assert [renamed.get(name, name) for name in reasons] == [reason.name for reason in Reason]
    assert all(reason.meaning for reason in Reason)


def test_the_policy_gets_si_units_and_runs_at_its_own_rate():
    board, runner = board_in(AppMode.STOCK), PolicyRunner(bundle())
    board.set("realward.enable", 1)
    target = {
        "target_position": HERE + [0.02, -0.03, 0.01],
        "target_velocity": np.array([0.1, 0.2, -0.1]),
        "target_acceleration": np.array([-0.3, 0.1, 0.2]),
    }
    ours = {
        "position": HERE,
        "linear_velocity": [0.2, 0.1, 0.05],
        "orientation": [0.96, 0.08, -0.12, 0.24],
        "angular_velocity": [np.pi / 18, -np.pi / 9, np.pi / 6],
    }
    theirs = np.array([*HERE, 0.2, 0.1, 0.05, 0.08, -0.12, 0.24, 0.96, 10, -20, 30], np.float32)
    unclipped = 0
    for _ in range(8):
        wanted = runner.step(ours | target)["rotor_thrust"]
        unclipped += np.sum((wanted > 0.013) & (wanted < 0.12))
        for _ in range(10):
            board.follow(target)
            board._c.board_sense(theirs.ctypes)
            board.run(1)
            expected = np.where(wanted < 0.012818, 0, wanted.clip(max=0.12))
            assert board.thrust == pytest.approx(expected, abs=1e-5)
    assert unclipped > 16


def test_there_is_no_thrust_until_a_live_setpoint_and_no_policy_until_it_is_enabled():
    board = Board(compiled())
    tick(board, "down", "silence", ms=100)
    board.set("realward.enable", 1)
    tick(board, "down", "silence", ms=600)
    assert (board.mode, board.thrust.any()) == (AppMode.OFF, False)
    board.set("realward.enable", 0)
    tick(board)
    assert (board.mode, board.thrust.all()) == (AppMode.STOCK, True)
    assert board.logs["realward.m1"].cell.value == 0
    tick(board, setpoint="stop")
    assert (board.mode, board.thrust.any()) == (AppMode.OFF, False)


def test_a_board_that_starts_under_a_live_setpoint_stays_down():
    board = Board(compiled())
    tick(board, ms=100)
    assert (board.mode, board.thrust.any()) == (AppMode.STOPPED, False)


@pytest.mark.parametrize("mode", [mode for mode in AppMode if mode.flying])
@pytest.mark.parametrize("state", FATAL)
def test_a_bad_state_cuts_the_motors_for_good(mode, state):
    board = board_in(mode)
    setpoint = "velocity" if mode is AppMode.MANUAL else "hold"
    assert board.thrust.any()
    tick(board, state, setpoint, ms=51 if state == "frozen" else 1)
    assert (board.reason, board.thrust.any()) == (FATAL[state][1], False)
    board.set("realward.reset", 1)  # which a live setpoint voids
    tick(board, "good", setpoint, ms=20)
    tick(board, "good", "stop")
    tick(board, "good", setpoint, ms=20)
    assert (board.mode, board.thrust.any()) == (AppMode.STOPPED, False)


@pytest.mark.parametrize(
    ("state", "setpoint", "reason", "by_policy"),
    [
        ("far", "hold", Reason.GEOFENCE, False),
        ("high", "hold", Reason.GEOFENCE, False),
        ("too fast to stop", "hold", Reason.GEOFENCE, False),
        ("fast", "hold", Reason.SPEED, False),
        ("good", "outside", Reason.GEOFENCE, True),
        ("good", "nan", Reason.SETPOINT, True),
        ("good", "velocity", Reason.SETPOINT, True),
    ],
)
def test_the_policy_lands_unless_it_may_be_the_cause(state, setpoint, reason, by_policy):
    board = board_in(AppMode.POLICY)
    tick(board, state, setpoint)
    assert (board.mode, board.reason) == (AppMode.LANDING, reason)
    assert any(board.logs[f"realward.m{n}"].cell.value for n in "1234") == by_policy


@pytest.mark.parametrize("mode", AppMode)
@given(
    clock=st.sampled_from([1000, 2**32 - 200]),
    events=st.lists(
        st.tuples(
            st.sampled_from(["good"] * 12 + list(STATES)),
            st.sampled_from(["hold"] * 3 + list(SETPOINTS)),
            st.sampled_from([None, None, "land", "reset", "enable", "disable"]),
            st.sampled_from([1, 10, 60, 260]),
        ),
        max_size=10,
    ),
)
def test_no_run_of_events_breaks_the_rules(mode, clock, events):
    board = board_in(mode, clock)
    for state, setpoint, request, ms in events:
        before = board.mode
        if request:
            board.set(f"realward.{request}".replace("disable", "enable"), request != "disable")
        for span in [1] + [10] * (ms // 10):
            tick(board, state, setpoint)
            board.run(span - 1)
            assert ((board.thrust >= 0) & (board.thrust <= 0.12)).all()
            assert board.mode.flying or not board.thrust.any()
        if before is AppMode.STOPPED:
            assert not board.mode.flying
            assert board.mode is AppMode.STOPPED or request == "reset"
        if before is AppMode.LANDING:
            assert board.mode in (AppMode.LANDING, AppMode.STOPPED)
        if before is AppMode.OFF and setpoint in ("silence", "stop", "nan", "outside"):
            assert not board.mode.flying
        if setpoint == "stop" or (state in FATAL and (state != "frozen" or ms > 50)):
            assert not board.mode.flying
        guided = (AppMode.STOCK, AppMode.POLICY)
        if setpoint == "silence" and ms > 170:
            assert before not in guided or board.mode not in guided
        strayed = state in STRAYED and (
            state != "high" or not board.logs["realward.floor"].cell.value
        )
        if strayed or request == "land":
            assert not before.flying or board.mode in (
                AppMode.LANDING,
                AppMode.STOPPED,
                AppMode.OFF,
            )


@pytest.mark.parametrize(
    ("airframe", "policy"), [*((name, True) for name in AIRFRAMES), ("rl_tools", False)]
)
def test_after_a_lost_link_it_lands_and_only_then_does_the_firmware_lock(airframe, policy):
    flight = Lockstep(policy=policy, airframe=airframe).take_off(1.2)
    board = flight.board
    flight.fly(0.16)
    assert board.mode is not AppMode.LANDING
    flight.fly(0.01)
    assert (board.mode, board.reason) == (AppMode.LANDING, Reason.LINK)
    flight.fly(2.3)  # past both the watchdog's 1 s and the setpoint's 2 s
    assert (board.mode, board.locked) == (AppMode.LANDING, False)
    flight.fly(2.5)
    assert (board.mode, board.reason, board.locked) == (AppMode.STOPPED, Reason.LINK, True)
    assert flight.touchdown_speed() < 1.0
    assert np.linalg.norm(flight.rows[-1]["position"][:2]) < 0.2
    assert tilt(flight.rows[-1]["orientation"]) < 0.05


def test_a_landing_ends_in_time_obeys_the_emergency_stop_and_starts_no_watchdog():
    stuck = board_in(AppMode.LANDING)  # held at 1 m: 2.5 s of descent, and 3 s of slack
    tick(stuck, setpoint="silence", ms=5490)
    assert stuck.mode is AppMode.LANDING
    tick(stuck, setpoint="silence", ms=20)
    assert (stuck.reason, stuck.thrust.any()) == (Reason.OVERDUE, False)
    tick(stuck, setpoint="stop", ms=1100)
    assert not stuck.locked

    board = board_in(AppMode.LANDING)
    board.emergency_stop()
    tick(board, setpoint="silence", ms=40)
    assert (board.reason, board.locked, board.thrust.any()) == (Reason.FIRMWARE, True, False)


def test_the_stock_controller_lands_when_the_policy_gives_nan():
    sources, name = firmware.Sources.of(bundle()), "firmware/src/realward_policy.c"
    start = b"float *const s = policy->scratch;"
    trap = b"if (in->target_position[1] > 0.1f) { out->rotor_thrust[2] = NAN; return; }"
    broken = sources.files | {name: sources.files[name].replace(start, start + trap)}
    flight = Lockstep(dataclasses.replace(sources, files=broken).compile()).take_off(0.6)
    flight.fly(3, lambda t: trajectories.hold(np.array([0, 0.2, FLOOR + 0.6])))
    assert (flight.board.mode, flight.board.reason) == (AppMode.STOPPED, Reason.POLICY)
    assert flight.touchdown_speed() < 1.0


def by_gamepad(flight, seconds, velocity):
    for _ in range(round(100 * seconds)):
        if velocity is not None:
            flight.board.follow_velocity(np.array(velocity))
        flight.fly(0.01)


@pytest.mark.parametrize(
    ("airframe", "velocity", "reason"),
    [
        ("rl_tools", [3, 1, 0], Reason.GEOFENCE),
        ("crazyflow", [-1, 1, 0], Reason.GEOFENCE),
        ("rl_tools", [0, 0, 2], Reason.GEOFENCE),
        ("rl_tools", None, Reason.LINK),
    ],
)
def test_a_gamepads_flight_is_landed_inside_the_geofence(airframe, velocity, reason):
    flight = Lockstep(airframe=airframe, watchdog=False)
    by_gamepad(flight, 1.5, [0, 0, 0.6])
    assert flight.board.mode is AppMode.MANUAL
    flight.rows.clear()
    while flight.board.mode.flying and flight.twin.time < 15:
        by_gamepad(flight, 0.1, velocity)
    by_gamepad(flight, 0.2, velocity)
    places = np.array([row["position"] for row in flight.rows])
    assert (flight.board.mode, flight.board.reason) == (AppMode.STOPPED, reason)
    assert np.hypot(*places.T[:2]).max() < 3
    assert places[:, 2].max() < FLOOR + 2.5
    assert flight.touchdown_speed() < 1.0


def test_a_throttle_that_closes_in_mid_air_does_not_move_the_floor():
    flight = Lockstep(airframe="pybullet_drones", watchdog=False)
    by_gamepad(flight, 1.5, [0, 0, 1])
    flight.board.stop()
    flight.fly(0.35)  # over the top of its arc
    assert flight.twin.truth()["position"][2] > 0.8
    assert flight.board.logs["realward.floor"].cell.value == pytest.approx(FLOOR + 0.012, abs=0.003)


@pytest.mark.parametrize("policy", [True, False])
def test_a_landing_beside_the_table_that_it_left_goes_on_to_the_ground(policy):
    flight = Lockstep(policy=policy, floor=0.75).take_off(0.3)
    flight.twin.model.geom_pos[0, 2] = 0.0
    flight.board.set("realward.land", 1)
    flight.fly(3.9)
    assert (flight.board.mode, flight.board.reason) == (AppMode.STOPPED, Reason.REQUESTED)
    assert flight.touchdown_speed() < 1.0


@pytest.mark.parametrize(("radius", "speed"), [(3.0, 2.0), (0.8, 0.5)])
def test_steering_at_the_geofence_and_along_it_starts_no_landing(radius, speed):
    flight = Lockstep(airframe="crazyflow")
    flight.board.set("realward.fenceRadius", radius)
    start, limits = flight.twin.truth()["position"], FlightLimits(fence_radius=radius)
    guidance = Guidance(start, 0.5, limits, speed, now=0)

    def steered(now):
        guidance.receive({"flight_velocity": [9, 0, 0] if now < 6.5 else [0, 9, 0]}, now)
        return guidance.target(flight.twin.truth()["position"], now)

    flight.fly(9.5, steered)
    assert flight.board.mode is AppMode.POLICY
    assert np.hypot(*flight.twin.truth()["position"][:2]) > 0.55 * radius

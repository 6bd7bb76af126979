"""The excitation routine, through the real drivers, against twins."""

import contextlib
import functools
import os
import pty
import signal
import sys
import termios
import types
from pathlib import Path

import numpy as np
import pytest

from helpers import realward, result_of
from realward.identification.readers import read_log
from realward_hardware.drivers.so101 import bus
from realward_hardware.drivers.so101.calibration import TWIN
from realward_hardware.robots import arm
from realward_hardware.safety import latch
from realward_hardware.safety.supervisor import Mode
from realward_hardware.tools import chirp as chirps
from realward_hardware.tools import excitation, excite_command, keyboard
from realward_sim.arm.kinematics import LINKS, Pose
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from realward_sim.legged.twin.mujoco_twin import MujocoLeggedTwin
from so101_helpers import default_twin

WORDS = ["so101", "--port", "port", "--calibration", "arm.json", "--record", "chirp.mcap"]


def targets_of(chirp):
    return np.array([chirp.at(time) for time in np.arange(-0.1, chirp.seconds + 0.1, 0.002)])


@pytest.mark.parametrize("chirp", [chirps.go2_chirp(1), chirps.so101_chirp(1)])
def test_a_chirp_starts_and_ends_at_rest_and_keeps_its_speed_limit(chirp):
    targets = targets_of(chirp)
    assert (targets[[0, -1]] == chirp.centre).all()
    assert 0.5 * chirp.max_speed < np.abs(np.diff(targets, axis=0)).max() / 0.002 < chirp.max_speed


@pytest.mark.parametrize("make", [chirps.go2_chirp, chirps.so101_chirp])
def test_a_chirp_is_small_by_default_and_fades_in(make):
    moves = np.abs(targets_of(make()) - make().centre).max(axis=1)
    assert moves.max() < 0.13
    assert moves[:300].max() < 0.01  # its first half second


def test_the_arms_chirp_stays_within_its_joints_and_above_the_table():
    targets = targets_of(chirps.so101_chirp(1))
    assert ((targets > arm.LOW) & (targets < arm.HIGH)).all()
    assert Pose.of(targets).point(LINKS[4], [0, 0, 0])[:, 2].min() > 0.1
    assert Pose.of(targets).tool[:, 2].min() > 0.03


@pytest.fixture
def play(monkeypatch):
    """Runs the command, stepping the twin in place of sleeping. `event` comes in mid-chirp."""
    TWIN.write(Path("arm.json"))
    with contextlib.closing(ArmSerialTwin(default_twin(1), Path("port"))) as twin:

        def run(event, *words):
            events = [event]

            def sleep(seconds):
                for _ in range(round(seconds / twin.period)):
                    twin.step()
                if twin.physics.time > 11 and events:
                    events.pop()(twin)

            clock = types.SimpleNamespace(monotonic=lambda: twin.physics.time, sleep=sleep)
            monkeypatch.setattr(excite_command, "time", clock)
            monkeypatch.setattr(bus, "Bus", functools.partial(bus.Bus, clock=clock.monotonic))
            return excite_command.run([*WORDS, *words]), twin.truth()

        yield run


def test_ctrl_c_parks_the_arm_and_keeps_what_was_recorded(play, capsys):
    status, truth = play(lambda _: signal.raise_signal(signal.SIGINT))
    assert status == 1
    assert "interrupted" in capsys.readouterr().err
    assert truth["joint_position"][:5] == pytest.approx(arm.PARK[:5], abs=0.1)
    assert not truth["torque_on"].any()
    assert np.ptp(read_log(Path("chirp.mcap")).signals["joint_target"].values[:, 0]) > 0.05


@pytest.fixture
def press(monkeypatch):
    """Types at a terminal, which must be left as it was found."""
    keys, terminal = pty.openpty()
    monkeypatch.setattr(keyboard, "STDIN", terminal)
    before = termios.tcgetattr(terminal)
    yield lambda key: os.write(keys, key)
    assert termios.tcgetattr(terminal) == before
    os.close(keys)
    os.close(terminal)


def test_space_stops_the_arm_where_it_is_until_that_is_reset(play, press, capsys, monkeypatch):
    status, truth = play(lambda _: press(b" "))
    message = capsys.readouterr().err
    assert status == 1
    assert "emergency stop was pressed" in message
    assert "NOT have stopped" not in message
    assert truth["joint_position"][:5] == pytest.approx(arm.HOME[:5], abs=0.2)
    status, after = play(print, "--record", "again.mcap")
    assert status == 1
    assert "realward-reset-estop" in capsys.readouterr().err
    assert (after["joint_position"] == truth["joint_position"]).all()
    assert len(list(latch.state_folder().glob("*.stop"))) == 1


def test_q_parks_the_arm(play, press):
    status, truth = play(lambda _: press(b"q"))
    assert status == 1
    assert not truth["torque_on"].any()


def test_an_arm_that_is_held_stops_pushing_and_does_not_park(play, capsys):
    status, truth = play(lambda twin: twin.physics.move_by_hand(twin.physics.shafts + 0.1))
    assert status == 1
    assert "touching something" in capsys.readouterr().err
    assert truth["torque_on"].all()
    assert np.ptp(read_log(Path("chirp.mcap")).signals["joint_target"].values[:, 0]) < 0.2


@pytest.mark.parametrize("joint", range(6))
def test_any_one_stuck_joint_of_the_arm_is_noticed(joint):
    chirp = chirps.so101_chirp(1)
    contact = chirps.ArmContact(chirp, chirp.centre)

    def sign(time):
        angles = chirp.at(time - 0.15).copy()
        angles[joint] = chirp.centre[joint]
        return contact.find(time, {"joint_position": angles})

    assert next(filter(None, map(sign, np.arange(0, 12, 1 / 90)))).startswith(arm.JOINTS[joint])


def test_a_lost_terminal_parks_the_arm(play, monkeypatch):
    def write(_):
        raise BrokenPipeError

    def hang_up(_):
        monkeypatch.setattr(sys, "stdout", types.SimpleNamespace(write=write))
        assert callable(signal.getsignal(signal.SIGHUP))
        signal.raise_signal(signal.SIGHUP)

    status, truth = play(hang_up)
    assert status == 1
    assert not truth["torque_on"].any()


def test_a_silent_servo_ends_the_chirp_in_a_hold(play, capsys):
    status, truth = play(lambda twin: twin.inject("silent_servo"))
    message = capsys.readouterr().err
    assert status == 1
    assert "The supervisor stopped it" in message
    assert "motors may still be on" in message
    assert truth["torque_on"].all()


@pytest.mark.slow
def test_a_weak_and_slow_arm_is_not_taken_for_one_that_touches():
    joints = ["stiffness_gain=0.6", "damping_gain=1.8", "friction=0.12"]
    words = ["policy=so101", "mission=chirp", "mission.scale=1", "twin.delay=0.04"]
    assert realward("rehearse", *words, *(f"twin.joints.{key}" for key in joints)) == 0


@pytest.mark.alone
def test_a_go2_that_stands_is_never_shaken(monkeypatch):
    pytest.importorskip("cyclonedds")
    monkeypatch.setattr(excitation, "HOIST_SECONDS", 3.0)
    assert realward("rehearse", "policy=go2", "mission=chirp", "out=standing") == 1
    result = result_of("standing")
    assert "did not hang" in result["failures"][0]
    assert result["metrics"]["chirp_seconds"] == 0


def hanging_chirp(monkeypatch, meddle):
    """Why it ended, and for how long it played. `meddle` gets the routine before each step."""
    pytest.importorskip("cyclonedds")
    step = excitation.Excitation.step
    monkeypatch.setattr(excitation.Excitation, "step", lambda self: (meddle(self), step(self)))
    assert realward("rehearse", "policy=go2", "mission=chirp", "twin.hanging=true", "out=run") == 1
    return result_of("run")["failures"][0], result_of("run")["metrics"]["chirp_seconds"]


@pytest.mark.alone
@pytest.mark.slow
def test_a_go2_that_swings_is_not_shaken(monkeypatch):
    def swing(routine):
        step, turning = type(routine._driver).step, {"angular_velocity": np.array([0, 0.8, 0])}
        routine._driver.step = lambda: step(routine._driver) | turning

    monkeypatch.setattr(excitation, "HOIST_SECONDS", 3.0)
    problem, played = hanging_chirp(monkeypatch, swing)
    assert "did not hang still" in problem
    assert played == 0


@pytest.mark.alone
@pytest.mark.slow
def test_a_go_ahead_from_before_the_go2_hung_does_not_start_it(monkeypatch):
    def press_early(routine):
        routine._go_ahead = lambda: next(presses, False)

    presses = iter([True])
    monkeypatch.setattr(excitation, "HOIST_SECONDS", 3.0)
    problem, played = hanging_chirp(monkeypatch, press_early)
    assert "go-ahead" in problem
    assert played == 0


@pytest.mark.alone
@pytest.mark.slow
def test_a_disarm_from_elsewhere_ends_the_go2s_chirp_at_once(monkeypatch):
    problem, played = hanging_chirp(monkeypatch, lambda r: r.played > 0.5 and r._driver.disarm())
    assert "disarmed" in problem
    assert played < 0.6


@pytest.mark.alone
@pytest.mark.slow
@pytest.mark.parametrize(("index", "joint"), [(0, "FL_hip_joint"), (10, "RR_thigh_joint")])
def test_a_go2_whose_leg_is_pushed_goes_limp_at_once(monkeypatch, index, joint):
    modes, force, step = [], np.zeros(12), MujocoLeggedTwin.step_physics
    monkeypatch.setattr(MujocoLeggedTwin, "step_physics", lambda t, own: step(t, own + force))

    def push(routine):
        if routine.played > 0.5:
            force[index] = 4.0  # N m
        if routine.problem:
            modes.append(routine._driver.status().mode)

    problem, played = hanging_chirp(monkeypatch, push)
    assert f"touching something: {joint}" in problem
    assert played < 0.8
    assert modes == [Mode.SAFE_STOP]


def test_a_log_of_walking_is_not_fitted(refused):
    realward(
        "rehearse",
        "policy=go2",
        "record=true",
        "mission.episodes=1",
        "mission.seconds=10",
        "out=walk",
    )
    (log,) = Path("walk").glob("*.mcap")
    assert "hangs still" in refused("identify", "robot=go2", f"log={log}")
    assert "of the robot go2, not of so101" in refused("identify", "robot=so101", f"log={log}")

"""The follower's driver and the leader, in lockstep with the twin over a pseudo-terminal."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from realward.families.arm.lockstep import ArmLockstep
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import NOMINAL, TWIN
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.drivers.so101.leader import Leader
from realward_hardware.errors import InputError
from realward_hardware.robots.arm import HIGH, HOME, PARK, SPEED_LIMIT
from realward_hardware.safety.supervisor import Fault, Mode
from so101_bench import AWAY, RAISED, armed, logged, moving, passive, place, said, speeds
from so101_helpers import chunked, default_twin

TIDY = {"packet_loss": 0, "packet_corruption": 0, "jitter": 0}  # so that every goal arrives


@pytest.fixture
def rig(request):
    with ArmLockstep(default_twin(**getattr(request, "param", {}))) as made:
        yield made


@pytest.mark.parametrize("goal_engages", [True, False])
def test_it_rises_gently_and_parks_before_it_lets_go(goal_engages):
    mounted = dataclasses.replace(TWIN, signs=(-1, 1, -1, 1, 1, 1))
    with ArmLockstep(default_twin(1), calibration=mounted) as rig:
        firmware = rig.twin.firmware
        firmware.goal_engages = goal_engages
        rig.run(0.3)
        assert firmware.writes == 0
        assert not rig.driver.arm()
        rise = logged(rig, 5, lambda: rig.driver.status().mode is Mode.ACTIVE)
        first = rise["torque_on"].any(axis=1).argmax()
        assert rise["joint_goal"][first] == pytest.approx(rise["joint_position"][first], abs=0.02)
        assert 0.8 < speeds(rig, rise["joint_position"][first:]).max() < 1.25
        assert rise["joint_position"][-1] == pytest.approx([*HOME[:5], PARK[5]], abs=0.08)
        motors = rig.twin.physics.motors
        assert (motors.p_gain == 16).all()
        assert motors.max_duty.tolist() == [1, 1, 1, 1, 1, 0.5]
        assert [firmware.memory[5][at] for at in (16, 17, 28, 36)] == [244, 1, 250, 25]

        rig.run(0.05)
        rig.target = RAISED
        rig.run(1)
        assert rig.readings["joint_position"] == pytest.approx(RAISED, abs=0.1)
        rig.driver.disarm()
        rig.target = None  # as when Ctrl-C ends the policy too
        fold = logged(rig, 8, lambda: passive(rig))
        limp = (~fold["torque_on"]).any(axis=1)
        assert limp[-1]
        assert np.abs(fold["joint_position"][limp] - PARK)[:, :5].max() < 0.1
        assert not rig.driver.status().faults
        rig.run(0.3)
        assert not motors.on.any()


@pytest.mark.parametrize("rig", [TIDY], indirect=True)
def test_goals_keep_to_the_limits_of_speed_and_angle(rig):
    armed(rig).target = np.array([9.0, *RAISED[1:]])
    goals = logged(rig, 0.9)["joint_goal"]
    assert speeds(rig, goals).max() == pytest.approx(SPEED_LIMIT, abs=0.15)  # a count is 0.14
    assert goals[-1, 0] == pytest.approx(HIGH[0], abs=0.002)
    for _ in range(12):  # the driver's process is held up
        rig.twin.step()
    rig.target = RAISED
    assert np.abs(np.diff(logged(rig, 0.1)["joint_goal"], axis=0)).max() < 0.08


def test_a_distant_target_is_approached_gently_after_homing(rig):
    moving(rig).driver.home()
    assert rig.driver.status().phase == "homing"
    rig.run(3, lambda: rig.driver.status().mode is Mode.ACTIVE)
    assert rig.driver.goal == pytest.approx(HOME, abs=0.002)
    assert speeds(rig, logged(rig, 0.3)["joint_goal"]).max() == pytest.approx(1, abs=0.15)


def cause(rig, fault):
    if fault == "estop":
        rig.driver.estop()
    elif fault == "hot":
        rig.twin.firmware.memory[1][63] = 66
    elif fault == "camera":
        rig.driver.report(Fault("camera", "the camera froze"))
    elif fault in ("stale", "nan"):
        rig.target = None if fault == "stale" else np.full(6, np.nan)
    else:
        rig.twin.inject(fault)


@pytest.mark.parametrize(
    ("fault", "words", "parks"),
    [
        ("bad_checksum:wrist_flex", "bad checksum, most from wrist_flex (servo 4)", False),
        ("silent_servo:gripper", "from gripper (servo 6) in 0.22 s", False),
        ("overheated", "elbow_flex (servo 3) reports overheating", False),
        ("nan_sensor", "elbow_flex (servo 3) reports a fault of its angle sensor", False),
        ("brownout:wrist_roll", "wrist_roll (servo 5) has restarted", False),
        ("unplugged", "is unplugged", False),
        ("link_lost", "shoulder_pan (servo 1), shoulder_lift", False),
        ("estop", "emergency stop", False),
        ("hot", "shoulder_lift (servo 2) is at 66 °C", True),
        ("stale", "joint_target is 0.2", True),
        ("nan", "joint_target is NaN", True),
        ("camera", "the camera froze", True),
    ],
)
def test_a_fault_ends_in_a_hold_that_names_it_and_lasts(rig, fault, words, parks):
    cause(moving(rig), fault)
    rig.run(0.26)
    status = rig.driver.status()
    assert status.mode is Mode.SAFE_STOP
    assert words in status.faults[0].message
    rig.run(0.3)
    rig.twin.recover()
    rig.twin.firmware.memory[1][63], rig.target = 30, AWAY
    hold = logged(rig, 0.6)
    assert hold["safe"].all()
    assert hold["torque_on"].all()
    assert np.ptp(hold["joint_position"], axis=0).max() < 0.03
    assert hold["joint_position"][-1, 0] < 1.2
    assert ("reset it" if fault == "estop" else "disarm it") in said(rig.driver.arm())
    rig.driver.reset_estop()
    for _ in range(3):
        rig.driver.disarm()
        after = logged(rig, 0.15)
    assert rig.driver.status().phase == ("parking" if parks else "passive")
    assert after["safe"].all() != parks
    assert after["torque_on"].all()
    if not parks:
        assert not rig.driver.arm()
        again = logged(rig, 0.5)
        assert rig.driver.status().phase == "homing"
        assert np.abs(np.diff(again["joint_goal"][:, :4], axis=0)).max() < 0.035  # 3 periods


def test_a_servo_that_went_limp_is_sent_no_more_goals(rig):
    moving(rig).twin.firmware.goal_engages = False
    rig.twin.inject("brownout:wrist_roll")
    rig.step()
    rig.twin.firmware.goal_engages = True
    assert not logged(rig, 0.3)["torque_on"][:, 4].any()
    assert rig.driver.status().mode is Mode.SAFE_STOP


def test_a_blocked_joint_stops_pushing_but_the_jaw_may_squeeze(rig):
    armed(rig).twin.move_by_hand(HOME)
    rig.target = np.array([*HOME[:5], 0.0])
    rig.run(2.4)
    assert rig.driver.status().details["gripper protection"] == "acting"
    assert rig.driver.status().mode is Mode.ACTIVE
    rig.target[0] = 1.0
    rig.run(0.5)
    assert "shoulder_pan (servo 1) is stuck" in said(rig.driver.status().faults)
    assert rig.twin.truth()["joint_goal"][[0, 5]] == pytest.approx([0.1, 0], abs=0.003)


def test_an_obstacle_on_the_way_to_parking_keeps_the_torque_on(rig):
    armed(rig).driver.disarm()
    rig.run(1.5)
    rig.twin.move_by_hand(np.add(PARK, [0, 0.2, 0, 0, 0, 0]))
    rig.run(2)
    assert "shoulder_lift (servo 2) is stuck 0.20" in said(rig.driver.status().faults)
    assert passive(rig)
    assert rig.twin.truth()["torque_on"].all()


@pytest.mark.parametrize(
    ("calibration", "options", "words"),
    [
        (dataclasses.replace(TWIN, checked=False), {}, "run realward-arm calibrate"),
        (
            dataclasses.replace(NOMINAL, checked=True),
            {},
            "shoulder_pan (servo 1) holds the homing_offset -1310, but the calibration has 0",
        ),
        (TWIN, {"dry_run": True}, "dry run"),
        (TWIN, {"manifest": dataclasses.replace(chunked(4, 2), robot="go2")}, "'go2'"),
    ],
)
def test_it_refuses_to_arm_and_writes_nothing(rig, calibration, options, words):
    rig.driver = So101Driver(rig.bus, calibration, **options)
    rig.run(0.1)
    assert words in said(rig.driver.arm())
    for action in (rig.driver.estop, rig.driver.disarm):
        rig.run(0.1)
        action()
    rig.run(0.1)
    assert rig.twin.firmware.writes == 0


def test_it_needs_a_live_policy_and_servos_that_take_their_settings(rig):
    rig.target = None
    rig.run(0.1)
    assert "joint_target has not arrived" in said(rig.driver.arm())
    rig.target = np.array(HOME)
    rig.run(0.1)
    assert not rig.driver.arm()
    firmware, write = rig.twin.firmware, rig.twin.firmware._write
    firmware._write = lambda joint, at, data: (joint, at) == (5, 48) or write(joint, at, data)
    rig.run(2, lambda: passive(rig))
    assert "gripper (servo 6) keeps 1000 in its register 48" in said(rig.driver.status().faults)
    assert not rig.twin.truth()["torque_on"].any()


ACTIONS = ["arm", "arm", "disarm", "estop", "reset_estop", "home"]
ACTIONS += ["recover", "unplugged", "silent_servo"]


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(1, 45)), min_size=3, max_size=7))
def test_no_order_of_events_drops_the_arm_or_jerks_it(events):
    with ArmLockstep(default_twin()) as rig:
        place(rig, RAISED)
        rig.driver.arm()
        was_on = np.zeros(6, bool)
        for action, steps in events:
            if hasattr(rig.driver, action):
                getattr(rig.driver, action)()
            else:
                rig.twin.recover() if action == "recover" else rig.twin.inject(action)
            log = logged(rig, steps / 90)
            on, lead = log["torque_on"], np.abs(log["joint_goal"] - log["joint_position"])
            assert (on >= was_on).all()  # it is held in the air, so it is never parked
            assert (lead * on)[:, :5].max() < 0.6
            was_on = on[-1]


def test_the_leader_only_reads(rig):
    leader = rig.driver = Leader(rig.bus, TWIN)

    def pose():
        for _ in range(15):
            found = leader.step()
            for _ in range(6):
                rig.twin.step()
        return found

    rig.twin.move_by_hand(RAISED)
    assert pose() == pytest.approx(RAISED, abs=0.001)
    rig.twin.inject("silent_servo")
    assert pose() is None
    assert "elbow_flex (servo 3)" in said(leader.problems())
    rig.twin.recover()
    rig.twin.firmware.memory[1][40] = 1
    assert pose() is None
    assert "shoulder_lift (servo 2) has its torque on" in said(leader.problems())
    assert rig.twin.firmware.writes == 0


def test_a_port_that_cannot_be_used_and_one_that_nobody_reads(rig):
    Path("notes.txt").touch()
    for port, words in (
        ("", "needs its serial port"),
        ("missing", "No such file"),
        ("notes.txt", "Is it a serial port"),
        (str(rig.twin.port), "Another program"),
    ):
        with pytest.raises(InputError, match=words):
            Bus(port)
    ends = os.openpty()
    bus = Bus(os.ttyname(ends[1]))
    for _ in range(1000):  # far more than its buffer holds
        bus.send(bytes(250))
    assert (bus.receive(), bus.problem) == ([], "")
    bus.close()
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("zero_at", [-1.5, 1.5])
def test_a_roll_whose_counts_wrap_around_is_neither_followed_nor_armed(rig, zero_at):
    """The zero lies far from the middle count, so a reading can be of 4 rad."""
    zeros = list(TWIN.zeros)
    zeros[4] += TWIN.signs[4] * zero_at * 4096 / (2 * np.pi)
    lopsided = dataclasses.replace(TWIN, zeros=tuple(zeros))
    place(rig, [*HOME[:4], -np.sign(zero_at) * 2.5, HOME[5]])
    rig.run(0.6)
    rig.driver = So101Driver(rig.bus, lopsided)
    rig.run(0.3)
    assert "wrist_roll (servo 5) is" in said(rig.driver.arm())
    leader = Leader(rig.bus, lopsided)
    for _ in range(15):
        pose = leader.step()
        for _ in range(6):
            rig.twin.step()
    assert pose is None
    assert "rolled too far" in said(leader.problems())

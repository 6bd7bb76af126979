"""What the arm rides out, whom it gives way to, and how it keeps off the table."""

import dataclasses
import os
import subprocess
from pathlib import Path

import mujoco
import numpy as np
import pytest

from realward.families.arm.lockstep import ArmLockstep
from realward_hardware.drivers.so101 import protocol
from realward_hardware.drivers.so101.calibration import TWIN
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.errors import InputError
from realward_hardware.robots.arm import HIGH, HOME, JOINT_POSITION, JOINT_TARGET, LOW
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.supervisor import Mode
from realward_sim.arm.model import geoms_of, scene_spec
from so101_bench import AWAY, armed, logged, moving, passive, place, said
from so101_helpers import chunked, default_twin


@pytest.fixture
def rig():
    with ArmLockstep(default_twin()) as made:
        yield made


def mode(rig):
    return rig.driver.status().mode


def test_a_corrupt_reply_is_a_lost_one_and_the_default_twin_sends_some(rig):
    armed(rig).twin.inject("bad_checksum")
    rig.run(0.03)
    rig.twin.recover()
    injected = int(rig.driver.status().details["bad checksums"])
    rig.run(4)
    assert 0 < injected < int(rig.driver.status().details["bad checksums"])
    assert mode(rig) is Mode.ACTIVE


@pytest.mark.parametrize("paused", ["driver", "link", "policy"])
def test_a_pause_of_120_ms_is_ridden_out_without_a_leap(paused):
    with ArmLockstep(default_twin()) as rig:
        armed(rig).target = AWAY
        before = logged(rig, 0.2)["joint_goal"][-1]
        if paused == "driver":
            for _ in range(11):
                rig.wait()
        elif paused == "link":
            rig.twin.inject("link_lost")
            rig.run(0.12)
            assert "waiting for shoulder_pan" in rig.driver.status().warnings[0]
            rig.twin.recover()
        else:
            rig.target = None
            rig.run(0.12)
            rig.target = AWAY
        goals = logged(rig, 0.3)["joint_goal"]
        assert mode(rig) is Mode.ACTIVE and goals[-1, 0] > before[0] + 0.2
        assert np.abs(np.diff(goals, axis=0)).max() < 0.21  # the 0.06 s before the goals wait


def test_the_other_joints_wait_for_a_servo_that_drops_out(rig):
    moving(rig).twin.inject("silent_servo:wrist_flex")
    pan = logged(rig, 0.17)["joint_goal"][:, 0]
    assert mode(rig) is Mode.ACTIVE and np.ptp(pan[-6:]) == 0


def test_the_emergency_stop_latches_and_is_confirmed_only_by_servos_that_hold(rig):
    moving(rig).driver.estop()
    assert rig.driver.unconfirmed_stop()
    rig.driver.disarm()
    rig.run(1, lambda: not rig.driver.unconfirmed_stop())
    assert np.abs(rig.twin.physics.shaft_speeds).max() < 0.2
    assert mode(rig) is Mode.SAFE_STOP and not rig.driver.unconfirmed_stop()
    rig.twin.inject("brownout")
    rig.run(0.1)
    assert rig.driver.unconfirmed_stop() == "elbow_flex (servo 3) is not holding"
    rig.twin.inject("silent_servo:gripper")
    rig.run(0.25)
    assert rig.driver.unconfirmed_stop() == "gripper (servo 6) did not answer"
    writes = rig.twin.firmware.writes
    rig.driver.reset_estop()
    rig.run(0.5)
    assert passive(rig) and rig.twin.firmware.writes == writes


def test_an_emergency_stop_that_is_reset_at_once_still_ends_parking(rig):
    armed(rig).driver.disarm()
    rig.run(0.8)
    rig.driver.estop()
    rig.driver.reset_estop()
    log = logged(rig, 0.6)
    assert np.ptp(log["joint_goal"][5:], axis=0).max() == 0 and log["torque_on"].all()
    assert rig.driver.status().phase == "passive"


def test_it_gives_way_to_a_program_that_opens_its_port_without_a_lock(rig):
    def rival():
        end = os.open(rig.twin.port, os.O_RDWR | os.O_NOCTTY)
        process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[end])
        os.close(end)
        return process

    rig.run(0.2)
    with rival() as process:
        assert f"is also open in cat (pid {process.pid})" in said(rig.driver.arm())
    assert rig.twin.firmware.writes == 0
    armed(rig)
    with rival():
        rig.run(len([*Path("/proc").iterdir()]) / 30, lambda: mode(rig) is Mode.SAFE_STOP)
    assert "is also open in cat" in said(rig.driver.status().faults)


def test_it_gives_way_to_goals_that_it_did_not_write(rig):
    def interfere(seconds):
        """Each of its goals lands just after the driver's own, and before the reading."""
        answer = rig.twin.firmware.answer
        counts = iter(range(2100, 2400))

        def overwritten(packet, deaf):
            if packet.code == protocol.SYNC_READ:
                foreign = protocol.sync_write(protocol.GOAL, {1: next(counts)})
                answer(*protocol.Parser().feed(foreign), deaf)
            return answer(packet, deaf)

        rig.twin.firmware.answer = overwritten
        rig.run(seconds)
        rig.twin.firmware.answer = answer

    armed(rig)
    interfere(0.1)
    words = "another program is writing goals to shoulder_pan"
    assert words in said(rig.driver.status().faults)
    rig.driver.disarm()
    interfere(1.5)
    assert passive(rig) and words in said(rig.driver.arm())
    rig.run(1.2)
    assert not rig.driver.arm()


def trained_on(supply):
    config = {"task": {"kind": "arm", "randomise": {"supply": supply}}}
    channels = {"inputs": (JOINT_POSITION,), "outputs": (JOINT_TARGET,), "chunk_steps": 0}
    return dataclasses.replace(chunked(1, 1), provenance={"config": config}, **channels)


@pytest.mark.parametrize(("supply", "volts"), [(None, 5), ([4.5, 7.4], 12)])
def test_it_refuses_a_supply_that_its_policy_was_not_trained_for(supply, volts):
    with ArmLockstep(default_twin(voltage=volts)) as rig:
        rig.driver = So101Driver(rig.bus, TWIN, manifest=trained_on(supply))
        rig.run(0.2)
        assert f"the supply is at {volts:.1f} V" in said(rig.driver.arm())


def test_it_rides_out_a_sag_and_can_park_after_a_lasting_one():
    with ArmLockstep(default_twin(voltage=5)) as rig:
        rig.driver = So101Driver(rig.bus, TWIN, manifest=trained_on([5, 7.4]))
        motors = armed(rig).twin.physics.motors
        motors.unloaded_voltage = 4.2
        rig.run(0.8)
        assert (mode(rig), rig.driver.status().warnings) == (Mode.ACTIVE, ["the supply is sagging"])
        rig.run(0.4)
        assert "trained for 5 to 7.4 V" in said(rig.driver.status().faults)
        rig.driver.disarm()
        assert rig.driver.status().phase == "parking"


def test_neither_homing_nor_parking_opens_a_jaw_that_grips(rig):
    armed(rig).target = np.array([0.5, *HOME[1:5], -0.1])
    rig.run(0.9)
    rig.driver.home()
    jaw = logged(rig, 3, lambda: mode(rig) is Mode.ACTIVE)["joint_goal"][:, 5]
    rig.driver.disarm()
    jaw = [*jaw, *logged(rig, 5, lambda: passive(rig))["joint_goal"][:, 5]]
    assert jaw == pytest.approx([-0.1] * len(jaw), abs=0.002)
    assert not rig.twin.truth()["torque_on"].any()


class Table:
    """Heights by MuJoCo's own kinematics, and the boxes of the arm's model."""

    def __init__(self):
        self.model = scene_spec({}).compile()
        self.data = mujoco.MjData(self.model)
        self.boxes = geoms_of(self.model, "lower_arm", "wrist", "gripper", "jaw")

    def clearance(self, pose):
        data, boxes = self.data, self.boxes
        data.qpos[:6] = pose
        mujoco.mj_kinematics(self.model, data)
        depths = (np.abs(data.geom_xmat[boxes, 6:]) * self.model.geom_size[boxes]).sum(axis=1)
        return (data.geom_xpos[boxes, 2] - depths).min()


def test_a_hand_that_is_tucked_in_low_rises_before_it_swings_home(rig):
    """A straight line from here goes 1.7 cm into the table."""
    place(rig, start := [1.0, 0.2, 1.3, 1.5, 0.0, 0.3])
    rig.run(0.2)
    table = Table()
    assert min(map(table.clearance, np.linspace(start, HOME))) < -0.01 < 0 < table.clearance(start)
    assert not rig.driver.arm()
    rig.run(1, lambda: rig.driver.status().phase != "engaging")
    rig.twin.move_by_hand(None)
    goals = logged(rig, 9, lambda: mode(rig) is not Mode.RAMP)["joint_goal"]
    heights = np.array([table.clearance(goal) for goal in goals])
    assert mode(rig) is Mode.ACTIVE and heights.min() > 0
    assert heights[goals[:, 0] < 0.99].min() > 0.04


def test_from_any_low_pose_the_way_home_keeps_off_the_table_or_there_is_none():
    from realward_hardware.safety.arm_paths import way_home

    table, poses = Table(), np.random.default_rng(7).uniform(LOW, HIGH, (1500, 6))
    low = [pose for pose in poses if 0.005 < table.clearance(pose) < 0.12]
    ways = [[pose, *way] for pose in low if (way := way_home(pose))]
    assert len(ways) > 0.95 * len(low) > 150
    for way in ways:
        path = np.concatenate(np.linspace(way[:-1], way[1:], 20))
        assert min(map(table.clearance, path)) > -0.005


def test_no_limit_can_be_given_in_thousandths_or_degrees():
    for name, value in vars(ArmLimits()).items():
        with pytest.raises(InputError, match=name):
            ArmLimits(**{name: value * 57.3})

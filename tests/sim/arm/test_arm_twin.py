"""The arm's twin against physical values, and its mission."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest

from realward.families.arm.lockstep import ArmLockstep
from realward.families.arm.mission import ManipulateMission
from realward_hardware.errors import InputError
from realward_hardware.robots.arm import HOME
from realward_sim.arm.kinematics import Pose
from realward_sim.arm.layouts import Layouts
from realward_sim.arm.model import scene_spec
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from so101_helpers import chunked, config, default_twin, demonstrating


def mission(**changes):
    return ManipulateMission(**config("mission/arm") | {"seconds": 6} | changes)


def test_it_sags_by_gravity_over_the_identified_gain_and_has_play():
    twin, pose = default_twin(voltage=7.4, supply_resistance=0), np.zeros(6)
    twin.advance({"joint_target": pose}, 1.5)
    weight = Pose.of(twin.shafts[None]).holding_torque()[0]
    assert -twin.shafts[1:4] == pytest.approx(weight[1:4] / 8.9, abs=0.008)  # friction holds 0.006
    play = twin.truth()["joint_position"] - twin.shafts
    assert play[1:4] == pytest.approx(math.radians(0.25), abs=3e-4)
    counts = twin.sense()["joint_position"] * 4096 / math.tau
    assert counts == pytest.approx(np.rint(counts))


@pytest.mark.parametrize(("voltage", "rpm"), [(6, 42), (7.4, 52), (12, 3400 / 4096 * 60)])
def test_its_top_speed_is_the_data_sheets_or_else_the_firmwares(voltage, rpm):
    twin = default_twin(voltage=voltage, supply_resistance=0)
    pose = np.array([*HOME[:4], -2.7, HOME[5]])
    twin.advance({"joint_target": pose}, 1.2)
    twin.advance({"joint_target": pose * [1, 1, 1, 1, -1, 1]}, 0.8)
    assert twin.shaft_speeds[4] * 60 / math.tau == pytest.approx(rpm, rel=0.05)


def test_its_supply_sags_by_ohms_law_under_a_stalled_servo():
    twin = default_twin(voltage=5, supply_resistance=0.5)
    twin.move_by_hand(HOME)
    twin.advance({"joint_target": np.add(HOME, [1, 0, 0, 0, 0, 0])}, 1)
    # At a duty of 0.97, the supply sees the winding's 2.676 ohms over that squared.
    assert twin.motors.voltage == pytest.approx(5 * 2.844 / (2.844 + 0.5), abs=0.01)


def test_frames_have_noise_unless_frozen_and_the_port_comes_and_goes():
    twin = ArmSerialTwin(default_twin(), Path("port"))
    first, second = (twin.frames()["wrist"].astype(float) for _ in range(2))
    assert 2 < (first - second).std() < 3.5  # 2.83
    twin.inject("frozen_camera")
    assert (twin.frames()["wrist"] == second).all()
    twin.inject("unplugged")
    assert not Path("port").is_symlink()
    twin.recover()
    assert Path("port").is_char_device()
    assert twin.instruction != twin.new_layout(1) == twin.instruction
    with pytest.raises(InputError, match="File exists"):
        ArmSerialTwin(twin.physics, Path("port"))
    with pytest.raises(InputError, match="gripper"):
        twin.inject("silent_servo:griper")
    twin.close()


def test_the_demonstrator_puts_an_object_in_the_bowl_through_the_driver():
    with ArmLockstep(
        twin := default_twin(2, voltage=7.4)
    ) as rig:  # as its allowance for gravity assumes
        assert not rig.arm()
        rig.twin.frames = dict  # it needs none
        assert twin.layout.skill == "place"
        assert rig.attempt(chunked(1, 1), demonstrating(twin), 0, 6).success
        twin.new_layout(2)
        assert not twin.truth()["success"]


@pytest.mark.parametrize(("latency", "dry"), [(0.4, False), (0.5, True)])
def test_late_chunks_that_disagree_are_joined_within_the_speed_limit(latency, dry):
    sides = iter([0.4, -0.4] * 9)

    def think(_):
        return {"joint_target": np.tile([next(sides), *HOME[1:]], (24, 1))}

    with ArmLockstep(twin := default_twin()) as rig:
        assert not rig.arm()
        episode = rig.attempt(chunked(24, 8), think, latency, 1.5)
    assert episode.log["join"].argmax() == round(latency * 30)
    found = mission(latency=latency).judge([episode], [twin.layout], 0.5, 30.0)
    reasons = " ".join(found.failures)
    assert "success_rate is 0, below" in reasons
    assert "training simulator's 0.5" in reasons
    assert ("ran dry" in reasons, "was stopped" in reasons) == (dry, dry)
    if not dry:
        assert found.metrics["max_requested_join_step"] == pytest.approx(0.8)
        assert found.metrics["max_join_step"] == pytest.approx(0.1, abs=0.002)
        slower = mission(limits={"max_speed": 2, "max_tracking_error": 0.25})
        assert "jumped" in slower.judge([episode], [twin.layout], 0, 30.0).failures[-1]


@pytest.mark.parametrize("delay", [None, [0.02, 0.08]])
def test_its_reference_has_the_same_layouts_and_no_servo_delay(delay):
    task = copy.deepcopy(config("task/arm"))
    task["randomise"]["servos"] |= {"delay": delay, "friction": [0.03, 0.1]}
    twin = default_twin(task=task)
    words, reference = twin.new_layout(3), mission().reference_task(twin)
    drawn = Layouts(scene_spec(twin.arm.mounted).compile(), reference, twin.arm.mounted)
    layout = drawn.draw(3, twin.layout.skill)
    assert (layout.instruction, layout.physics.get("delay", 0)) == (words, 0)
    np.testing.assert_array_equal(layout.looks["geom_rgba"], twin.layout.looks["geom_rgba"])

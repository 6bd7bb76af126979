"""The arm's launch file, and the verdict on a fault."""

import os
import time

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")
from realward.families.arm.scenario import holds_still
from realward.families.arm.wired_twin import full_size
from realward.rehearsal.ros import launch_file
from realward.rehearsal.ros.trial import Trial
from realward_hardware.perception.images import central_square
from realward_ros.robots.arm_link import is_live


def test_the_twin_is_the_default_and_only_a_port_replaces_it(tmp_path):
    def launch(**arguments):
        found = launch_file.commands(launch_file.path_of("so101"), arguments, tmp_path)
        given = yaml.safe_load((tmp_path / "driver_node.yaml").read_text())
        return found, given["/**"]["ros__parameters"]["port"]

    found, port = launch(checkpoint="my run")
    assert ({*found}, port) == ({"twin", "driver_node", "inference_node", "tf_node"}, "twin")
    assert "policy=my run" in found["twin"]
    found, port = launch(bundle="b", port="/dev/ttyACM0", inference="false", tf="none")
    assert ({*found}, port) == ({"driver_node"}, "/dev/ttyACM0")


@pytest.mark.parametrize("pixels", [48, 96])
def test_the_twins_images_are_a_webcams_size_and_crop_back_to_trainings(pixels):
    frame = np.random.default_rng(0).integers(0, 256, (pixels, pixels, 3), np.uint8)
    assert full_size(frame).shape == (480, 640, 3)
    np.testing.assert_array_equal(central_square(full_size(frame), pixels), frame)


def test_a_link_that_is_older_than_its_terminal_is_not_a_twins(tmp_path):
    ours, theirs = os.openpty()
    (link := tmp_path / "port").symlink_to(os.ttyname(theirs))
    assert is_live(link)
    os.utime(link, ns=(0, time.time_ns() - 10**10), follow_symlinks=False)
    assert not is_live(link)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("goal", "changes", "failure"),
    [
        ([0, 1, 2, 2, 2], {}, None),
        ([0, 1, 2, 2, 3], {}, "took 0.900 s"),
        ([1, 1, 1, 1, 1], {}, "not moving"),
        ([1, 1.001, 1.001, 1.001, 1.001], {}, "not moving"),
        ([0, 1, 2, 2, 2], {"torque_on": np.zeros((5, 6), bool)}, "lost its torque"),
        ([0, 1, 2, 2, 2], {"joint_position": np.zeros((5, 6))}, "did not hold"),
    ],
)
def test_the_verdict_on_a_hold_can_fail(goal, changes, failure):
    goals = np.outer(goal, np.ones(6))
    log = {"time": np.array([9.5, 9.9, 10.1, 10.5, 10.9]), "torque_on": np.ones((5, 6), bool)}
    log |= {"joint_goal": goals, "joint_position": goals} | changes
    trial = Trial("estop", 10, log, [(9, "active"), (10.05, "safe stop")], False, "", ended=11)
    _, failures = trial.verdict(0.25, holds_still)
    assert [failure in text for text in failures] == [True] * bool(failure)

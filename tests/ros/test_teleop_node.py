"""The real command in real time: two twins, a camera on a topic, and keys on a terminal."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
from sensor_msgs.msg import Image

from realward.rehearsal.ros import loopback
from realward.rehearsal.ros.operator import Operator
from realward_hardware.drivers.so101.calibration import TWIN
from realward_hardware.lerobot.so101 import So101Dataset
from realward_hardware.robots.arm import HOME
from realward_ros.topics import images
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from so101_helpers import default_twin

WORDS = "--port follower --calibration arm.json --leader-port leader --leader-calibration arm.json"
WORDS += " --camera front=/lab/front --out set --task wave"


def test_an_episode_from_a_topic_survives_a_frozen_camera_and_ctrl_c(tmp_path):
    TWIN.write(Path("arm.json"))
    log, random = Path("log"), np.random.default_rng(0)
    with ExitStack() as stack:
        stack.enter_context(loopback.environment(loopback.spare_domains()[0], tmp_path))
        operator = stack.enter_context(closing(Operator("/lab")))
        publisher = operator.node.create_publisher(Image, "front", 1)
        follower, leader = twins = [
            stack.enter_context(closing(ArmSerialTwin(default_twin(), Path(port))))
            for port in ("follower", "leader")
        ]
        leader.move_by_hand(np.array(HOME))
        keys, terminal = (stack.enter_context(os.fdopen(end, "wb", 0)) for end in os.openpty())
        argv = [sys.executable, "-m", "realward_ros.teleop_node", *WORDS.split()]
        output = stack.enter_context(log.open("w"))
        process = subprocess.Popen(argv, stdin=terminal, stdout=output, stderr=output)
        stack.callback(process.wait)
        stack.callback(process.kill)

        def serve(until, noise=4, seconds=20.0):
            began = time.monotonic()
            for step in range(round(seconds / follower.period)):
                time.sleep(max(began + step * follower.period - time.monotonic(), 0))
                for twin in twins:
                    twin.step()
                if step % 6 == 0:
                    blue_first = random.integers(0, noise + 1, (48, 64, 3)) + [20, 100, 200]
                    message = images.image(blue_first.astype(np.uint8))
                    message.encoding = "bgr8"
                    publisher.publish(message)
                    if until and until in log.read_text():
                        return
            assert not until, log.read_text()

        serve("Ready")
        keys.write(b"f")
        serve("following")
        keys.write(b"s")
        serve(None, seconds=0.5)
        keys.write(b"ks")
        serve("the camera front is frozen", noise=0)
        process.send_signal(signal.SIGINT)
        serve("torque may be on")
        assert process.wait(10) == 130 and follower.truth()["torque_on"].all()
    (episode,) = So101Dataset("set", {"front": 8})
    assert 10 <= len(episode.joint_target) <= 20
    np.testing.assert_allclose(episode.joint_target[-1, :5], HOME[:5], atol=0.01)
    np.testing.assert_allclose(episode.frames["front"].mean((0, 1, 2)), [202, 102, 22], atol=4)

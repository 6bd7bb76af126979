"""From a Go2's LowState to its LowCmd through both nodes, beside a bare rclpy round trip.

Takes the keys of `realward rehearse`; mission.episodes=30 walks for ten minutes.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from sensor_msgs.msg import JointState

from realward import cli
from realward.artifacts.results import RESULT
from realward.rehearsal.ros import loopback
from realward.rehearsal.ros.cpu_idle_guard import cores_awake
from realward_hardware.robots.go2 import JOINTS

TRIPS, RATE_HZ = 500, 50


def echo() -> None:
    rclpy.init(args=[])
    node = rclpy.create_node("echo")
    node.create_subscription(
        JointState, "there", node.create_publisher(JointState, "back", 1).publish, 1
    )
    rclpy.spin(node)


def round_trips() -> list[float]:
    """In ms, between two processes that do nothing else."""
    rclpy.init(args=[])
    node, answers, times = rclpy.create_node("caller"), [], []
    publisher = node.create_publisher(JointState, "there", 1)
    node.create_subscription(JointState, "back", answers.append, 1)
    message = JointState(name=JOINTS, position=[0.0] * 12, velocity=[0.0] * 12)
    with subprocess.Popen([sys.executable, __file__, "--echo"]) as peer:
        while len(times) < TRIPS and peer.poll() is None:
            answers.clear()
            began = time.perf_counter()
            publisher.publish(message)
            rclpy.spin_once(node, timeout_sec=0.5)
            times += [1000 * (time.perf_counter() - began)] * len(answers)
            time.sleep(1 / RATE_HZ)
        peer.kill()
    rclpy.shutdown()
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with loopback.environment(loopback.spare_domains()[0], Path(folder)), cores_awake():
            bare = np.percentile(round_trips(), [50, 99])
        words = ["policy=go2", "ros=true", "mission.episodes=3", *sys.argv[1:], f"out={folder}/out"]
        status = cli.run(["rehearse", *words])
        result = Path(folder, "out", RESULT)  # a walk that ended in a false stop has one too
        metrics = json.loads(result.read_bytes())["metrics"] if result.exists() else {}
    if metrics.get("latency_median_ms") is None:
        sys.exit(status or "The rehearsal measured no latency.")
    for name, theirs in zip(("median", "p99"), bare, strict=True):
        ours = metrics[f"latency_{name}_ms"]
        print(
            f"{name}: {ours:.2f} ms, {ours / theirs:.1f} times a bare round trip of {theirs:.2f} ms"
        )
    sys.exit(status)


if __name__ == "__main__":
    echo() if "--echo" in sys.argv else main()

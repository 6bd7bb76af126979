"""The share of full-size frames that reach a node, by each transport.

python benchmarks/ros_images.py [WIDTH HEIGHT [SECONDS]]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from sensor_msgs.msg import Image

from realward.rehearsal.ros import loopback
from realward_ros import discovery, node
from realward_ros.topics import images

RATE_HZ = 30


def camera(width: int, height: int, frames: int) -> None:
    rclpy.init(args=[])
    publisher = rclpy.create_node("camera").create_publisher(Image, "image", 1)
    frame = images.image(np.zeros((height, width, 3), np.uint8))
    while not publisher.get_subscription_count():
        time.sleep(0.05)
    began = time.monotonic() + 1
    for number in range(frames):
        time.sleep(max(began + number / RATE_HZ - time.monotonic(), 0))
        publisher.publish(frame)
    time.sleep(0.5)
    rclpy.shutdown()


def arrivals(width: int, height: int, frames: int) -> list[float]:
    """When each frame came to a subscription like the nodes' own."""
    rclpy.init(args=[])
    reader, times = rclpy.create_node("reader"), []
    reader.create_subscription(
        Image, "image", lambda _: times.append(time.monotonic()), node.NEWEST
    )
    words = [sys.executable, __file__, "--camera", *map(str, (width, height, frames))]
    profile = Path(os.environ[discovery.PROFILE]).with_name("camera.xml")
    with subprocess.Popen(words, env=os.environ | {discovery.PROFILE: str(profile)}) as sender:
        while sender.poll() is None:
            rclpy.spin_once(reader, timeout_sec=0.1)
    rclpy.shutdown()
    return times


def main(width: int = 1280, height: int = 720, seconds: int = 30) -> None:
    frames = seconds * RATE_HZ
    host = discovery.THIS_HOST
    memory = discovery.fast_dds_profile(host, shared_memory=True, socket_bytes=0)
    usual = memory.replace(str(discovery.SEGMENT_BYTES), str(512 << 10))  # ROS 2's own size
    sockets = discovery.fast_dds_profile(host, False, discovery.SOCKET_BYTES)
    for name, profiles in {
        "ROS 2's own sizes": (usual, usual),
        "the nodes' shared memory, and a camera with their profile": (memory, memory),
        "the nodes' sockets, and a camera with ROS 2's own sizes": (sockets, usual),
    }.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            loopback.environment(loopback.spare_domains()[0], Path(folder)),
        ):
            Path(os.environ[discovery.PROFILE]).write_text(profiles[0])
            Path(folder, "camera.xml").write_text(profiles[1])
            words = [sys.executable, __file__, "--reader", *map(str, (width, height, frames))]
            times = np.array(subprocess.check_output(words).split(), float)
        gap = np.diff(times).max() if len(times) > 1 else np.inf
        print(f"{name}: {len(times)} of {frames} frames; longest gap {gap:.2f} s")


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word.isdigit()]
    if "--camera" in sys.argv:
        camera(*numbers)
    elif "--reader" in sys.argv:
        print(*arrivals(*numbers))
    else:
        main(*numbers)

"""`obstacles_node`: turns a car's `points` into tracked boxes. It falls silent if it cannot."""

import dataclasses
import time
from collections import deque
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from realward_hardware.drivers.car import odometry
from realward_hardware.drivers.car.surroundings import is_sound
from realward_hardware.errors import InputError
from realward_hardware.pacing import Latencies
from realward_hardware.perception.tracker import Tracker
from realward_hardware.robots.car import Body
from realward_ros import node
from realward_ros.topics import messages
from realward_ros.topics.points import Mount

MAX_GAP = 0.25  # s between the stamps of a cloud and of the nearest odometry
SILENT_SECONDS = 1.0


class ObstaclesNode(node.Program):
    """Clusters each point cloud, and tracks the clusters in the odometry's frame."""

    def __init__(self) -> None:
        super().__init__("obstacles_node")
        # These raise InputError if SciPy or visualization_msgs is missing.
        from realward_hardware.perception.clusters import find_clusters
        from realward_ros.robots import car_link, car_messages

        self._find, self._car_messages = find_clusters, car_messages
        chassis, self._mount = car_link.chassis_of(self), Mount(self)
        self._ahead = car_link.centre_ahead(self, chassis)
        self._size = chassis.length, chassis.width
        self.refuse_unknown_parameters()
        self._tracker, self._latencies = Tracker(), Latencies()
        self._places: deque[tuple[float, str, Body]] = deque(maxlen=100)  # stamp, frame, the car
        self._problem, self._count, self._stamp, self._arrived = "", 0, -1.0, -np.inf
        self._boxes = self.publisher(car_messages.MarkerArray, "obstacles")
        self.subscribe(Odometry, "odom", self._on_odometry)
        self._topic = self.subscribe(PointCloud2, "points", self._on_points).topic_name
        self.every(node.DIAGNOSTICS_SECONDS, self._report)

    def _on_odometry(self, message: Any) -> None:
        with np.errstate(all="ignore"):
            ego = odometry.centre_of(messages.read_odometry(message), self._ahead)
        if is_sound(ego):
            header = message.header
            self._places.append((self._car_messages.seconds_of(header), header.frame_id, ego))

    def _on_points(self, message: Any) -> None:
        stamp = self._car_messages.seconds_of(message.header)
        if stamp == self._stamp:
            return
        self._stamp, self._arrived = stamp, time.monotonic()
        try:
            frame, ego = self._place_at(stamp)
            clusters = self._find(self._mount.to_base(message) - [self._ahead, 0, 0], *self._size)
        except InputError as error:
            self._problem = f"{self._topic} cannot be used: {error}"
            return
        obstacles = self._tracker.update(clusters, ego, stamp)
        header = Header(stamp=message.header.stamp, frame_id=frame)
        self._boxes.publish(self._car_messages.boxes(obstacles, header))
        self._problem, self._count = "", len(obstacles)
        self._latencies.note(time.monotonic() - self._arrived)

    def _place_at(self, stamp: float) -> tuple[str, Body]:
        nearest = min(self._places, key=lambda place: abs(place[0] - stamp), default=None)
        if nearest is None or abs(seconds := stamp - nearest[0]) > MAX_GAP:
            raise InputError(f"no odometry is stamped within {MAX_GAP:g} s of it")
        _, frame, ego = nearest
        x, y = ego.x + ego.vx * seconds, ego.y + ego.vy * seconds
        return frame, dataclasses.replace(
            ego, x=x, y=y, heading=ego.heading + ego.yaw_rate * seconds
        )

    def _report(self) -> None:
        silent = time.monotonic() - self._arrived > SILENT_SECONDS
        problem = f"{self._topic} is silent" if silent else self._problem
        values = {"obstacles": str(self._count)}
        values["time p99 (ms)"] = f"{1e3 * self._latencies.percentile(99):.1f}"
        level = DiagnosticStatus.ERROR if problem else DiagnosticStatus.OK
        self.diagnose(level, problem or "running", values)


def main() -> None:
    """Run `obstacles_node`."""
    node.run("obstacles_node", ObstaclesNode)


if __name__ == "__main__":
    main()

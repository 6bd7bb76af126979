"""The car twin as a ROS 2 base, with the sensors, the map and the route that a car would have."""

import gc
import math
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage
from rclpy.executors import SingleThreadedExecutor
from rclpy.time import Time
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header, String

from realward.families.car import drive_file
from realward.rehearsal.ros.wiring import twin_node
from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_hardware.safety.car import Chassis
from realward_hardware.safety.supervisor import Mode
from realward_hardware.vlm import birds_eye
from realward_ros.node import LATCHED, NEWEST
from realward_ros.robots import car_messages
from realward_ros.robots.car_link import MAP_FRAME
from realward_ros.robots.car_messages import TWIN_TOPIC
from realward_ros.topics import images, messages
from realward_sim.driving.records import Trip
from realward_sim.driving.twin import car
from realward_sim.driving.twin.streets import Streets

ODOMETRY_STEPS = 2
WATCHDOG_SECONDS, WATCHDOG_BRAKING = 0.5, 5.0  # of silence, after which the base brakes by itself
HOLDING, FIRM = 2.0, 3.0  # m/s²: its braking when asked for no speed; what counts as `safe`
RUN_OUT = 3  # m
PIXELS = 128
POINT_FLOATS = 8  # in each point, as PCL pads x, y, z and intensity


class CarRosTwin:
    """A `WiredTwin`. The town stands still until the car is armed, as at the start of a route."""

    period = car.PERIOD

    def __init__(
        self,
        streets: Streets,
        namespace: str,
        centre_ahead: float,
        lidar: bool,
        folder: Path | None,
    ) -> None:
        self._streets, self._twin, self._folder = streets, streets.twin, folder
        self._centre, self._lidar = np.array([centre_ahead, 0.0, 0.0]), lidar
        settings = self._twin.settings
        kind, _ = car_messages.base_message(settings.takes, settings.wheelbase)
        self._fault, self._started, self._saved, self._steps = "", False, False, 0
        self._speed, self._limit, self._steering, self._heard_at = 0.0, math.inf, 0.0, -math.inf
        self._grain = np.random.default_rng(0).integers(0, 2, (2 * PIXELS, PIXELS, 3), np.uint8)
        self._acceleration, self._odometry = -WATCHDOG_BRAKING, Odometry()

        node = twin_node(namespace)
        self._node, self._epoch = node, node.get_clock().now().nanoseconds
        topics = {"odom": Odometry, "lights": DiagnosticArray, "image": Image}
        topics |= {"points": PointCloud2} if lidar else {"obstacles": car_messages.MarkerArray}
        self._out = {
            topic: node.create_publisher(type_, topic, 1) for topic, type_ in topics.items()
        }
        self._on_their_way = {topic: deque[tuple[float, Any]]() for topic in topics}
        trip = streets.trip
        node.create_publisher(String, "map", LATCHED).publish(String(data=trip.road_map.opendrive))
        route = car_messages.path(_keypoints(trip), self._header())
        node.create_publisher(PathMessage, "route", LATCHED).publish(route)
        node.create_subscription(kind, TWIN_TOPIC, self._on_command, NEWEST)
        node.create_subscription(String, "mode", self._on_mode, LATCHED)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def step(self) -> None:
        """Apply the newest order, let one period pass, and publish what is due."""
        self._executor.spin_once(timeout_sec=0)
        self._acceleration = self._pedal()
        commands = {"acceleration": self._acceleration, "steering_angle": self._steering}
        self._twin.advance({k: np.array([v]) for k, v in commands.items()}, self.period)
        self._steps += 1
        if self._steps % ODOMETRY_STEPS == 0:
            self._send_odometry()
        in_period = round(self._streets.period / self.period)
        if self._steps % in_period == in_period // 2:  # not in the step that has most to do
            self._send_image()
        if self._steps % in_period == 0:
            if self._started:
                self._streets.advance()
            self._send_surroundings()
            if self._streets.ego_world.finished:
                self._save()
            gc.collect(0)  # Warp's launches make cycles, and the caller turns collection off
        for topic, queue in self._on_their_way.items():
            while queue and queue[0][0] < self._twin.time + self.period:
                self._out[topic].publish(queue.popleft()[1])

    def inject(self, fault: str) -> None:
        """From now on, have this fault."""
        self._fault = fault

    def recover(self) -> None:
        """End the fault."""
        self._fault = ""

    def truth(self) -> dict[str, Array]:
        """The true state. It is `safe` while it brakes firmly, and `on_floor` once at rest."""
        state = self._twin.truth()
        speed = np.hypot(*state["linear_velocity"][:2])
        return {
            "position": state["position"],
            "orientation": state["orientation"],
            "speed": speed,
            "offset": np.array(self._streets.place.offset),
            "safe": np.array(self._acceleration <= -FIRM or self._speed == 0),
            "on_floor": speed < 0.05,
        }

    def close(self) -> None:
        """Save the drive, and leave ROS 2."""
        self._save()
        self._node.destroy_node()
        rclpy.shutdown()

    def _save(self) -> None:
        """Off the loop, where a slow disk would silence the odometry and stop the car."""
        if self._folder and not self._saved:
            self._saved, drive = True, self._streets.ego_world.drive
            threading.Thread(target=drive_file.write, args=(self._folder, drive)).start()

    def _on_mode(self, message: Any) -> None:
        self._started |= message.data in (Mode.RAMP.value, Mode.ACTIVE.value)

    def _on_command(self, message: Any) -> None:
        if self._fault == "link_lost" or not self._twin.delivers():
            return
        self._heard_at = time.monotonic()
        self._speed, steering = car_messages.read_order(message, self._twin.settings.wheelbase)
        if not hasattr(message, "twist"):
            self._steering = steering
            self._limit = abs(getattr(message, "drive", message).acceleration) or math.inf
        elif self._speed > 0:  # a twist cannot say how a standing car's wheels are turned
            self._steering = steering

    def _send(self, topic: str, message: Any) -> None:
        if self._fault != "link_lost" and self._twin.delivers():
            self._on_their_way[topic].append((self._twin.time + self._twin.lateness(), message))

    def _pedal(self) -> float:
        """The base's own speed control."""
        if time.monotonic() - self._heard_at > WATCHDOG_SECONDS:
            return -WATCHDOG_BRAKING
        state = self._twin.truth()
        speed = state["linear_velocity"] @ rotation_matrix(state["orientation"])[:, 0]
        wanted = (self._speed - speed) / Chassis.speed_lag
        wanted = min(wanted, -HOLDING) if self._speed <= 0 else wanted
        low, high = self._twin.car.acceleration
        return float(np.clip(wanted, max(low, -self._limit), min(high, self._limit)))

    def _header(self, frame: str = MAP_FRAME) -> Any:
        stamp = Time(nanoseconds=self._epoch + round(1e9 * self._twin.time))
        return Header(stamp=stamp.to_msg(), frame_id=frame)

    def _send_odometry(self) -> None:
        if self._fault != "stale_sensor":
            state = self._streets.odometry()
            rotation, spin = rotation_matrix(state["orientation"]), state["angular_velocity"]
            state["position"] -= rotation @ self._centre
            state["linear_velocity"] -= rotation @ np.cross(spin, self._centre)
            spin *= math.nan if self._fault == "nan_sensor" else 1
            self._odometry = messages.odometry(state)
            self._odometry.header = self._header()
        self._send("odom", self._odometry)

    def _send_image(self) -> None:
        """The view from above that models are tuned on, with a sensor's noise in its last bit."""
        if not self._out["image"].get_subscription_count():
            return
        seen = {name: rows[0].numpy() for name, rows in self._streets.ego_world.worlds.seen.items()}
        grain = self._grain[self._steps % PIXELS :][:PIXELS]
        message = images.image(birds_eye.draw(seen, PIXELS) ^ grain)
        message.header = self._header(messages.BASE_FRAME)
        self._send("image", message)

    def _send_surroundings(self) -> None:
        self._send("lights", car_messages.lights(self._streets.colours(), self._header()))
        if self._fault == "obstacles_lost":
            return
        if self._lidar:
            cloud = _whole_turn(self._streets.points() + self._centre, self._twin.settings.lidar)
            cloud.header = self._header(messages.BASE_FRAME)
            self._send("points", cloud)
        else:
            self._send("obstacles", car_messages.boxes(self._streets.boxes(), self._header()))


def _whole_turn(points: Array, lidar: car.Lidar) -> Any:
    """As large as a real lidar's message: a point for each ray, and NaN where nothing returned."""
    rows = np.full((len(lidar.elevations) * lidar.columns, POINT_FLOATS), np.nan, "<f4")
    rows[: len(points), :3] = points
    cloud = PointCloud2(height=1, width=len(rows), point_step=rows[0].nbytes, row_step=rows.nbytes)
    cloud.fields = [
        PointField(name=axis, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, axis in enumerate("xyz")
    ]
    cloud.data.frombytes(rows.tobytes())
    return cloud


def _keypoints(trip: Trip) -> Array:
    """They go a little past the finish, since a planned route is rounded down to whole metres."""
    points, lanes, point = trip.road_map.points, trip.road_map.lanes, trip.route.point[-1]
    for _ in range(RUN_OUT):
        lane = points.lane[point]
        if point + 1 < lanes.first[lane + 1]:
            point += 1
        elif lanes.successors[lane]:
            point = lanes.first[lanes.successors[lane][0]] + 1
    return np.vstack([trip.route.position, points.position[point]])

"""Subscribes to the topics that supply some channels, and says what is wrong with each."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState, Joy, PointCloud2
from std_msgs.msg import Float32MultiArray
from trajectory_msgs.msg import MultiDOFJointTrajectoryPoint

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.perception.height_scan import height_scan
from realward_hardware.robots import car
from realward_hardware.robots.arm import IMAGE_PREFIX
from realward_hardware.rotations import rotation_matrix
from realward_ros.node import Program
from realward_ros.topics import camera, instruction, messages
from realward_ros.topics.topic_input import Input

COMMAND_SECONDS = 0.5  # after which a silent velocity or target no longer counts
POINTS_SECONDS = 0.25
TARGETS = ("target_position", "target_velocity", "target_acceleration")


def twist_type(program: Program) -> type:
    return TwistStamped if program.parameter("stamped_cmd_vel", False) else Twist


class Inputs:
    """A policy's channels. The robot's own sensors come first, the one that sets the pace last.

    `encode` embeds sentences, for an `instruction` channel.
    """

    def __init__(
        self,
        program: Program,
        channels: Sequence[Channel],
        max_age: float,
        encode: Callable[[list[str]], Array] | None = None,
    ) -> None:
        left = {channel.name: channel for channel in channels}
        self.sensors: list[Input] = []
        self._others: list[Input] = []

        def add(to: list[Input], topic: str, kind: type, names: Sequence[str], *rest: Any) -> None:
            if wanted := [left.pop(name) for name in names if name in left]:
                to.append(Input(program, topic, kind, wanted, *rest))

        if left and all(channel in car.INPUTS for channel in channels):
            add(self.sensors, "scene", Joy, list(left), messages.read_scene, max_age)
        turning = ("orientation", "angular_velocity")
        if left.keys() & {"position", "linear_velocity"}:
            names = ("position", "linear_velocity", *turning)
            add(self.sensors, "odom", Odometry, names, messages.read_odometry, max_age)
        add(self.sensors, "imu", Imu, turning, messages.read_imu, max_age)
        if joints := [name for name in messages.JOINT_FIELDS if name in left]:
            labels = left[joints[0]].labels
            read = lambda message: messages.read_joints(message, joints, labels)  # noqa: E731
            add(self.sensors, "joint_states", JointState, joints, read, max_age)

        for name in [name for name in left if name.startswith(IMAGE_PREFIX)]:
            pixels, beside = left.pop(name).shape[0], next(reversed(self.sensors), None)
            self._others.append(camera.Camera(program, name, pixels, beside))
        if told := [left.pop(name) for name in instruction.NAMES if name in left]:
            self._others.append(instruction.Instruction(program, told, encode))

        self._mount = Mount(program)
        add(self._others, "points", PointCloud2, ["height_scan"], self._scan, POINTS_SECONDS, True)
        target = MultiDOFJointTrajectoryPoint
        add(self._others, "target", target, TARGETS, messages.read_target, COMMAND_SECONDS)

        # The first that is not silent counts, so a hand on the remote overrules a planner.
        kinds = {"cmd_vel_override": Twist, "cmd_vel": twist_type(program)}
        velocity = left.pop("velocity_command", None)
        self._velocities = [
            Input(program, topic, kind, [velocity], messages.read_twist, COMMAND_SECONDS, True)
            for topic, kind in kinds.items()
            if velocity
        ]
        for name, channel in list(left.items()):
            add(self.sensors, name, Float32MultiArray, [name], _array_reader(channel), max_age)

    @staticmethod
    def declare(program: Program) -> None:
        """Reads the parameters that an arm's inputs have, before its channels are known."""
        twist_type(program)
        camera.options_of(program)
        program.parameter("instruction", "")

    def values(self, now: float) -> dict[str, Array] | None:
        """None unless every channel is fresh and valid. A silent `cmd_vel` is zero."""
        found: dict[str, Array] = {"velocity_command": np.zeros(3)} if self._velocities else {}
        for source in self._in_use(now):
            if (values := source.values(now)) is None:
                return None
            found |= values
        return found

    def arrivals(self, now: float) -> dict[str, float]:
        return {name: source.arrived for source in self._in_use(now) for name in source.names}

    def any_silent(self, now: float) -> bool:
        return any(source.silent(now) for source in self._in_use(now))

    def problems(self, now: float) -> list[str]:
        return [problem for source in self._in_use(now) if (problem := source.problem(now))]

    def warnings(self, now: float) -> list[str]:
        return [text for s in (*self._others, *self._velocities) if (text := s.warning(now))]

    def _in_use(self, now: float) -> list[Input]:
        speaking = [source for source in self._velocities if not source.silent(now)]
        return [*self.sensors, *self._others, *speaking[:1]]

    def _scan(self, message: Any) -> Values:
        now = time.monotonic()
        for values in (source.values(now) for source in self.sensors):
            if values and "orientation" in values:
                points = self._mount.to_base(message)
                return {"height_scan": height_scan(points, values["orientation"])}
        raise InputError("there is no orientation to level its points with")


class Mount:
    """Where the frame of `points` sits on the base."""

    def __init__(self, program: Program) -> None:
        self._frame = program.parameter("points_frame", messages.BASE_FRAME)
        self._position = np.array(program.parameter("points_position", [0.0, 0.0, 0.0]))
        turn = np.array(program.parameter("points_orientation_wxyz", [1.0, 0.0, 0.0, 0.0]))
        if not abs(np.linalg.norm(turn) - 1) < 0.01:
            raise InputError("The parameter points_orientation_wxyz is not a unit quaternion.")
        self._rotation = rotation_matrix(turn / np.linalg.norm(turn))

    def to_base(self, message: Any) -> Array:
        if message.header.frame_id != self._frame:
            raise InputError(
                f"its frame is {message.header.frame_id!r}, but the parameter points_frame is "
                f"{self._frame!r}"
            )
        with np.errstate(invalid="ignore", over="ignore"):
            return messages.read_points(message) @ self._rotation.T + self._position


def _array_reader(channel: Channel) -> Callable[[Any], Values]:
    return lambda message: {channel.name: messages.read_array(message, channel.shape)}

"""Publishes a driver's readings as standard messages."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState, Joy

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.pacing import Pacer
from realward_hardware.robots import car
from realward_ros.node import Program
from realward_ros.topics import messages


class Outlet:
    """One topic. Readings may come in parts: a message goes out once each of them is new."""

    def __init__(
        self, publisher: Any, names: Sequence[str], write: Callable[[Values], Any], rate_hz: float
    ) -> None:
        self._publisher, self._names, self._write = publisher, names, write
        self._pacer = Pacer(rate_hz)
        self._new: dict[str, Array] = {}

    def offer(self, readings: Values, now: float, stamp: Any) -> None:
        self._new |= {name: readings[name] for name in self._names if name in readings}
        if len(self._new) < len(self._names):
            return
        values, self._new = self._new, {}
        if self._pacer.take(now, on_message=True):
            message = self._write(values)
            if hasattr(message, "header"):
                message.header.stamp = stamp
            self._publisher.publish(message)


def outlets(program: Program, sensors: Sequence[Channel], policy_hz: float) -> list[Outlet]:
    """At up to twice the policy's rate. The last sets a policy's pace, so the rest come first."""
    offered = {channel.name: channel for channel in sensors}
    turning = ("orientation", "angular_velocity")
    joints = ["joint_position", *({"joint_velocity", "joint_torque"} & offered.keys())]
    topics: list[tuple[str, type, Sequence[str], Callable[[Values], Any]]] = [
        ("cmd_vel_override", Twist, ["remote_command"], _remote_twist),
        ("imu", Imu, [*turning, "linear_acceleration"], messages.imu),
        ("odom", Odometry, [*turning, "position", "linear_velocity"], messages.odometry),
        (
            "joint_states",
            JointState,
            joints,
            lambda values: messages.joint_state(values, offered["joint_position"].labels),
        ),
        ("scene", Joy, [c.name for c in car.INPUTS], lambda v: messages.packed(v, car.INPUTS)),
    ]
    return [
        Outlet(program.publisher(kind, topic), names, write, 2 * policy_hz)
        for topic, kind, names, write in topics
        if offered.keys() >= set(names)
    ]


def _remote_twist(readings: Values) -> Any:
    ahead, left, yaw_rate = readings["remote_command"]
    return messages.twist(np.array([ahead, left, 0.0]), yaw_rate)

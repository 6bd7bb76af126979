"""The topic `points`: where its frame is mounted, and the height scan that is made from it."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from sensor_msgs.msg import PointCloud2

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.perception.height_scan import height_scan
from realward_hardware.rotations import rotation_matrix
from realward_ros.node import Program
from realward_ros.topics import messages
from realward_ros.topics.topic_input import Input, InputContext

MAX_AGE = 0.25  # s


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
        """Return a PointCloud2's points as (n, 3), in m in the base's frame."""
        if message.header.frame_id != self._frame:
            raise InputError(
                f"its frame is {message.header.frame_id!r}, but the parameter points_frame is "
                f"{self._frame!r}"
            )
        with np.errstate(invalid="ignore", over="ignore"):
            return messages.read_points(message) @ self._rotation.T + self._position


def subscribe(context: InputContext, channels: Sequence[Channel]) -> list[Input]:
    """Listen for `height_scan`, which is levelled by the robot's latest orientation."""
    mount = Mount(context.program)

    def scan(message: Any) -> Values:
        now = time.monotonic()
        for values in (source.values(now) for source in context.sensors):
            if values and "orientation" in values:
                return {"height_scan": height_scan(mount.to_base(message), values["orientation"])}
        raise InputError("there is no orientation to level its points with")

    return [Input(context.program, "points", PointCloud2, channels, scan, MAX_AGE, forgiving=True)]

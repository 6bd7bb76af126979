"""A legged robot whose joints each run a PD loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.robots import ANGULAR_VELOCITY, ORIENTATION, Robot
from realward_hardware.velocity_command import CommandRamp as CommandRamp  # public under this name

SCAN_POINTS = np.mgrid[-8:9, -5:6].transpose(1, 2, 0) / 10
"""(17, 11, 2): metres ahead and to the left of the base. The grid turns with yaw only."""

MOVING_COMMAND = 0.1  # |vx| + |vy| + |yaw rate| from which the gait runs in full


def moving_share(command: Any) -> Any:
    """Return how fully a command asks for a gait, from 0 to 1, as (batch, 1), in NumPy or torch."""
    size = abs(command)
    return ((size[:, 0:1] + size[:, 1:2] + size[:, 2:3]) / MOVING_COMMAND).clip(0, 1)


def gait_level(before: Any, command: Any, linger_steps: float) -> Any:
    """Return the gait's next level, from 0 to 2. The gait runs in full from 1.

    After a zero command the level falls to 0 over `linger_steps`, since a running robot needs a few
    more steps to stop.
    """
    wanted = 2 * moving_share(command)
    return wanted + (before - 2 / linger_steps - wanted).clip(0, 2)


def legged(
    name: str, joints: Sequence[str], pose: Array, limits: Array, stiffness: Array, damping: Array
) -> Robot:
    """Return a legged robot, from its joints' default pose, (n, 2) limits in rad and PD gains."""
    shape, labels = (len(joints),), tuple(joints)
    inputs = (
        ORIENTATION,
        ANGULAR_VELOCITY,
        Channel("joint_position", shape, "rad", labels=labels),
        Channel("joint_velocity", shape, "rad/s", labels=labels),
        Channel("velocity_command", (3,), "m/s, m/s, rad/s", labels=("vx", "vy", "yaw_rate")),
        Channel("height_scan", SCAN_POINTS.shape[:2], "m"),  # the base's height above each point
    )
    lists = (tuple(values.tolist()) for values in (*limits.T, pose, stiffness, damping))
    target = Channel("joint_target", shape, "rad", "float32", labels, *lists)
    return Robot(name, "legged", inputs, (target,))

"""A legged robot whose joints each run a PD loop."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.manifest import Manifest
from realward_hardware.robots import ANGULAR_VELOCITY, ORIENTATION, Robot

SCAN_POINTS = np.mgrid[-8:9, -5:6].transpose(1, 2, 0) / 10
"""(17, 11, 2): metres ahead and to the left of the base. The grid turns with yaw only."""

MAX_ACCELERATION = 1.5  # m/s², of a command: a running robot that must stand at once may trip
MOVING_COMMAND = 0.1  # |vx| + |vy| + |yaw rate| from which the gait runs in full


def moving_share(command: Any) -> Any:
    """From 0 at a zero command to 1, as (batch, 1), for NumPy arrays and torch tensors alike."""
    size = abs(command)
    return ((size[:, 0:1] + size[:, 1:2] + size[:, 2:3]) / MOVING_COMMAND).clip(0, 1)


def gait_level(before: Any, command: Any, linger_steps: float) -> Any:
    """Up to 2, and the gait runs in full from 1. After a zero command it falls to 0 over
    `linger_steps`, since a running robot needs a few more steps to stop.
    """
    wanted = 2 * moving_share(command)
    return wanted + (before - 2 / linger_steps - wanted).clip(0, 2)


def within_training(command: Array, manifest: Manifest) -> Array:
    """A `velocity_command` held to the ranges that the bundle was trained on, if it names them."""
    trained = manifest.provenance.get("config", {}).get("task", {}).get("commands")
    if not trained:
        return command
    ranges = np.array([trained[axis] for axis in ("forward", "sideways", "yaw_rate")])
    # Training also has the zero command, even where its ranges leave that out.
    held = command.clip(ranges[:, 0].clip(max=0), ranges[:, 1].clip(min=0))
    held[:2] *= min(1.0, trained["max_speed"] / max(float(np.hypot(*held[:2])), 1e-9))
    return held


def toward(command: Array, wanted: Array, most: float) -> Array:
    """One step of a `velocity_command`: at most `most` m/s, and twice as many rad/s."""
    change = wanted - command
    size = max(float(np.hypot(*change[:2])), abs(change[2]) / 2)
    return wanted if size <= most else command + change * (most / size)


class CommandRamp:
    """Eases a `velocity_command`, and holds it to the trained range and to `max_speed` in m/s."""

    def __init__(
        self,
        manifest: Manifest,
        acceleration: float = MAX_ACCELERATION,
        max_speed: float = math.inf,
    ) -> None:
        self._manifest, self._acceleration, self._max_speed = manifest, acceleration, max_speed
        self.reset()

    def reset(self) -> None:
        """Start from standing."""
        self._command = np.zeros(3)

    def step(self, wanted: Array) -> Array:
        """The command for the policy's next step."""
        wanted = within_training(np.array(wanted, float), self._manifest)
        wanted[:2] *= min(1.0, self._max_speed / max(float(np.hypot(*wanted[:2])), 1e-9))
        return self._toward(wanted, self._acceleration)

    def halt(self) -> Array:
        """The next command on the way to standing, which must be reached within a halt."""
        return self._toward(np.zeros(3), max(self._acceleration, MAX_ACCELERATION))

    def _toward(self, wanted: Array, acceleration: float) -> Array:
        self._command = toward(self._command, wanted, acceleration / self._manifest.rate_hz)
        return self._command


def legged(
    name: str, joints: Sequence[str], pose: Array, limits: Array, stiffness: Array, damping: Array
) -> Robot:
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

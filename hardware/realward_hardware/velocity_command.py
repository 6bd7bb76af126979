"""Eases the `velocity_command` (vx, vy, yaw rate) that a user gives a policy."""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.manifest import Manifest

VELOCITY = "velocity_command"
MAX_ACCELERATION = 1.5  # m/s², of a command: a running robot that must stand at once may trip
HALT_SECONDS = 2.0  # that the policy gets to bring the robot to a stand, after a mild fault


def within_training(command: Array, manifest: Manifest) -> Array:
    """A `velocity_command` held to the ranges that the bundle was trained on, if it names them."""
    trained = manifest.provenance.get("config", {}).get("task", {}).get("commands")
    if not trained or "forward" not in trained:  # a task may list only its command terms there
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

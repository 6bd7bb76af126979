"""A legged robot's limits and its safe action: damp every joint, so that it sinks to the ground."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.robots import ORIENTATION
from realward_hardware.rotations import tilt
from realward_hardware.safety.supervisor import Fault, Timing

TIMING = Timing(max_input_age=0.06, max_command_age=0.06, ramp=0.2)
STOP_DAMPING = 4.0  # times the policy's damping


@dataclass(frozen=True)
class LeggedLimits:
    max_tilt: float = 1.0  # rad
    max_joint_speed: float = 40.0  # rad/s
    joint_margin: float = 0.2  # rad that a joint may pass its limit by


class LeggedSafeguards:
    """Commands carry their gains, as `joint_stiffness` and `joint_damping`."""

    def __init__(self, joint_target: Channel, limits: LeggedLimits) -> None:
        self._target, self.limits = joint_target, limits
        shape, labels = joint_target.shape, joint_target.labels
        self.needs: tuple[Channel, ...] = (
            ORIENTATION,
            Channel("joint_position", shape, "rad", labels=labels),
            Channel("joint_velocity", shape, "rad/s", labels=labels),
        )

    def breaches(self, readings: Values) -> Iterator[Fault]:
        limits, names = self.limits, self._target.labels
        if "orientation" in readings and (angle := tilt(readings["orientation"])) > limits.max_tilt:
            yield Fault("tilt", f"tilt is {angle:.2f} rad (limit {limits.max_tilt:g})")
        if (angles := readings.get("joint_position")) is not None:
            excess = np.abs(angles - self._target.clip(angles))
            if excess.max() > limits.joint_margin:
                message = f"{names[excess.argmax()]} is {excess.max():.2f} rad past its limit"
                yield Fault("joint limit", message)
        if "joint_velocity" in readings:
            speeds = np.abs(readings["joint_velocity"])
            if speeds.max() > limits.max_joint_speed:
                message = f"{names[speeds.argmax()]} turns at {speeds.max():.1f} rad/s"
                yield Fault("speed", f"{message} (limit {limits.max_joint_speed:g})")

    def passive(self, readings: Values) -> Values:
        return self._command(np.array(self._target.default), stiffness=0, damping=STOP_DAMPING)

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        target = (1 - share) * at_arming["joint_position"] + share * command["joint_target"]
        return self._command(target, stiffness=1, damping=1)

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        return self.passive(readings)

    def _command(self, target: Array, stiffness: float, damping: float) -> Values:
        return {
            "joint_target": target,
            "joint_stiffness": stiffness * np.array(self._target.stiffness),
            "joint_damping": damping * np.array(self._target.damping),
        }

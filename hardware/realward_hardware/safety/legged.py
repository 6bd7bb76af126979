"""A legged robot's limits and its safe action: let it sink to the ground."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.robots import ORIENTATION
from realward_hardware.rotations import tilt
from realward_hardware.safety.supervisor import Fault, Timing, require_within

# On its last targets, a walking robot keeps its feet for about 0.2 s.
TIMING = Timing(max_input_age=0.17, max_command_age=0.17, ramp=0.2, stall=0.06, max_pause=0.3)
SINKING_SECONDS = 1.5
STOP_DAMPING = 4.0  # times the policy's damping


@dataclass(frozen=True)
class LeggedLimits:
    """The limits past which a legged robot is damped."""

    max_tilt: float = 1.0  # rad
    max_joint_speed: float = 40.0  # rad/s
    joint_margin: float = 0.2  # rad that a joint may pass its limit by

    def __post_init__(self) -> None:
        require_within(self, {"max_tilt": 1.5, "max_joint_speed": 100, "joint_margin": 0.5})


class LeggedSafeguards:
    """Lets a legged robot sink. Commands carry gains, as `joint_stiffness` and `joint_damping`."""

    def __init__(self, joint_target: Channel, limits: LeggedLimits) -> None:
        self._target, self.limits = joint_target, limits
        shape, labels = joint_target.shape, joint_target.labels
        self.needs: tuple[Channel, ...] = (
            ORIENTATION,
            Channel("joint_position", shape, "rad", labels=labels),
            Channel("joint_velocity", shape, "rad/s", labels=labels),
        )
        self._held: Array | None = None  # the last targets, while the joints are stiff

    @property
    def at_rest(self) -> bool:
        """Whether the joints are only damped."""
        return self._held is None

    def breaches(self, readings: Values) -> Iterator[Fault]:
        """Yield a fault for too much tilt, or a joint that is too fast or past its limit."""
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
        """Return pure damping."""
        self._held = None
        return self._command(np.array(self._target.default), stiffness=0, damping=STOP_DAMPING)

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Fade the targets from the pose at arming to the policy's."""
        target = (1 - share) * at_arming["joint_position"] + share * command["joint_target"]
        self._held = target
        return self._command(target, stiffness=1, damping=1)

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """Fade the stiffness out after a halt, or damp at once after an urgent fault."""
        if self._held is None or seconds >= SINKING_SECONDS or any(f.urgent for f in faults):
            return self.passive(readings)
        return self._command(self._held, 1 - seconds / SINKING_SECONDS, STOP_DAMPING)

    def _command(self, target: Array, stiffness: float, damping: float) -> Values:
        return {
            "joint_target": target,
            "joint_stiffness": stiffness * np.array(self._target.stiffness),
            "joint_damping": damping * np.array(self._target.damping),
        }

"""The Go2's own safeguards: its health, and how it stands up and lies down."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.robots import go2
from realward_hardware.safety import legged
from realward_hardware.safety.legged import LeggedLimits, LeggedSafeguards
from realward_hardware.safety.supervisor import Fault, Timing, require_within

FOLD_SECONDS, RISE_SECONDS, HANDOVER_SECONDS = 1.0, 1.0, 0.3
RAMP_SECONDS = FOLD_SECONDS + RISE_SECONDS + HANDOVER_SECONDS
LIE_DOWN_SECONDS = 1.2
# rad/s. Stiff legs flip a robot that is still stepping, so past these it is damped instead.
STILL, CALM = 4.0, 3.0  # now, after a halt; and of `joint_motion`, when the policy is lost
# N m s/rad. With the 5 to 8 of Unitree's programs, a twin that runs sideways rolls onto its back.
STOP_DAMPING = 1.5

_LOOSEST = {
    "max_tilt": 1.5,
    "max_joint_speed": 60,
    "joint_margin": 0.5,
    "max_load": 1,
    "max_temperature": 100,
    "min_battery": 1,
    "max_stall": 0.3,
}


@dataclass(frozen=True)
class Go2Limits(LeggedLimits):
    """The limits past which a Go2 lies down or is damped."""

    max_load: float = 0.8  # of a joint's rated torque, sustained
    max_temperature: float = 80.0  # °C, of a motor
    min_battery: float = 0.1  # of a full charge
    max_stall: float = legged.TIMING.max_command_age  # s without a LowState or a command

    def __post_init__(self) -> None:
        require_within(self, _LOOSEST)

    @property
    def timing(self) -> Timing:
        """The supervisor's age limits. A tightened `max_stall` also holds for its own pauses."""
        most, usual = self.max_stall, legged.TIMING
        pause = usual.max_pause if most >= usual.max_command_age else None
        return replace(
            usual, max_input_age=most, max_command_age=most, ramp=RAMP_SECONDS, max_pause=pause
        )


class Go2Safeguards(LeggedSafeguards):
    """A legged robot's safeguards, with the Go2's health, standing up and lying down."""

    limits: Go2Limits

    def __init__(self, joint_target: Channel, limits: Go2Limits) -> None:
        super().__init__(joint_target, limits)
        self.needs += (go2.JOINT_LOAD, go2.JOINT_MOTION, go2.JOINT_TEMPERATURE, go2.BATTERY_CHARGE)
        self._driven = False
        self._lying_from: Array | None = None

    @property
    def at_rest(self) -> bool:
        """Whether the joints are only damped."""
        return not self._driven

    @property
    def lying_down(self) -> bool:
        """Whether it is folding its legs, in a safe stop."""
        return self._lying_from is not None

    def breaches(self, readings: Values) -> Iterator[Fault]:
        """Yield a legged robot's faults, and those of load, temperature and battery."""
        yield from super().breaches(readings)
        limits = self.limits
        if "joint_load" in readings:
            load = readings["joint_load"] / go2.RATED_TORQUE
            if load.max() > limits.max_load:
                message = f"{go2.JOINTS[load.argmax()]} holds {load.max():.0%} of its rated torque"
                yield Fault("torque", f"{message} (limit {limits.max_load:.0%})")
        heat = readings.get("joint_temperature")
        if heat is not None and heat.max() > limits.max_temperature:
            message = f"{go2.JOINTS[heat.argmax()]} is at {heat.max():.0f} °C"
            yield Fault(
                "temperature", f"{message} (limit {limits.max_temperature:g})", urgent=False
            )
        charge = readings.get("battery_charge")
        if charge is not None and charge[0] < limits.min_battery:
            message = f"the battery is at {charge[0]:.0%} (limit {limits.min_battery:.0%})"
            yield Fault("battery", message, urgent=False)

    def passive(self, readings: Values) -> Values:
        """Return pure damping."""
        self._driven, self._lying_from = False, None
        return _command(go2.FOLDED, np.zeros(12), np.full(12, STOP_DAMPING))

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Fold the legs, rise to the policy's default pose, and fade to its targets and gains."""
        self._driven = True
        seconds, policy = share * RAMP_SECONDS, self._target
        fold, rise = seconds / FOLD_SECONDS, (seconds - FOLD_SECONDS) / RISE_SECONDS
        handover = (seconds - FOLD_SECONDS - RISE_SECONDS) / HANDOVER_SECONDS
        pose = _ease(at_arming["joint_position"], go2.FOLDED, fold)
        pose = _ease(pose, np.array(policy.default), rise)
        return _command(
            _ease(pose, command["joint_target"], handover),
            _ease(go2.POSING_STIFFNESS, np.array(policy.stiffness), handover),
            _ease(go2.POSING_DAMPING, np.array(policy.damping), handover),
        )

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """Lie down if it stands still and can sense, with or without a policy. Otherwise damp."""
        urgent = [fault for fault in faults if fault.urgent]
        sound = all(fault.channel == self._target.name for fault in urgent)
        sensed = all(channel.name in readings for channel in self.needs)
        if not (self._driven and sound and sensed and seconds < LIE_DOWN_SECONDS):
            return self.passive(readings)
        if self._lying_from is None:
            stepping = bool(urgent) and readings["joint_motion"][0] > CALM
            if stepping or np.abs(readings["joint_velocity"]).max() > STILL:
                return self.passive(readings)
            self._lying_from = readings["joint_position"]
        pose = _ease(self._lying_from, go2.FOLDED, seconds / LIE_DOWN_SECONDS)
        return _command(pose, go2.POSING_STIFFNESS, go2.POSING_DAMPING)


def _ease(start: Array, end: Array, share: float) -> Array:
    share = min(max(share, 0.0), 1.0)
    return start + (end - start) * (share * share * (3 - 2 * share))


def _command(target: Array, stiffness: Array, damping: Array) -> Values:
    return {"joint_target": target, "joint_stiffness": stiffness, "joint_damping": damping}

"""The Go2's own safeguards: its health, and how it stands up and lies down."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.robots import go2
from realward_hardware.safety.legged import LeggedLimits, LeggedSafeguards
from realward_hardware.safety.supervisor import Fault, Timing, require_within

FOLD_SECONDS, RISE_SECONDS, HANDOVER_SECONDS = 1.0, 1.0, 0.3
TIMING = Timing(0.06, 0.07, ramp=FOLD_SECONDS + RISE_SECONDS + HANDOVER_SECONDS)
HALT_SECONDS, LIE_DOWN_SECONDS = 2.0, 1.2
STILL = 4.0  # rad/s: if a joint is faster, stiff legs might flip it over, so it is damped instead
# N m s/rad. With the 5 to 8 of Unitree's programs, a twin that runs sideways rolls onto its back.
STOP_DAMPING = 1.5
REQUEST = Fault("request", "it was asked to lie down", urgent=False)


_LOOSEST = {
    "max_tilt": 1.5,
    "max_joint_speed": 60,
    "joint_margin": 0.5,
    "max_load": 1,
    "max_temperature": 100,
    "min_battery": 1,
}


@dataclass(frozen=True)
class Go2Limits(LeggedLimits):
    max_load: float = 0.8  # of a joint's rated torque, sustained
    max_temperature: float = 80.0  # °C, of a motor
    min_battery: float = 0.1  # of a full charge

    def __post_init__(self) -> None:
        require_within(self, _LOOSEST)


class Go2Safeguards(LeggedSafeguards):
    limits: Go2Limits

    def __init__(self, joint_target: Channel, limits: Go2Limits) -> None:
        super().__init__(joint_target, limits)
        self.needs += (go2.JOINT_LOAD, go2.JOINT_TEMPERATURE, go2.BATTERY_CHARGE)
        self._driven = False
        self._lying_from: Array | None = None

    @property
    def lying_down(self) -> bool:
        return self._lying_from is not None

    def breaches(self, readings: Values) -> Iterator[Fault]:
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
        self._driven, self._lying_from = False, None
        return _command(go2.FOLDED, np.zeros(12), np.full(12, STOP_DAMPING))

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Fold the legs, rise to the policy's default pose, and fade to its targets and gains."""
        self._driven = True
        seconds, policy = share * TIMING.ramp, self._target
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
        gentle = not any(fault.urgent for fault in faults)
        if not (self._driven and gentle and seconds < LIE_DOWN_SECONDS):
            return self.passive(readings)
        if self._lying_from is None:
            if np.abs(readings["joint_velocity"]).max() > STILL:
                return self.passive(readings)
            self._lying_from = readings["joint_position"]
        pose = _ease(self._lying_from, go2.FOLDED, seconds / LIE_DOWN_SECONDS)
        return _command(pose, go2.POSING_STIFFNESS, go2.POSING_DAMPING)


def _ease(start: Array, end: Array, share: float) -> Array:
    share = min(max(share, 0.0), 1.0)
    return start + (end - start) * (share * share * (3 - 2 * share))


def _command(target: Array, stiffness: Array, damping: Array) -> Values:
    return {"joint_target": target, "joint_stiffness": stiffness, "joint_damping": damping}

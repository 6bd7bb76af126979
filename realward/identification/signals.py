"""The signals that a fit can use: their sizes, their units, and what is plausible."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from realward.identification.log import Log
from realward_hardware.errors import InputError
from realward_hardware.robots.quadrotor import GRAVITY

DEGREE = math.pi / 180
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ANGLE = {"rad": 1.0, "deg": DEGREE}
_TURNING = {"rad/s": 1.0, "deg/s": DEGREE}
_SPEED = {"m/s": 1.0, "mm/s": 1e-3, "km/h": 1 / 3.6, "mph": 0.44704}
_ACCELERATION = {"m/s^2": 1.0, "g": GRAVITY}
PERIODS = (5e-5, 0.26)  # s between samples


@dataclass(frozen=True)
class Kind:
    size: int | None  # None: one for each joint
    units: Mapping[str, float]  # each in the first, which is ours
    usual: tuple[float, float]  # where the largest value of a robot's log lies, outliers apart


KINDS = {
    "position": Kind(3, {"m": 1.0, "cm": 1e-2, "mm": 1e-3}, (0, 100)),
    "orientation": Kind(4, {"1": 1.0}, (0.5, 1.05)),
    "linear_velocity": Kind(3, _SPEED, (0, 100)),
    "body_velocity": Kind(3, _SPEED, (0, 100)),
    "angular_velocity": Kind(3, _TURNING, (0, 35)),  # a gyro's full scale
    "linear_acceleration": Kind(3, _ACCELERATION, (5, 80)),
    "rotor_thrust": Kind(4, {"N": 1.0, "mN": 1e-3}, (0, 50)),
    "motor_pwm": Kind(4, {"1": 1.0, "%": 0.01, "uint16": 1 / 65535}, (0, 1.01)),
    "battery_voltage": Kind(1, {"V": 1.0, "mV": 1e-3}, (2.5, 60)),
    "supply_voltage": Kind(1, {"V": 1.0, "mV": 1e-3}, (3, 14)),
    "joint_position": Kind(None, _ANGLE, (0, 7)),
    "joint_target": Kind(None, _ANGLE, (0, 7)),
    "speed": Kind(1, _SPEED, (0, 90)),
    "yaw_rate": Kind(1, _TURNING, (0, 4)),
    "acceleration": Kind(1, _ACCELERATION, (0, 20)),
    "steering_angle": Kind(1, _ANGLE, (0, 1.3)),
    "sent_acceleration": Kind(1, _ACCELERATION, (0, 20)),
    "sent_steering_angle": Kind(1, _ANGLE, (0, 1.3)),
    "wheel_angle": Kind(1, _ANGLE, (0, 1.3)),
}
_TURNS, _JOINTS = {"orientation", "angular_velocity"}, {"joint_position", "joint_target"}
_FLIGHT = {"position", "linear_velocity", "body_velocity", "linear_acceleration"}
_ORDERS = {"acceleration", "steering_angle"}
USED = {
    "quadrotor": _TURNS | _FLIGHT | {"rotor_thrust", "motor_pwm", "battery_voltage"},
    "legged": _TURNS | _JOINTS,
    "arm": _JOINTS | {"supply_voltage"},
    "car": {"speed", "yaw_rate", "wheel_angle"} | _ORDERS | {f"sent_{name}" for name in _ORDERS},
}
"""By kind of robot. The rest of a log may hold anything, as a car's place far from the origin."""


def require_plausible(log: Log, used: Collection[str]) -> None:
    signals = {name: signal for name, signal in log.signals.items() if name in used}
    for name, signal in signals.items():
        kind, largest = KINDS[name], float(np.quantile(np.abs(signal.values).max(axis=1), 0.98))
        (low, high), unit = kind.usual, next(iter(kind.units))
        if not low <= largest <= high:
            fitting = [u for u, size in kind.units.items() if low <= largest * size <= high]
            raise InputError(
                f"{log.name}: {name} reaches {largest:.4g}, where {low:g} to {high:g} is plausible "
                f"in the unit {unit}. " + (f"Is it in {fitting[0]}?" if fitting else "Check it.")
            )
        if not name.endswith("voltage") and not PERIODS[0] <= signal.period <= PERIODS[1]:
            raise InputError(
                f"{log.name}: {name} has a sample every {signal.period:.3g} s, where a fit needs "
                f"one every {PERIODS[0]:g} to {PERIODS[1]:.2g} s. Check the unit of the time."
            )
    if "orientation" in signals:
        norm = np.median(np.linalg.norm(log.signals["orientation"].values, axis=1))
        if abs(norm - 1) > 0.05:
            raise InputError(f"{log.name}: orientation is no unit quaternion, but {norm:.2g} long.")
        _require_gyro_to_agree(log)


def _require_gyro_to_agree(log: Log) -> None:
    """A gentle log in degrees a second passes for a lively one in radians, but for this."""
    gyro, orientation, span = log.signals.get("angular_velocity"), log.signals["orientation"], 0.1
    if gyro is None:
        return
    starts = orientation.time[:: max(1, len(orientation.time) // 2000)]
    first, last = orientation.at(starts), orientation.at(starts + span)
    cosine = (first * last).sum(axis=1) / np.linalg.norm([first, last], axis=2).prod(axis=0)
    turned = np.quantile(2 * np.arccos(np.abs(cosine).clip(max=1)) / span, 0.9)
    spin = gyro.held_between(starts[:, None] + [0, span])[:, 0]
    sensed = np.quantile(np.linalg.norm(spin, axis=1), 0.9)
    if sensed > 8 * max(turned, 0.05) or turned > 20 * max(sensed, 0.025):
        raise InputError(
            f"{log.name}: angular_velocity reaches {sensed:.3g} rad/s, but the orientation turns "
            f"at {turned:.3g}. Is one in deg/s and the other in rad/s?"
        )

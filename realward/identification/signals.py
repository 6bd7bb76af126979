"""The signals that a fit can use: their sizes, their units, and what is plausible."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from realward import registry
from realward.identification.log import Log
from realward_hardware.errors import InputError

GRAVITY = 9.81  # m/s²
DEGREE = math.pi / 180
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLE = {"rad": 1.0, "deg": DEGREE}
_TURNING = {"rad/s": 1.0, "deg/s": DEGREE}
_SPEED = {"m/s": 1.0, "mm/s": 1e-3, "km/h": 1 / 3.6, "mph": 0.44704}
ACCELERATION = {"m/s^2": 1.0, "g": GRAVITY}
PERIODS = (5e-5, 0.26)  # s between samples


@dataclass(frozen=True)
class Kind:
    """The size and units of a signal, and the values that are plausible for it."""

    size: int | None  # None: one for each joint
    units: Mapping[str, float]  # each in the first, which is ours
    usual: tuple[float, float]  # where the largest value of a robot's log lies, outliers apart


_KINDS = {
    "position": Kind(3, {"m": 1.0, "cm": 1e-2, "mm": 1e-3}, (0, 100)),
    "orientation": Kind(4, {"1": 1.0}, (0.5, 1.05)),
    "linear_velocity": Kind(3, _SPEED, (0, 100)),
    "body_velocity": Kind(3, _SPEED, (0, 100)),
    "angular_velocity": Kind(3, _TURNING, (0, 35)),  # a gyro's full scale
    "linear_acceleration": Kind(3, ACCELERATION, (5, 80)),
    "battery_voltage": Kind(1, {"V": 1.0, "mV": 1e-3}, (2.5, 60)),
    "supply_voltage": Kind(1, {"V": 1.0, "mV": 1e-3}, (3, 14)),
    "joint_position": Kind(None, ANGLE, (0, 7)),
    "joint_target": Kind(None, ANGLE, (0, 7)),
    "speed": Kind(1, _SPEED, (0, 90)),
    "yaw_rate": Kind(1, _TURNING, (0, 4)),
}
"""The signals that any robot may have."""


@dataclass(frozen=True)
class LogFormats:
    """What a robot family adds to the logs that can be read."""

    signals: Mapping[str, Kind] = field(default_factory=dict)
    readers: Mapping[bytes, Callable[..., Log]] = field(default_factory=dict)
    """By a file's first bytes, a function of its path and any column map."""
    tables: Mapping[str, Mapping[str, tuple[str, str]]] = field(default_factory=dict)
    """By name, layouts of CSV files: each signal's space-separated columns, and its unit."""
    policy_topics: Mapping[str, dict[str, list[str]]] = field(default_factory=dict)
    """Topics with a policy's commands, before the supervisor: the fields of each signal."""


def from_families(part: str) -> dict[Any, Any]:
    """The union, over all families, of one of the mappings of `LogFormats`."""
    named = [family.log_formats for family in registry.families().values() if family.log_formats]
    return {k: v for name in named for k, v in getattr(registry.resolve(name), part).items()}


def kinds() -> dict[str, Kind]:
    """Every signal that a log may hold, by name."""
    return _KINDS | from_families("signals")


def require_plausible(log: Log, used: Collection[str]) -> None:
    """Raises InputError if a signal that is `used` seems to be in the wrong unit."""
    signals = {name: signal for name, signal in log.signals.items() if name in used}
    for name, signal in signals.items():
        kind, largest = kinds()[name], float(np.quantile(np.abs(signal.values).max(axis=1), 0.98))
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

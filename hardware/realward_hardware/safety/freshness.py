"""Judges whether values have arrived, are valid, and are still young enough to act on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Channel, Values

FLOAT32_MAX = np.finfo(np.float32).max


@dataclass(frozen=True)
class Fault:
    """One reason to stop, or to refuse to arm."""

    kind: str  # such as silent, stale, invalid, estop, tilt or geofence
    message: str
    urgent: bool = True  # false if sensors, motors and policy can all still be trusted
    channel: str = ""  # the one that is missing, old or invalid


class Latest:
    """The newest value of each of some channels, with its time of arrival."""

    def __init__(self, channels: Iterable[Channel], max_age: float) -> None:
        self.channels = {channel.name: channel for channel in channels}
        self._max_age = max_age
        self._values: dict[str, tuple[Array, float]] = {}
        self._invalid: dict[str, Fault] = {}

    def clear(self) -> None:
        """Forget every value."""
        self._values.clear()
        self._invalid.clear()

    def receive(self, values: Values, now: float) -> list[Fault]:
        """Store the valid values. Returns a fault for each channel whose newest one is invalid."""
        for name in self.channels.keys() & values.keys():
            try:
                value = np.array(values[name])
            except ValueError:  # a ragged list
                value = np.array(None)
            if problem := _problem(self.channels[name], value):
                self._invalid[name] = Fault("invalid", f"{name} {problem}", channel=name)
            else:
                self._invalid.pop(name, None)
                self._values[name] = value, now
        return list(self._invalid.values())

    def oldest(self, now: float) -> float:
        """The age in seconds of the oldest value. It is zero before any has arrived."""
        return max((now - arrived for _, arrived in self._values.values()), default=0.0)

    def extend(self, until: float) -> None:
        """Let the present values count as fresh at least until then."""
        for name, (value, arrived) in self._values.items():
            self._values[name] = value, max(arrived, until - self._max_age)

    def overdue(self, now: float) -> list[Fault]:
        """Return a fault for each channel that has not arrived, or is too old."""
        return [fault for fault in self.judge(now)[1] if fault.kind != "invalid"]

    def judge(self, now: float) -> tuple[dict[str, Array], list[Fault]]:
        """The usable values, and what is wrong with the rest."""
        usable, faults = {}, []
        for name in self.channels:
            if name in self._invalid:
                faults.append(self._invalid[name])
            elif name not in self._values:
                faults.append(Fault("silent", f"{name} has not arrived", channel=name))
            elif (age := now - self._values[name][1]) < 0:
                faults.append(Fault("invalid", "the clock has run backwards", channel=name))
            elif age <= self._max_age:
                usable[name] = self._values[name][0]
            else:
                message = f"{name} is {age:.3f} s old (limit {self._max_age:g} s)"
                faults.append(Fault("stale", message, channel=name))
        return usable, faults


def _problem(channel: Channel, value: Array) -> str | None:
    if value.shape != channel.shape:
        return f"has shape {value.shape}, not {channel.shape}"
    if value.dtype.kind not in "biuf" or not np.abs(value).max() <= FLOAT32_MAX:
        return "is NaN, infinite or not a number"
    if channel.name == "orientation" and abs(math.hypot(*value.tolist()) - 1) > 0.02:
        return "is not a unit quaternion"
    return None

"""Drops the odd telemetry sample that cannot be true. CRTP has no checksum of its own."""

import math
from collections.abc import Mapping

Sample = Mapping[str, float]
MAX_DROPPED = 2  # in a row: after that, it is the vehicle that is changing so wildly
# By the start of a variable's name, the most that it changes from one sample to the next. Any
# other is a code or a set of flags, of which every change is in doubt.
_STEPS = {
    "stateEstimate.q": 0.1,
    "stateEstimate.v": 0.2,  # m/s
    "stateEstimate.": 0.06,  # m
    "gyro.": 500.0,  # deg/s
    **{f"realward.m{n}": 1.0 for n in "1234"},  # N, more than a rotor's whole range
    "motor.": math.inf,
    "pm.vbat": 0.1,  # V
    "kalman.": 0.0005,
    "realward.floor": 0.005,  # m
    "realward.setpoints": 30.0,
}
_QUATERNION = tuple(f"stateEstimate.q{part}" for part in "wxyz")


class OutlierFilter:
    """Filters one log block. A jump is only delayed, until the next sample confirms it."""

    def __init__(self) -> None:
        self._kept: Sample = {}
        self._doubted: Sample = {}
        self._in_a_row = 0
        self._steps: dict[str, float] = {}

    def passes(self, sample: Sample) -> bool:
        """Return whether to use this sample."""
        if not self._kept:
            self._steps = {name: _step(name) for name in sample}
        elif self._in_a_row < MAX_DROPPED and not (
            self._follows(self._kept, sample) or self._follows(self._doubted, sample)
        ):
            self._doubted, self._in_a_row = sample, self._in_a_row + 1
            return False
        self._kept, self._doubted, self._in_a_row = sample, {}, 0
        return True

    def _follows(self, before: Sample, sample: Sample) -> bool:
        return (
            bool(before)
            and not abs(_length(before) - _length(sample)) > 0.005
            and all(_near(before[name], sample[name], step) for name, step in self._steps.items())
        )


def _step(name: str) -> float:
    return next((step for start, step in _STEPS.items() if name.startswith(start)), 0.0)


def _length(sample: Sample) -> float:
    return math.hypot(*(sample.get(name, 0.0) for name in _QUATERNION))


def _near(first: float, second: float, step: float) -> bool:
    return abs(first - second) <= step or not (math.isfinite(first) or math.isfinite(second))

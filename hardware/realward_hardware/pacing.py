"""Paces a control loop, and measures its rate and latency. Times are monotonic seconds."""

import math
from collections import deque

import numpy as np

EARLY, LATE = 0.25, 0.3  # of a period: a sensor at twice the rate always falls between them
OVERRUN = 1.5  # periods between two steps


class Pacer:
    """Keeps an average rate, but steps on a sensor message where it can, to minimise delay."""

    def __init__(self, rate_hz: float) -> None:
        self._period, self._due = 1 / rate_hz, -math.inf

    def take(self, now: float, on_message: bool) -> bool:
        """Whether to step now. Without a message, it waits a little past the due time for one."""
        if now < self._due + self._period * (-EARLY if on_message else LATE):
            return False
        if now > self._due + self._period:
            # Resynchronise with the sensor: catching up would run a policy's clock fast.
            if not on_message:
                return False
            self._due = now
        self._due += self._period
        return True


class LoopTimes:
    """Measures a loop's rate, and counts the `overruns`: steps that came over 1.5 periods apart."""

    def __init__(self, rate_hz: float) -> None:
        self._period, self.overruns = 1 / rate_hz, 0
        self._times: deque[float] = deque(maxlen=max(round(2 * rate_hz), 2))

    def note(self, now: float) -> None:
        """Record a step at the time `now`."""
        if self._times and now - self._times[-1] > OVERRUN * self._period:
            self.overruns += 1
        self._times.append(now)

    def rate(self, now: float) -> float:
        """The rate in Hz over about the last two seconds. It falls once the steps stop."""
        if len(self._times) < 2:
            return 0.0
        return (len(self._times) - 1) / (max(self._times[-1], now - self._period) - self._times[0])


class Latencies:
    """A histogram of latencies, which takes constant memory however long a run lasts."""

    BIN, BINS = 5e-5, 4000  # s; the last bin takes all that is longer

    def __init__(self) -> None:
        self._counts = np.zeros(self.BINS, np.int64)

    def note(self, seconds: float) -> None:
        """Record one latency."""
        self._counts[min(max(int(seconds / self.BIN), 0), self.BINS - 1)] += 1

    def percentile(self, percent: float) -> float:
        """The latency in s at this percentile, rounded up to a bin's edge. NaN if there is none."""
        running = self._counts.cumsum()
        if not running[-1]:
            return math.nan
        return float(np.searchsorted(running, running[-1] * percent / 100) + 1) * self.BIN

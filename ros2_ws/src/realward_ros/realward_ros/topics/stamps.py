"""Dates an answer on the robot's own monotonic clock, by the stamp that it repeats.

The answering node may thus be on a host whose clock is quite different.
"""

import math
from typing import Any


class Stamps:
    """Remembers when each recently published reading was taken, by its stamp."""

    def __init__(self) -> None:
        self._read_at: dict[tuple[int, int], float] = {}
        self._seconds = 1.0

    def keep_for(self, seconds: float) -> None:
        """Remember each stamp for at least this long."""
        self._seconds = max(self._seconds, seconds)

    def note(self, stamp: Any, read_at: float) -> None:
        """Remember a stamp, and forget those that have grown too old."""
        self._read_at.pop((stamp.sec, stamp.nanosec), None)  # so that they stay in order
        self._read_at[stamp.sec, stamp.nanosec] = read_at
        while read_at - self._read_at[oldest := next(iter(self._read_at))] > self._seconds:
            del self._read_at[oldest]

    def read_at(self, stamp: Any) -> float:
        """Return the monotonic time of a stamp, or minus infinity for one that is unknown."""
        return self._read_at.get((stamp.sec, stamp.nanosec), -math.inf)

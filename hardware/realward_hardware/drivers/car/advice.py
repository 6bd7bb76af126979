"""A slow model's advice to a car. It has no I/O: callers pass the robot's monotonic seconds."""

import math

from realward_hardware.errors import InputError


class Advice:
    """The speed cap from the newest observation, until that observation is `max_age` old."""

    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._cap, self._observed_at = math.inf, -math.inf

    def receive(self, cap: float, observed_at: float, now: float) -> None:
        """Take a speed cap in m/s: 0 stops the car, and infinity lifts an earlier cap."""
        if not cap >= 0:
            raise InputError(f"its speed is {cap:g} m/s, not 0 or more")
        if not 0 <= now - observed_at <= self._max_age:
            raise InputError(f"it answers no scene of the last {self._max_age:g} s")
        if observed_at >= self._observed_at:
            self._cap, self._observed_at = cap, observed_at

    def cap(self, now: float) -> float:
        """Return the cap in force, in m/s, or infinity if there is none."""
        return self._cap if self._fresh(now) else math.inf

    def details(self, now: float) -> dict[str, str]:
        """Return the cap and its age, as text for the diagnostics."""
        if not self._fresh(now):
            return {"advice (m/s)": "none"}
        age = now - self._observed_at
        return {"advice (m/s)": f"{self._cap:.2f}", "advice age (s)": f"{age:.2f}"}

    def _fresh(self, now: float) -> bool:
        return now - self._observed_at <= self._max_age

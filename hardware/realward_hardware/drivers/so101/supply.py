"""Judges the servos' supply, which sets their strength, against what a policy was trained for."""

from collections import deque

from realward_hardware.safety.freshness import Fault

SLACK = 0.1  # a share of either end of the trained range
SAG_SECONDS = 1.0  # for which the supply may leave even that, as it does under a heavy load


class Supply:
    """`trained` is the least and the greatest voltage. Without it, any will do."""

    def __init__(self, trained: tuple[float, float] | None) -> None:
        self.trained = trained
        self._readings: deque[tuple[float, float]] = deque()

    def note(self, volts: float, now: float) -> None:
        self._readings.append((now, volts))
        while self._readings[0][0] < now - SAG_SECONDS:
            self._readings.popleft()

    @property
    def sagging(self) -> bool:
        return bool(self._readings) and not self._fits(self._readings[-1][1])

    def faults(self) -> list[Fault]:
        if not (self.trained and self.sagging) or any(self._fits(v) for _, v in self._readings):
            return []
        low, high = self.trained
        trained = f"{low:g} to {high:g}" if low < high else f"{low:g}"
        volts = self._readings[-1][1]
        message = f"the supply is at {volts:.1f} V, but the policy was trained for {trained} V"
        return [Fault("supply", f"{message} (task.randomise.supply)", urgent=False)]

    def _fits(self, volts: float) -> bool:
        if not self.trained:
            return True
        return self.trained[0] * (1 - SLACK) <= volts <= self.trained[1] * (1 + SLACK)

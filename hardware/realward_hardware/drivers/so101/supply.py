"""Checks the servos' supply voltage, which sets their strength, against a policy's training."""

from collections import deque

from realward_hardware.safety.freshness import Fault

SLACK = 0.1  # a share of either end of the trained range
SAG_SECONDS = 1.0  # for which the supply may leave even that, as it does under a heavy load


class Supply:
    """Monitors the supply against the `trained` range of volts. Without a range, any will do."""

    def __init__(self, trained: tuple[float, float] | None) -> None:
        self.trained = trained
        self._readings: deque[tuple[float, float]] = deque()

    def note(self, volts: float, now: float) -> None:
        """Record a reading at the time `now`."""
        self._readings.append((now, volts))
        while self._readings[0][0] < now - SAG_SECONDS:
            self._readings.popleft()

    @property
    def sagging(self) -> bool:
        """Whether the latest reading is outside the trained range and its slack."""
        return bool(self._readings) and not self._fits(self._readings[-1][1])

    def faults(self) -> list[Fault]:
        """A fault if every reading of the last SAG_SECONDS was out of range."""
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

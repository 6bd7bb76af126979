"""Times contenders in turns, so that a noisy machine treats them alike."""

import statistics
import time
from collections.abc import Callable, Mapping


def rates(
    contenders: Mapping[str, Callable[[], int]], rounds: int = 5, seconds: float = 1.0
) -> dict[str, float]:
    """Median work per second. A contender does some work and returns how much."""
    found: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):  # the first round warms up
        for name, work in contenders.items():
            done, began = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - began) < seconds:
                done += work()
            found[name].append(done / elapsed)
    return {name: statistics.median(values[1:]) for name, values in found.items()}


def show(found: Mapping[str, float], peer: str) -> None:
    for name, rate in found.items():
        print(f"{name:<52} {rate:>14,.0f} steps/s {rate / found[peer]:>7.2f} times {peer}")

"""Times contenders in turns, so that a noisy machine treats them alike."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import torch

from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment
from realward.training.job import experiment_from
from realward.training.loop import Training


def arguments(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The plain words of a command line, and its overrides, such as device=cuda."""
    return [w for w in words if "=" not in w], [w for w in words if "=" in w]


def experiment_of(*overrides: str) -> Experiment:
    return experiment_from(Keys.parse(overrides))


def training_of(*overrides: str) -> Training:
    return Training(experiment_of(*overrides))


def finish(device: torch.device) -> None:
    """Wait for a GPU's queued work, which would otherwise count towards the next turn."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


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


def show(found: Mapping[str, float], peer: str, unit: str = "steps") -> None:
    for name, rate in found.items():
        print(f"{name:<52} {rate:>14,.0f} {unit}/s {rate / found[peer]:>7.2f} times {peer}")

"""The Frequency-Averaged Score (Patel and Siegelmann, ICLR 2025, arXiv:2410.08979)."""

from collections.abc import Callable

import numpy as np

from realward_hardware.channels import Array
from realward_sim.interfaces import (
    Controller,
    Evaluation,
    Plot,
    Series,
    Task,
    estimates,
    scoring_env,
)
from realward_sim.returns import first_episodes

LENGTHS = np.array([1, *range(2, 31, 2)])  # steps played per observation


def score(returns: Array, worst: float, best: float) -> float:
    """The area under the returns, as published: the axis spans 29, and the divisor is 30."""
    heights = (returns[1:] + returns[:-1]) / 2 - worst
    return float(np.diff(LENGTHS) @ heights / (LENGTHS[-1] * (best - worst)))


def evaluate(
    task: Task,
    controller_for: Callable[[int], Controller],
    episodes: int,
    seed: int,
    return_range: tuple[float, float] | None,
) -> Evaluation:
    """Every length meets the same worlds."""
    by_world = np.array(
        [
            first_episodes(scoring_env(task, episodes, seed), controller_for(length))[0]
            for length in LENGTHS.tolist()
        ]
    )
    returns = by_world.mean(axis=1)
    known = return_range or getattr(task, "return_range", None)
    worst, best = known or (min(0.0, returns.min()), returns.max())
    note = f"In fas, a return of {worst:.5g} counts as 0, and one of {best:.5g} as 1."
    if not known:
        note += " This task has no range, so that is the policy's own: to compare policies, give"
        note += " them one fas_range=[worst,best]."
    scores = [score(world, worst, best) for world in by_world.T] if best > worst else []
    metrics: dict[str, float] = {"fas": estimates.mean(scores)}
    for length, each in zip(LENGTHS, by_world, strict=True):
        metrics[f"return_at_{length}"] = estimates.mean(each)
    series = [Series("mean return", LENGTHS, returns)]
    for label, level in (("counts as 1", best), ("counts as 0", worst)):
        series.append(Series(label, LENGTHS[[0, -1]], np.full(2, level), dashed=True))
    plot = Plot("Return against sequence length", "steps per observation", "return", series)
    return Evaluation(metrics, [plot], notes=[note])

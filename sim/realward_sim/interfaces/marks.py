"""Pass marks. A policy must reach a fixed limit, and clearly beat doing nothing."""

from collections.abc import Mapping

IDLE = "idle_"
"""In front of a metric's name: its value for a robot that does nothing."""

ERROR_SHARE = 0.75  # of the idle robot's error, that a policy's must stay under
SCORE_SHARE = 0.1  # of the way from the idle robot's score to the best, that a policy must come


def at_most(metrics: Mapping[str, float], name: str, mark: float) -> list[str]:
    """Return the reason why a metric is above its mark or NaN, if it is."""
    if metrics[name] <= mark:
        return []
    return [f"{name} is {metrics[name]:.3g}, above the pass mark of {mark:g}."]


def at_least(metrics: Mapping[str, float], name: str, mark: float) -> list[str]:
    """Return the reason why a metric is below its mark or NaN, if it is."""
    if metrics[name] >= mark:
        return []
    return [f"{name} is {metrics[name]:.3g}, below the pass mark of {mark:g}."]


def below_idle(metrics: Mapping[str, float], name: str, share: float = ERROR_SHARE) -> list[str]:
    """Return the reason why an error is not clearly less than `idle_NAME`, if it is not."""
    needed = share * metrics[IDLE + name]
    return [] if metrics[name] < needed else [_like_idle(metrics, name, f"under {needed:.4g}")]


def above_idle(metrics: Mapping[str, float], name: str, best: float | None = None) -> list[str]:
    """The reason why this score is not clearly more than `idle_NAME`, if it is not.

    With no `best` to give the scores a scale, their two intervals must lie apart.
    """
    score, idle = metrics[name], metrics[IDLE + name]
    if best is None:
        is_apart = getattr(score, "low", score) > getattr(idle, "high", idle)
        return [] if is_apart else [_like_idle(metrics, name, "higher by both 95% intervals")]
    needed = idle + SCORE_SHARE * max(best - idle, 0)
    return [] if score > needed else [_like_idle(metrics, name, f"over {needed:.4g}")]


def _like_idle(metrics: Mapping[str, float], name: str, needed: str) -> str:
    return (
        f"{name} is {metrics[name]:.4g}, and doing nothing gives {metrics[IDLE + name]:.4g}. "
        f"To beat that, it must be {needed}."
    )

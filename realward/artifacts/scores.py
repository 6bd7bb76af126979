"""A policy's own evaluation, which its bundle carries."""

import json
from pathlib import Path
from typing import Any

from realward.artifacts import results

KEYS = ("passed", "failures", "metrics", "intervals")
OF_THE_MACHINE = ("train_seconds",)  # left out, so that equal runs give equal bundles


def of_run(run: Path, env_steps: int, train_seconds: float) -> dict[str, Any] | None:
    """The run's final evaluation, if that was of this very checkpoint and gave a verdict."""
    try:
        result = json.loads((run / results.RESULT).read_bytes())
        scores = {key: result[key] for key in KEYS}
        scored = result["metrics"]["env_steps"], result["metrics"]["train_seconds"]
        episodes = result["config"]["eval_episodes"]
        if scored != (env_steps, train_seconds):
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None  # the policy is evaluated afresh instead
    metrics = {k: v for k, v in scores["metrics"].items() if k not in OF_THE_MACHINE}
    return scores | {"metrics": metrics, "episodes": episodes}

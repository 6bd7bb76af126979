"""Ends a verb: writes `result.json` and the report, and prints what matters."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from realward import __version__
from realward.artifacts.folders import write_atomically
from realward_hardware.errors import CheckError
from realward_sim.interfaces import Evaluation
from realward_sim.interfaces.estimates import Estimate

RESULT, REPORT = "result.json", "report.html"


def shown(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def shown_interval(value: float) -> str:
    """Empty for a figure that is no estimate, such as a count."""
    if not isinstance(value, Estimate) or not math.isfinite(value):
        return ""
    if not math.isfinite(value.high - value.low):
        return "unknown from one sample"
    return f"{shown(value.low)} to {shown(value.high)}"


def scores(evaluation: Evaluation) -> dict[str, Any]:
    """The verdict and the figures as JSON, as `result.json` has them."""
    reasons = [*evaluation.failures, *evaluation.shortfalls]
    return {
        "passed": not reasons,
        "failures": reasons,
        "metrics": {name: _finite(value) for name, value in evaluation.metrics.items()},
        "intervals": {
            name: [_finite(value.low), _finite(value.high)]
            for name, value in evaluation.metrics.items()
            if isinstance(value, Estimate)
        },
    }


def _finite(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return value if isinstance(value, int) else float(value)


def _print_metrics(metrics: Mapping[str, float]) -> None:
    name_width = max(map(len, metrics), default=0)
    width = max((len(shown(value)) for value in metrics.values()), default=0)
    for name, value in metrics.items():
        interval = shown_interval(value)
        beside = f"  (95% interval: {interval})" if interval else ""
        print(f"  {name:<{name_width}}  {shown(value):<{width}}{beside}".rstrip())


def conclude(
    folder: Path, verb: str, title: str, evaluation: Evaluation, config: Mapping[str, Any]
) -> None:
    """Raises CheckError, after writing everything, if the evaluation has failures."""
    result = {
        "verb": verb,
        **scores(evaluation),
        "notes": [*evaluation.warnings, *evaluation.notes],
        "config": config,
        "version": __version__,
    }
    write_atomically(folder / RESULT, (json.dumps(result, indent=2) + "\n").encode())
    for name, content in evaluation.files.items():
        write_atomically(folder / name, content)
    _print_metrics(evaluation.metrics)
    for warning in evaluation.warnings:
        print(warning)
    if evaluation.shortfalls:
        print("\n  ".join(["The policy FAILED its evaluation.", *evaluation.shortfalls]))
    print(f"Output: {folder}")
    if evaluation.plots or evaluation.animation:
        from realward.artifacts.report.page import render  # Matplotlib is slow to import

        write_atomically(folder / REPORT, render(title, evaluation, config).encode())
        print(f"Report: {(folder / REPORT).resolve()}")
    if evaluation.failures:
        raise CheckError("\n  ".join(["FAILED.", *evaluation.failures]))

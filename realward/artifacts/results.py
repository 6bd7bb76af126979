"""Ends a verb: writes `result.json` and the report, and prints what matters."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from realward.artifacts.folders import write_atomically
from realward.artifacts.report.numbers import shown, shown_interval
from realward.version import __version__
from realward_sim.interfaces import Evaluation
from realward_sim.interfaces.estimates import Estimate

RESULT, REPORT, VIDEO = "result.json", "report.html", "video.mp4"
NOTHING_TO_FILM = (
    "No video was written, because no episode with a scene was played. To give a task or a twin "
    "one, see 'Drawing it' in docs/new_robot.md."
)


@dataclass(frozen=True)
class Result:
    """What a verb made and found. As a path it is its folder, so the next verb can take it."""

    folder: Path
    metrics: dict[str, float]  # a mean or a rate also has its 95% interval, as `low` and `high`
    reasons: list[str]  # why it did not pass
    failures: list[str] = field(repr=False)  # those reasons for which the command exits with 1
    notes: list[str] = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether every check passed and the policy did its task, as in `result.json`."""
        return not self.reasons

    def __fspath__(self) -> str:
        return str(self.folder)


def scores(evaluation: Evaluation) -> dict[str, Any]:
    """The verdict and the metrics as JSON, as `result.json` has them."""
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


def finish(
    folder: Path,
    verb: str,
    title: str,
    evaluation: Evaluation,
    config: Mapping[str, Any],
    video: bool = False,
) -> Result:
    """Write `result.json`, the evaluation's files, any report and video; print the metrics."""
    if video and not evaluation.clips:
        evaluation.warnings.append(NOTHING_TO_FILM)
    result: dict[str, Any] = {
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
    if evaluation.plots or evaluation.clips:
        from realward.artifacts.report.page import render  # Matplotlib is slow to import

        write_atomically(folder / REPORT, render(title, evaluation, config).encode())
        print(f"Report: {(folder / REPORT).resolve()}")
    if video and evaluation.clips:
        from realward.artifacts.video.film import Format, video_of

        write_atomically(folder / VIDEO, video_of(evaluation.clips, Format()))
        print(f"Video: {(folder / VIDEO).resolve()}")
    metrics, failures = dict(evaluation.metrics), list(evaluation.failures)
    return Result(folder.absolute(), metrics, result["failures"], failures, result["notes"])

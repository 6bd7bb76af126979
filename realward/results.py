"""Ends a verb: writes `result.json` and the report, and prints what matters."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from realward import __version__
from realward.folders import write_atomically
from realward_hardware.errors import CheckError
from realward_sim.interfaces import Evaluation

RESULT, REPORT = "result.json", "report.html"


def shown(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def conclude(
    folder: Path, verb: str, title: str, evaluation: Evaluation, config: Mapping[str, Any]
) -> None:
    """Raises CheckError, after writing everything, if the evaluation has failures."""
    result = {
        "verb": verb,
        "passed": not evaluation.failures,
        "failures": evaluation.failures,
        "metrics": {k: v if math.isfinite(v) else None for k, v in evaluation.metrics.items()},
        "notes": evaluation.notes,
        "config": config,
        "version": __version__,
    }
    write_atomically(folder / RESULT, (json.dumps(result, indent=2) + "\n").encode())
    for name, content in evaluation.files.items():
        write_atomically(folder / name, content)
    width = max(map(len, evaluation.metrics), default=0)
    for name, value in evaluation.metrics.items():
        print(f"  {name:<{width}}  {shown(value)}")
    print(f"Output: {folder}")
    if evaluation.plots or evaluation.animation:
        from realward.report.page import render  # Matplotlib is slow to import

        write_atomically(folder / REPORT, render(title, evaluation, config).encode())
        print(f"Report: {(folder / REPORT).resolve()}")
    if evaluation.failures:
        raise CheckError("\n  ".join(["FAILED.", *evaluation.failures]))

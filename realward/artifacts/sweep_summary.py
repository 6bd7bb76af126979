"""The mean and spread of a sweep's runs, over the seeds of each setting."""

import csv
import io
import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from realward.artifacts import folders, results
from realward.training import training_log
from realward_hardware.tools.console import as_unicode
from realward_sim.interfaces import Evaluation, Plot, Series, estimates

FAILURE, TABLE = "failure.txt", "sweep.csv"
CURVE_POINTS = 200


def note_failure(run: str, error: Exception) -> None:
    """Print why a run failed, and leave that in its folder for the summary."""
    print(f"The run {run} failed: {error}", file=sys.stderr)
    folders.write_atomically(Path(run, FAILURE), as_unicode(str(error)).encode())


def summarise(folder: Path, jobs: Sequence[Sequence[str]], failures: Sequence[str]) -> Evaluation:
    """The metrics, curves and failures of a sweep. `jobs` has the words of each numbered run."""
    common = set.intersection(*map(set, jobs))
    settings: dict[str, list[Path]] = {}
    failures, shortfalls = list(failures), []
    for number, job in enumerate(jobs):
        run = folder / str(number)
        own = [word for word in job if word not in common]
        label = " ".join(word for word in own if word.lstrip("+").partition("=")[0] != "seed")
        if (run / results.RESULT).exists():
            settings.setdefault(label, []).append(run)
            reasons = json.loads((run / results.RESULT).read_bytes())["failures"]
            shortfalls += [f"Run {number} ({' '.join(own)}): {reason}" for reason in reasons]
        if (run / FAILURE).exists():
            failures.append(f"Run {number} ({' '.join(own)}): {(run / FAILURE).read_text('utf-8')}")
    finished = [run for runs in settings.values() for run in runs]
    # A sweeper of the user's own, or hydra.sweep.subdir, names the runs differently.
    if others := sorted({p.parent for p in folder.glob(f"*/{results.RESULT}")} - {*finished}):
        finished += others
        settings = {"": finished}
    metrics = _moments(finished)
    by_setting = {label: _moments(runs) for label, runs in settings.items()}
    notes = ["Means, intervals and standard deviations (dividing by n) are over the runs."]
    if len(settings) > 1:
        notes.append("Metrics with a setting in front are over its seeds; the rest mix settings.")
        for label, own_metrics in by_setting.items():
            metrics |= {f"{label}: {name}": value for name, value in own_metrics.items()}
    curves = [curve for label, runs in settings.items() if (curve := _mean_curve(label, runs))]
    title = "Training: the mean over seeds, and one standard deviation"
    plots = [Plot(title, "environment steps", "episode return", curves)]
    files = {TABLE: _table(by_setting)}
    return Evaluation(metrics, plots, [], failures, notes, files, shortfalls=shortfalls)


def _moments(runs: Sequence[Path]) -> dict[str, float]:
    found = [json.loads((run / results.RESULT).read_bytes())["metrics"] for run in runs]
    metrics: dict[str, float] = {"runs": len(found)}
    for name in found[0] if found else ():
        values = [run.get(name) for run in found]
        if None not in values:
            metrics[name] = estimates.mean(values)
            metrics[f"{name}_std"] = statistics.pstdev(values)
    return metrics


def _mean_curve(label: str, runs: Sequence[Path]) -> Series | None:
    curves = [curve for run in runs if len(curve := training_log.read(run, "episode/return"))]
    if not curves:
        return None
    first, last = max(c[0, 0] for c in curves), min(c[-1, 0] for c in curves)
    steps = np.linspace(first, max(first, last), CURVE_POINTS)
    returns = np.array([np.interp(steps, *curve.T) for curve in curves])
    return Series(label, steps, returns.mean(axis=0), spread=returns.std(axis=0))


def _table(by_setting: dict[str, dict[str, float]]) -> bytes:
    text, names = io.StringIO(), dict.fromkeys(k for row in by_setting.values() for k in row)
    writer = csv.DictWriter(text, ["setting", *names])
    writer.writeheader()
    # A spreadsheet would take Hydra's +key=value for a formula.
    writer.writerows({"setting": label.lstrip("+"), **row} for label, row in by_setting.items())
    return as_unicode(text.getvalue()).encode()

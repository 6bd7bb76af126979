"""`realward score`: recomputes a CARLA leaderboard results file's scores from its infractions."""

import dataclasses
import json

from realward.artifacts import folders, results
from realward.experiment import composition
from realward.experiment.keys import Keys
from realward_hardware.errors import InputError, suggest
from realward_hardware.user_files import user_path
from realward_sim.driving import results_file, scoring, summary
from realward_sim.interfaces import Evaluation, estimates

# Percentages in the leaderboard's messages have two decimals, so a score is good to about this.
ROUNDING = 0.02


@dataclasses.dataclass(frozen=True)
class ScoreSettings:
    """The keys of `score`, which `configs/score.yaml` explains."""

    results: str
    rules: str | float | None = None
    out: str | None = None


def parse(keys: Keys) -> ScoreSettings:
    """The file and the rules that these keys name."""
    if keys.text("results") is None:
        raise InputError("Name the file to score, with results=FILE.")
    config, known = composition.compose("score", keys), ScoreSettings.__dataclass_fields__
    if stray := [key for key in config if key not in known]:
        raise InputError(f"There is no key {stray[0]!r}. {suggest(stray[0], known)}")
    return ScoreSettings(**config)  # by hand, because the typed settings would import torch


def run(settings: ScoreSettings) -> results.Result:
    """Score the file again, by default under the rules that give its own stored score."""
    asked = None if settings.rules is None else scoring.rules_named(settings.rules)
    path = user_path(settings.results)
    found = results_file.read_results(path)
    rules = asked or _best_fit(found)
    metrics = summary.route_metrics(found.records, rules)
    notes = [f"Scored by the rules {rules.name}.", *_notes(found, rules, metrics["driving_score"])]
    if rules.name == "bench2drive":
        metrics["success_rate"] = estimates.rate(
            [scoring.is_success(record, rules) for record in found.records]
        )
    if missing := found.total - len(found.records):
        metrics["routes_missing"] = missing
        for name in [name for name in ("driving_score", "success_rate") if name in metrics]:
            metrics[f"{name}_of_all_routes"] = metrics[name] * len(found.records) / found.total
    with folders.new_folder(settings.out, f"score-{path.stem}") as folder:
        rescored = results_file.to_json(found.records, rules, found.total)
        folders.write_atomically(folder / "results.json", json.dumps(rescored, indent=2).encode())
        print(*notes, sep="\n")
        evaluation = Evaluation(metrics, notes=notes)
        config = vars(settings) | {"rules": rules.name}
        return results.finish(folder, "score", path.name, evaluation, config)


def _best_fit(found: results_file.Results) -> scoring.Rules:
    options = [rules for rules in scoring.RULES.values() if rules.generation == found.generation]
    options.sort(key=lambda rules: (rules.name == "bench2drive") != found.is_bench2drive)
    for rules in options if found.stored_score is not None else ():
        score = scoring.metrics(found.records, rules)["driving_score"]
        if abs(score - (found.stored_score or 0.0)) <= ROUNDING:
            return rules
    raise InputError(
        "The file's own scores do not show which rules it was scored by. Choose them with "
        + " or ".join(f"rules={rules.name}" for rules in options)
    )


def _notes(found: results_file.Results, rules: scoring.Rules, score: float) -> list[str]:
    notes, done = [], len(found.records)
    if found.stored_score is not None and abs(score - found.stored_score) > ROUNDING:
        notes.append(f"The file's own driving scores average {found.stored_score:.3f}.")
    if done < found.total:
        notes.append(
            f"Only {done} of {found.total} routes are in the file, and the metrics are of those. "
            f"{found.total - done} are missing. The leaderboard counts the rest as 0, which gives "
            f"{score * done / found.total:.3f}."
        )
    if crashed := [r.name for r in found.records if "Simulation crashed" in r.status]:
        notes.append(
            f"The simulator crashed on {', '.join(crashed)}. As on the leaderboard, such a route "
            "counts with the distance that it had reached."
        )
    if found.generation != rules.generation:
        notes.append(
            f"The routes were driven under leaderboard {found.generation}, whose time limits, lane "
            "tolerance and choice of events stay as they were. Only the penalties change."
        )
    return notes

"""Turns finished drives into metrics, plots, clips and the leaderboard's results file."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from realward_sim.driving import results_file, scoring
from realward_sim.driving.plots import infraction_maps
from realward_sim.driving.records import Drive, RouteRecord
from realward_sim.driving.scene import drive_clip
from realward_sim.interfaces import Evaluation, Plot, Series, estimates, marks, typical_and_worst

if TYPE_CHECKING:  # `realward score` loads neither torch nor Warp
    from realward_sim.driving.settings import CarSettings, Driving

RESULTS = "results.json"
MAPS_DRAWN = 6  # those with the most infractions
MIN_SCORE = 25.0  # below it, a policy has failed its evaluation


def route_metrics(records: Sequence[RouteRecord], rules: scoring.Rules) -> dict[str, float]:
    """Return the leaderboard's metrics, with confidence intervals over the routes."""
    each = [scoring.scores(record, rules) for record in records]
    tallies = [scoring.counts(record, rules) for record in records]
    km = [scoring.driven(record) / 1000 for record in records]
    intervals = {
        "driving_score": estimates.mean([score.driving_score for score in each], 0, 100),
        "route_completion": estimates.mean([score.completion for score in each], 0, 100),
        "infraction_penalty": estimates.mean([score.penalty for score in each], 0, 1),
    }
    for kind in rules.kinds:
        intervals[f"{kind}_per_km"] = estimates.frequency([tally[kind] for tally in tallies], km)
    measured = scoring.metrics(records, rules)
    return measured | {
        name: estimates.Estimate(measured[name], found.low, found.high)
        for name, found in intervals.items()
    }


def missed_score(metrics: Mapping[str, float], floor: float) -> list[str]:
    """Return why the driving score fails: it is under `floor`, or no better than standing."""
    missed = marks.at_least(metrics, "driving_score", floor)
    return missed or marks.above_idle(metrics, "driving_score", best=100)


def summarise(
    drives: Sequence[Drive],
    driving: "Driving",
    notes: Sequence[str] = (),
    car: "CarSettings | None" = None,
) -> Evaluation:
    """Return the evaluation of some drives; with `car`, add the metrics of any learned traffic."""
    rules, records = scoring.RULES[driving.rules], [drive.record for drive in drives]
    metres = [scoring.driven(record) for record in records]
    seconds = [max(record.game_seconds, 1e-9) for record in records]
    hazards: Counter[str] = Counter()
    for drive in drives:
        hazards.update(drive.hazards)
    measured = route_metrics(records, rules)
    nearby = np.multiply([drive.vehicles_nearby for drive in drives], seconds)
    metrics = {
        "driving_score": measured["driving_score"],
        "idle_driving_score": 0.0,  # a score is a share of the route that was driven
        **measured,
        "mean_speed": estimates.ratio(metres, seconds, low=0),
        "vehicles_nearby": estimates.ratio(nearby, seconds, low=0),
        **{f"hazards_{name}": count for name, count in hazards.items()},
    }
    if any(traffic_km := [drive.traffic_metres / 1000 for drive in drives]):
        collisions = [drive.traffic_collisions for drive in drives]
        metrics["background_collisions_per_km"] = estimates.frequency(collisions, traffic_km)

    scores = [scoring.scores(record, rules) for record in records]
    order = np.arange(len(records))
    by_route = [
        Series("completion", order, np.array([s.completion for s in scores]), marker="_"),
        Series("driving score", order, np.array([s.driving_score for s in scores]), marker="."),
    ]
    counted = [(drive, scoring.counted(drive.record, rules)) for drive in drives]
    plots = [Plot("Scores", "route, in order", "0 to 100", by_route)]
    plots += infraction_maps(counted, MAPS_DRAWN)
    if car and all(drive.traffic for drive in drives):
        from realward_sim.driving.learned_traffic.metrics import closed_loop

        measured, curves = closed_loop(drives, car, driving)
        metrics, plots = metrics | measured, plots + curves
    kept = [number for number, drive in enumerate(drives) if drive.frames]
    clips = typical_and_worst(
        [scores[number].driving_score for number in kept],
        lambda index: drive_clip(drives[kept[index]], driving.rate_hz),
        "route",
        [drives[number].trip.name for number in kept],
    )
    results = json.dumps(results_file.to_json(records, rules), indent=2) + "\n"
    return Evaluation(
        metrics,
        plots,
        clips,
        notes=[f"Scored by the rules of {driving.rules}; {RESULTS} has every route.", *notes],
        files={RESULTS: results.encode()},
        shortfalls=missed_score(metrics, MIN_SCORE),
    )

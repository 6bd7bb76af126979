"""Turns finished drives into figures, plots, an animation and the leaderboard's results file."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from realward_sim.driving import drawing, results_file, scoring
from realward_sim.driving.records import Drive
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.interfaces import Evaluation, Plot, Series

RESULTS = "results.json"
MAPS_DRAWN = 6  # those with the most infractions


def summarise(
    drives: Sequence[Drive],
    driving: Driving,
    notes: Sequence[str] = (),
    car: CarSettings | None = None,
) -> Evaluation:
    """With the `car`, it adds the figures of any learned traffic."""
    rules, records = scoring.RULES[driving.rules], [drive.record for drive in drives]
    metres = sum(record.length * record.completion / 100 for record in records)
    seconds = [max(record.game_seconds, 1e-9) for record in records]
    hazards: Counter[str] = Counter()
    for drive in drives:
        hazards.update(drive.hazards)
    metrics = scoring.metrics(records, rules) | {
        "mean_speed": metres / sum(seconds),
        "vehicles_nearby": float(np.average([d.vehicles_nearby for d in drives], weights=seconds)),
        **{f"hazards_{name}": count for name, count in hazards.items()},
    }
    if traffic_metres := sum(drive.traffic_metres for drive in drives):
        collisions = sum(drive.traffic_collisions for drive in drives)
        metrics["background_collisions_per_km"] = 1000 * collisions / traffic_metres

    scores = [scoring.scores(record, rules) for record in records]
    order = np.arange(len(records))
    by_route = [
        Series("completion", order, np.array([s.completion for s in scores]), marker="_"),
        Series("driving score", order, np.array([s.driving_score for s in scores]), marker="."),
    ]
    counted = [(drive, scoring.counted(drive.record, rules)) for drive in drives]
    plots = [Plot("Scores", "route, in order", "0 to 100", by_route)]
    plots += drawing.infraction_maps(counted, MAPS_DRAWN)
    if car and all(drive.traffic for drive in drives):
        from realward_sim.traffic.metrics import closed_loop

        figures, curves = closed_loop(drives, car, driving)
        metrics, plots = metrics | figures, plots + curves
    filmed = next((drive for drive in drives if drive.frames), None)
    results = json.dumps(results_file.to_json(records, rules), indent=2) + "\n"
    return Evaluation(
        metrics,
        plots,
        drawing.drive_animation(filmed, 1 / driving.rate_hz) if filmed else None,
        notes=[f"Scored by the rules of {driving.rules}; {RESULTS} has every route.", *notes],
        files={RESULTS: results.encode()},
    )

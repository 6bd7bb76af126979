"""The CARLA leaderboard's results JSON, in the layouts of 1.0 and of 2.x."""

import json
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from realward_hardware.errors import InputError, suggest
from realward_hardware.user_files import decode, require_file_size
from realward_sim.driving import scoring
from realward_sim.driving.records import Infraction, RouteRecord
from realward_sim.driving.scoring import MIN_SPEED, OUTSIDE_LANES, JudgedRecord, Rules

MAX_BYTES = 64 * 2**20
_SCORES = ("score_composed", "score_route", "score_penalty")
_LABELS = (
    *("Avg. driving score", "Avg. route completion", "Avg. infraction penalty"),
    *("Collisions with pedestrians", "Collisions with vehicles", "Collisions with layout"),
    *("Red lights infractions", "Stop sign infractions", "Off-road infractions"),
    *("Route deviations", "Route timeouts", "Agent blocked"),
    *("Yield emergency vehicles infractions", "Scenario timeouts", "Min speed infractions"),
)
# Other people's tools parse these, so they are the leaderboard's to the letter.
_HIT = "Agent collided against object with type=%s and id={actor} at {place}"
_MESSAGES = {
    "collisions_pedestrian": _HIT % "walker.pedestrian",
    "collisions_vehicle": _HIT % "vehicle",
    "collisions_layout": _HIT % "static",
    "red_light": "Agent ran a red light {actor} at {place}",
    "stop_infraction": "Agent ran a stop with id={actor} at {place}",
    "route_dev": "Agent deviated from the route at {place}",
    "route_timeout": "Route timeout.",
    "vehicle_blocked": "Agent got blocked at {place}",
    "yield_emergency_vehicle_infractions": "Agent failed to yield to an emergency vehicle",
    "scenario_timeouts": "Agent timed out a scenario",
    MIN_SPEED: "Average speed is {percent}% of the surrounding traffic's one",
}
_OUTSIDE = "Agent went outside its route lanes for about {} meters ({}% of the completed route)"
_REASONS = {
    "route_dev": "Agent deviated from the route",
    "route_timeout": "Agent timed out",
    "vehicle_blocked": "Agent got blocked",
}
_NUMBER = r"(-?\d{1,30}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,3})?)"
_PERCENT = re.compile(rf"(?<![\d.,]){_NUMBER} ?%")
_PLACE = re.compile(rf"\(x={_NUMBER}, y={_NUMBER}, z={_NUMBER}\)")


def to_json(
    records: Sequence[RouteRecord], rules: Rules, total: int | None = None
) -> dict[str, Any]:
    """Return the results file's content; overall metrics appear once all `total` routes are in."""
    total = len(records) if total is None else total
    entries = [_entry(index, record, rules) for index, record in enumerate(records)]
    checkpoint = {"global_record": {}, "progress": [len(records), total], "records": entries}
    found = {"_checkpoint": checkpoint, "entry_status": "Started", "eligible": False}
    found |= {"sensors": [], "values": [], "labels": []}
    if not records or len(records) < total:
        return found
    checkpoint["global_record"] = overall = _overall(records, entries, rules)
    is_first = rules.generation == 1
    values = [*overall["scores" if is_first else "scores_mean"].values()]
    values += overall["infractions"].values()
    blamed = is_first and any("Agent" in entry["status"] for entry in entries)
    return found | {
        "entry_status": "Finished with agent errors" if blamed else "Finished",
        "eligible": True,
        "values": [f"{value:.3f}" if is_first else str(round(value, 6)) for value in values],
        "labels": list(_LABELS[: len(values)]),
    }


def _messages(record: RouteRecord, rules: Rules) -> dict[str, list[str]]:
    if isinstance(record, JudgedRecord):
        return {kind: record.messages.get(kind, []) for kind in rules.kinds}
    lists: dict[str, list[str]] = {kind: [] for kind in rules.kinds}
    for event in scoring.counted(record, rules):
        x, y, z = map(float, event.position)
        place = f"(x={round(x, 3)}, y={round(0 - y, 3)}, z={round(z, 3)})"  # CARLA's y is right
        # Shares keep more digits than the leaderboard's two, so that they give the same score.
        percent = round(100 * float(event.speed_ratio), 10)
        text = _MESSAGES[event.kind].format(actor=event.actor, place=place, percent=percent)
        lists[event.kind].append(text)
    if (share := float(scoring.outside_share(record))) > 0:
        metres = round(float(record.outside_lanes), 3)
        lists[OUTSIDE_LANES].append(_OUTSIDE.format(metres, round(100 * share, 10)))
    return lists


def _status(record: RouteRecord, lists: dict[str, list[str]], rules: Rules) -> str:
    if record.completion >= 100:
        return "Completed" if rules.generation == 1 or any(lists.values()) else "Perfect"
    if isinstance(record, JudgedRecord) and record.status:
        return record.status
    return " - ".join(["Failed", *[text for kind, text in _REASONS.items() if lists[kind]][:1]])


def _entry(index: int, record: RouteRecord, rules: Rules) -> dict[str, Any]:
    lists, score = _messages(record, rules), scoring.scores(record, rules)
    is_named = isinstance(record, JudgedRecord)
    suffix = "_rep0" if rules.generation == 2 else ""
    values = (score.driving_score, score.completion, score.penalty)
    entry = {
        "index": index,
        "route_id": record.name if is_named else f"RouteScenario_{record.name}{suffix}",
        "status": _status(record, lists, rules),
        "infractions": lists,
        "scores": dict(zip(_SCORES, map(float, values), strict=True)),
        "meta": {
            "route_length": float(record.length),
            "duration_game": round(float(record.game_seconds), 3),
            "duration_system": round(float(record.system_seconds), 3),
        },
    }
    if rules.generation == 2:
        entry["num_infractions"] = sum(map(len, lists.values()))
    return entry


def _overall(
    records: Sequence[RouteRecord], entries: list[dict[str, Any]], rules: Rules
) -> dict[str, Any]:
    columns = {name: [entry["scores"][name] for entry in entries] for name in _SCORES}
    rows = [(scoring.counts(record, rules), scoring.driven(record) / 1000) for record in records]
    if rules.generation == 1:  # the sum, not the mean, of each route's rate
        rates = {kind: sum(n[kind] / km for n, km in rows if km > 0) for kind in rules.kinds}
    else:
        all_km = max(sum(km for _, km in rows), 0.001)
        rates = {kind: sum(n[kind] for n, _ in rows) / all_km for kind in rules.kinds}
        outside = sum(scoring.outside_share(r) * scoring.driven(r) for r in records) / 1000
        rates = {kind: round(v, 3) for kind, v in (rates | {OUTSIDE_LANES: outside}).items()}
    statuses = {entry["status"].partition(" - ")[0] for entry in entries}
    return {
        "index": -1,
        "route_id": -1,
        "status": next((s for s in ("Failed", "Completed") if s in statuses), "Perfect"),
        "infractions": {kind: float(rate) for kind, rate in rates.items()},
        "scores" if rules.generation == 1 else "scores_mean": {
            name: statistics.fmean(column) for name, column in columns.items()
        },
        "scores_std_dev": {
            name: statistics.stdev(column) if len(column) > 1 else 0.0
            for name, column in columns.items()
        },
        "meta": {
            "total_length": sum(entry["meta"]["route_length"] for entry in entries),
            "duration_game": sum(entry["meta"]["duration_game"] for entry in entries),
            "duration_system": sum(entry["meta"]["duration_system"] for entry in entries),
            "exceptions": [
                [entry["route_id"], entry["index"], entry["status"]]
                for entry in entries
                if entry["status"].startswith("Failed")
            ],
        },
    }


@dataclass(frozen=True)
class Results:
    """The finished routes of a results file, and what its layout says about the rules."""

    records: list[JudgedRecord]
    total: int  # routes that the evaluation set out to drive
    generation: int  # of its layout
    stored_score: float | None  # the mean of the routes' own driving scores: only to compare with
    is_bench2drive: bool = False


def read_results(path: Path) -> Results:
    """Read a leaderboard's results file, or raise InputError naming what is wrong."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the JSON that the leaderboard wrote.")
    require_file_size(path, MAX_BYTES)
    try:
        data = json.loads(decode(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON, or was cut short: {error}.") from None
    return from_json(data, str(path))


def from_json(data: Any, name: str) -> Results:
    """Parse a results file's content; `name` stands for the file in messages."""
    checkpoint = data.get("_checkpoint") if isinstance(data, dict) else None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("records"), list):
        raise InputError(f"{name} is not a leaderboard results file: no _checkpoint.records list.")
    records, stored = [], []
    for index, entry in enumerate(checkpoint["records"]):
        where = f"{name}: _checkpoint.records[{index}]"
        if _mapping(entry, where).get("status") != "Started":  # else it was still being driven
            records.append(_record(entry, index, where))
            stored.append(entry["scores"].get("score_composed"))
    if not records:
        raise InputError(f"{name} has no finished route to score.")
    progress, total = checkpoint.get("progress"), len(checkpoint["records"])
    if isinstance(progress, list) and len(progress) == 2:
        total = max(total, int(_number(progress[1], f"{name}: _checkpoint.progress[1]")))
    if is_merged := "eval num" in data:  # Bench2Drive's merged files have no progress
        total = max(total, scoring.BENCH2DRIVE_ROUTES)
    is_bench2drive = is_merged or all("save_name" in entry for entry in checkpoint["records"])
    is_second = is_bench2drive or any(
        kind not in scoring.KINDS_1 for record in records for kind in record.messages
    )
    is_stored = all(type(value) in (int, float) and 0 <= value <= 100 for value in stored)
    stored_score = statistics.fmean(stored) if is_stored else None
    return Results(records, total, 2 if is_second else 1, stored_score, is_bench2drive)


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} is missing, or is not a JSON object.")
    return value


def _number(value: Any, where: str, low: float = 0.0, high: float = 1e12) -> float:
    # The leaderboard's own sums can pass 100 by a rounding error.
    if type(value) not in (int, float) or not low <= value <= high + 1e-6:
        raise InputError(f"{where} is {value!r:.40}, but should be a number, {low:g} to {high:g}.")
    return min(float(value), high)


def _share(message: str, where: str) -> float:
    if not (found := _PERCENT.search(message)):
        raise InputError(f"{where} gives no percentage, which its penalty needs: {message!r:.100}")
    return min(_number(float(found[1]), f"{where}'s percentage") / 100, 1.0)


def _record(entry: dict[str, Any], index: int, where: str) -> JudgedRecord:
    completion = _mapping(entry.get("scores"), f"{where}.scores").get("score_route")
    meta = _mapping(entry.get("meta", {}), f"{where}.meta")
    record = JudgedRecord(
        name=str(entry.get("route_id", index)),
        length=_number(meta.get("route_length", 0), f"{where}.meta.route_length"),
        completion=_number(completion, f"{where}.scores.score_route", high=100),
        # The leaderboard writes -1 for a route that never started.
        game_seconds=_number(meta.get("duration_game", 0), f"{where}.meta.duration_game", -1),
        system_seconds=_number(meta.get("duration_system", 0), f"{where}.meta.duration_system", -1),
        status=str(entry.get("status", "")),
        messages=_mapping(entry.get("infractions"), f"{where}.infractions"),
    )
    for kind, messages in record.messages.items():
        here = f"{where}.infractions.{kind}"
        if not isinstance(messages, list) or not all(isinstance(m, str) for m in messages):
            raise InputError(f"{here} should be a list of messages.")
        if messages and kind not in scoring.KINDS_2:
            raise InputError(f"{here} is in none of the rules. {suggest(kind, scoring.KINDS_2)}")
        for message in messages:
            if kind == OUTSIDE_LANES:
                record.outside_share += (1 - record.outside_share) * _share(message, here)
                continue
            place = _PLACE.search(message)
            x, y, z = map(float, place.groups()) if place else (math.nan,) * 3
            ratio = _share(message, here) if kind == MIN_SPEED else 0.0
            record.infractions.append(Infraction(kind, (x, -y, z), math.nan, speed_ratio=ratio))
    record.outside_lanes = record.outside_share * scoring.driven(record)
    return record

"""The CARLA leaderboard's rules, which turn a route's record into a driving score."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from realward_hardware.errors import InputError
from realward_sim.driving.records import Infraction, RouteRecord

COLLISIONS = ("collisions_pedestrian", "collisions_vehicle", "collisions_layout")
OUTSIDE_LANES, MIN_SPEED = "outside_route_lanes", "min_speed_infractions"
ENDINGS = ("route_dev", "route_timeout", "vehicle_blocked")  # they cost the rest of the route
# In the order of the leaderboard's table.
KINDS_1 = (*COLLISIONS, "red_light", "stop_infraction", OUTSIDE_LANES, *ENDINGS)
KINDS_2 = (*KINDS_1, "yield_emergency_vehicle_infractions", "scenario_timeouts", MIN_SPEED)

_SAME_ACTOR_SECONDS = 5.0
_FORGET_DISTANCE = 5.0  # m from a collision, beyond which its place is forgotten
_STANDING_SPEED = 0.1  # m/s


@dataclass(frozen=True)
class Rules:
    """One version of the leaderboard's scoring rules."""

    name: str
    generation: int  # 1 or 2: it sets the file's layout, time limits and what a repeat is
    # Per event: a factor on the score or, if `additive`, a term of 1 / (1 + their sum).
    coefficients: Mapping[str, float]
    additive: bool = False
    longest_seconds: float = math.inf  # after which the evaluator stops any route

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of infraction that these rules list, in the leaderboard's order."""
        return KINDS_1 if self.generation == 1 else KINDS_2

    @property
    def lane_tolerance(self) -> float:
        """How far the car's centre may be beyond its lane's edge, in m."""
        return 1.3 if self.generation == 1 else 0.5

    @property
    def earns_time(self) -> bool:
        """Whether each advance adds the time that it takes at a tenth of the speed limit."""
        return self.generation == 2 and self.longest_seconds == math.inf

    def time_limit(self, length_m: float) -> float:
        """Return the seconds allowed for a route, before any that the car earns."""
        limit = float(math.floor(0.8 * length_m + 5)) if self.generation == 1 else 300.0
        return min(limit, self.longest_seconds)


_FACTORS = {
    "collisions_pedestrian": 0.5,
    "collisions_vehicle": 0.6,
    "collisions_layout": 0.65,
    "red_light": 0.7,
    "stop_infraction": 0.8,
}
_NEW_IN_2 = KINDS_2[len(KINDS_1) :]
_TERMS = {
    "collisions_pedestrian": 1.0,
    "collisions_vehicle": 0.7,
    "collisions_layout": 0.6,
    "red_light": 0.4,
    "stop_infraction": 0.25,
} | dict.fromkeys(_NEW_IN_2, 0.4)
RULES = {
    "1.0": Rules("1.0", 1, _FACTORS),
    "2.0": Rules("2.0", 2, _FACTORS | dict.fromkeys(_NEW_IN_2, 0.7)),
    "2.1": Rules("2.1", 2, _TERMS, additive=True),
    "longest6": Rules("longest6", 1, _FACTORS | {"stop_infraction": 1.0}),
    # It lists the minimum speed, and charges nothing for it. A route has 4,000 ticks at most.
    "bench2drive": Rules(
        "bench2drive", 2, _FACTORS | dict.fromkeys(_NEW_IN_2, 0.7) | {MIN_SPEED: 1.0}, False, 200.0
    ),
}
BENCH2DRIVE_ROUTES = 220


def rules_named(name: object) -> Rules:
    """Return the rules of a name, which YAML may have read as a number such as 1.0."""
    text = f"{name}.0" if type(name) is int else str(name).lower()
    if text not in RULES:
        raise InputError(f"There are no rules called {name!r}. Choose from: {', '.join(RULES)}.")
    return RULES[text]


@dataclass
class JudgedRecord(RouteRecord):
    """A record from a results file: repeated collisions are gone, and events have no times."""

    outside_share: float = 0.0  # its `length` may be as the crow flies, so this is kept as given
    status: str = ""
    messages: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scores:
    """The leaderboard's three scores for one route."""

    completion: float  # 0 to 100
    penalty: float  # 0 to 1
    driving_score: float  # 0 to 100


def driven(record: RouteRecord) -> float:
    """Return the completed distance in metres."""
    return record.length * record.completion / 100


def outside_share(record: RouteRecord) -> float:
    """Return the share of the completed distance that was driven outside the route's lanes."""
    if isinstance(record, JudgedRecord):
        return record.outside_share
    return min(record.outside_lanes / driven(record), 1.0) if driven(record) > 0 else 0.0


def counted(record: RouteRecord, rules: Rules) -> list[Infraction]:
    """Return the events that these rules list in a results file, in order."""
    events = [event for event in record.infractions if event.kind in rules.kinds]
    if isinstance(record, JudgedRecord):
        return events
    events = [event for event in events if event.kind != MIN_SPEED or event.speed_ratio < 1]
    return list(_without_repeats(sorted(events, key=lambda event: event.seconds), rules))


def _without_repeats(events: Sequence[Infraction], rules: Rules) -> Iterator[Infraction]:
    """Drop repeated collisions: a contact sensor fires at every touch, and the first counts."""
    radius, axes = (3.0, 2) if rules.generation == 1 else (5.0, 3)  # 1.0 ignores height
    places: list[Sequence[float]] = []
    last_actor, last_seconds = 0, -math.inf
    for event in events:
        if event.kind not in COLLISIONS:
            yield event
            continue
        here = event.position[:axes]
        places = [place for place in places if math.dist(place, here) <= _FORGET_DISTANCE]
        if event.seconds - last_seconds > _SAME_ACTOR_SECONDS:
            last_actor = 0
        if (
            (last_actor and event.actor == last_actor)  # all scenery has the id 0
            or any(math.dist(place, here) <= radius for place in places)
            or (rules.generation == 2 and abs(event.speed) < _STANDING_SPEED)
        ):
            continue
        places.append(here)
        last_actor, last_seconds = event.actor or last_actor, event.seconds
        yield event


def scores(record: RouteRecord, rules: Rules) -> Scores:
    """Return a route's completion, infraction penalty and driving score."""
    # A coefficient, and the share of it that applies.
    charges = [
        (rules.coefficients[e.kind], max(1 - e.speed_ratio, 0) if e.kind == MIN_SPEED else 1.0)
        for e in counted(record, rules)
        if e.kind in rules.coefficients
    ]
    if rules.additive:
        penalty = 1 / (1 + sum(term * share for term, share in charges))
    else:
        penalty = math.prod(1 - (1 - factor) * share for factor, share in charges)
    penalty *= 1 - outside_share(record)
    return Scores(record.completion, penalty, max(record.completion * penalty, 0.0))


def counts(record: RouteRecord, rules: Rules) -> dict[str, int]:
    """Count the events of each kind; all driving outside the lanes is one event."""
    kinds = [event.kind for event in counted(record, rules)]
    found = {kind: kinds.count(kind) for kind in rules.kinds}
    return found | {OUTSIDE_LANES: int(outside_share(record) > 0)}


def is_success(record: RouteRecord, rules: Rules) -> bool:
    """Return Bench2Drive's success: the whole route, with no event but a low speed."""
    faults = [kind for kind, count in counts(record, rules).items() if count and kind != MIN_SPEED]
    return record.completion >= 100 and not faults


def metrics(records: Sequence[RouteRecord], rules: Rules) -> dict[str, float]:
    """Return mean scores, and infractions per km; NaN with no routes or no distance."""
    each = [scores(record, rules) for record in records]
    tallies = [counts(record, rules) for record in records]
    routes = len(records) or math.nan
    km = sum(map(driven, records)) / 1000
    found = {
        "driving_score": math.fsum(score.driving_score for score in each) / routes,
        "route_completion": math.fsum(score.completion for score in each) / routes,
        "infraction_penalty": math.fsum(score.penalty for score in each) / routes,
        "routes": len(records),
        "km_driven": km,
    }
    for kind in rules.kinds:
        found[f"{kind}_per_km"] = sum(tally[kind] for tally in tallies) / (km or math.nan)
    return found

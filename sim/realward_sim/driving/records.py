"""What happened on a route, before any rules put a score on it."""

from collections import deque
from dataclasses import dataclass, field

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.route import Route


@dataclass(frozen=True)
class Trip:
    """A named route on a map."""

    name: str  # the route's id in its file, or a number
    road_map: RoadMap
    route: Route


@dataclass(frozen=True)
class Infraction:
    """One event on a route; `kind` is its key in the leaderboard's results, as `red_light`."""

    kind: str
    position: tuple[float, float, float]  # m, in the map's frame
    seconds: float  # since the start of the route
    speed: float = 0.0  # m/s, of the car
    actor: int = 0  # in a collision, which one was hit
    speed_ratio: float = 0.0  # for `min_speed_infractions`: the car's mean over the traffic's


@dataclass
class RouteRecord:
    """Every event on one route, including those that some rules do not score."""

    name: str
    length: float  # m
    completion: float = 0.0  # 0 to 100
    outside_lanes: float = 0.0  # m of the completed distance
    game_seconds: float = 0.0
    system_seconds: float = 0.0
    infractions: list[Infraction] = field(default_factory=list)


@dataclass
class Drive:
    """A route's record, with the data that a report draws."""

    trip: Trip
    record: RouteRecord
    trace: list[tuple[float, float, float]] = field(default_factory=list)  # x, y, speed per step
    # What its scene poses, per step, up to its end or to just after its first infraction.
    frames: deque[dict[str, Array]] = field(default_factory=deque)
    hazards: dict[str, int] = field(default_factory=dict)  # how many of each were triggered
    vehicles_nearby: float = 0.0  # the mean count within task.traffic_radius
    traffic_collisions: int = 0  # between two of them
    traffic_metres: float = 0.0  # that they drove, if their collisions were counted
    traffic: dict[str, Array] = field(default_factory=dict)  # with task.traffic: its `Tally`

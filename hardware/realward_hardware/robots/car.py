"""A car. Places and velocities are in its frame, whose origin is the centre of its outline."""

from dataclasses import dataclass

from realward_hardware.channels import Channel
from realward_hardware.robots import Robot

# The route, from its point nearest to the car onwards. Past its end it runs straight on.
ROUTE_POINTS, ROUTE_SPACING = 32, 2.0  # m
# At each of these distances along the route (m): the lane to its left, its own, that to its right.
LANE_STATIONS = (0, 20, 40)
# The actors nearest to a spot ahead of the car, nearest first, leaving out other road levels.
ACTORS, ACTOR_FOCUS, ACTOR_RANGE, LEVEL_HEIGHT = 16, 10.0, 60.0, 3.5  # m ahead, from there, up
# The next stop lines on the route, by their distance along it: so far behind, to so far ahead.
SIGNALS, SIGNAL_BEHIND, SIGNAL_AHEAD = 2, 3.5, 80.0  # m
# `stop` marks a stop sign until the car has been this slow (m/s), at most so far before it (m).
STANDING_SPEED, STOP_ZONE = 0.1, 8.0
# The referee, like the CARLA leaderboard's, wants the car's centre this near the line by then (m).
LAWFUL_STOP_ZONE = 4.0

_POSE = ("x", "y", "heading")
INPUTS = (
    Channel("speed", (1,), "m/s"),  # forwards
    Channel("yaw_rate", (1,), "rad/s"),
    Channel("route", (ROUTE_POINTS, 6), "SI", labels=(*_POSE, "width", "speed_limit", "junction")),
    Channel("lanes", (3 * len(LANE_STATIONS), 4), "SI", labels=(*_POSE, "width")),
    Channel("lanes_mask", (3 * len(LANE_STATIONS),), dtype="bool"),
    # Velocities are over the ground. Masked rows of any channel are zero.
    Channel(
        "actors", (ACTORS, 8), "SI", labels=(*_POSE, "vx", "vy", "length", "width", "pedestrian")
    ),
    Channel("actors_mask", (ACTORS,), dtype="bool"),
    Channel("signals", (SIGNALS, 5), "SI", labels=("distance", "green", "yellow", "red", "stop")),
    Channel("signals_mask", (SIGNALS,), dtype="bool"),
)


@dataclass(frozen=True)
class Body:
    """A vehicle or a pedestrian, as an upright box in the map's frame."""

    x: float  # m, of its centre
    y: float
    z: float  # of the ground under it
    heading: float  # rad
    vx: float  # m/s
    vy: float
    length: float  # m
    width: float
    yaw_rate: float = 0.0  # rad/s
    is_pedestrian: bool = False


def car(name: str, acceleration: tuple[float, float], steering_limit: float) -> Robot:
    """Return a car with this range of acceleration in m/s², and steering limit in rad.

    A negative acceleration brakes, and never reverses. The steering angle is that of one wheel in
    the middle of the front axle, positive to the left.
    """
    low, high = acceleration
    outputs = (
        Channel("acceleration", (1,), "m/s^2", low=(low,), high=(high,), default=(0.0,)),
        Channel(
            "steering_angle",
            (1,),
            "rad",
            low=(-steering_limit,),
            high=(steering_limit,),
            default=(0.0,),
        ),
    )
    return Robot(name, "car", INPUTS, outputs)

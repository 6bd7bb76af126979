"""The simulator's data as Warp structs: the map tables that worlds share, and each one's state."""

import warp as wp

FAR = 1.0e9
ABSENT, VEHICLE, PEDESTRIAN = 0, 1, 2  # Actor.kind
RULES, POLICY, OUTSIDE = 0, 1, 2  # Actor.driver; OUTSIDE is moved by another simulator
HAZARDS = ("cut_in", "hard_brake", "red_light_runner", "crossing_pedestrian")
CUT_IN, HARD_BRAKE, RED_LIGHT_RUNNER, CROSSING_PEDESTRIAN = range(4)
# Bit i of World.events, under the leaderboard's names. The last four end a scored route.
EVENTS = (
    *("collisions_vehicle", "collisions_pedestrian", "collisions_layout", "red_light"),
    *("stop_infraction", "route_dev", "vehicle_blocked", "route_timeout", "arrived"),
)
HIT_VEHICLE, HIT_PEDESTRIAN, HIT_LAYOUT, RAN_RED, RAN_STOP = (1 << i for i in range(5))
DEVIATED, BLOCKED, TIMED_OUT, ARRIVED = (1 << i for i in range(5, 9))
MAP_CELL, ACTOR_CELL = 16.0, 32.0  # m, of the two hashed grids

vec6 = wp.types.vector(6, float)


@wp.struct
class Point:
    """A point on a lane's centre line, as in `road_map.Points`, with indices across all maps."""

    position: wp.vec2  # m from its town's origin
    direction: wp.vec2
    z: float
    width: float
    speed_limit: float
    safe_speed: float  # m/s that the limit and the bends ahead in this lane allow
    left_edge: float
    right_edge: float
    lane: int
    left: int
    right: int
    may_change_left: int
    may_change_right: int
    signal: int
    next_stop: int  # the first point from here on in this lane that has a signal


@wp.struct
class Centre:
    """The members of a `Point` that traffic reads at every step, packed for a CPU's cache."""

    position: wp.vec2
    direction: wp.vec2
    z: float
    safe_speed: float


@wp.struct
class Lane:
    """A lane as a run of evenly spaced points, from `first` to `last` inclusive."""

    first: int
    last: int
    length: float
    spacing: float
    junction: int
    town: int
    stop: int  # its first point that has a signal
    successors: wp.vec2i  # a range in Sim.successors
    conflicts: wp.vec2i  # a range in Sim.conflicts
    clear: float  # m along it, where a vehicle's centre has left all of its conflicts


@wp.struct
class Conflict:
    """A stretch where two lanes through a junction are too close for two vehicles to pass."""

    other: int
    enter: float  # m along this lane
    other_clear: float  # m along the other, where a vehicle's centre has left it


@wp.struct
class Signal:
    """A stop sign, or a traffic light with its cycle in seconds."""

    is_light: int
    group: int
    index: int  # in its own map
    cycle: float
    green_from: float
    yellow_from: float
    red_from: float


@wp.struct
class Waypoint:
    """A point on a route; they lie one metre apart."""

    position: wp.vec2
    direction: wp.vec2
    z: float
    point: int
    stop: int  # the first of Sim.stops that is at or past it
    way: int  # the junction lane that it is in or comes to next
    way_entry: float  # m along the route, where that lane begins


@wp.struct
class Stop:
    """A stop line, `distance` metres along its route."""

    distance: float
    signal: int


@wp.struct
class Route:
    """A route of `length` metres, whose waypoints start at `first`."""

    first: int
    length: float
    town: int
    stops: wp.vec2i  # a range in Sim.stops
    time_limit: float  # s


@wp.struct
class Chassis:
    """The dynamics that were drawn for one vehicle."""

    wheelbase: float
    acceleration_blend: float  # the share of the gap to the command that one step closes
    steering_blend: float
    acceleration_gain: float
    steering_gain: float
    steering_offset: float
    understeer: float
    grip: float
    delay_share: float  # of a step, for which the previous command still holds


@wp.struct
class Actor:
    """A vehicle or a pedestrian.

    Slot 0 is the car. Then come the vehicles, the pedestrians, and one slot for the crossing
    hazard.
    """

    kind: int
    position: wp.vec2  # of its centre
    z: float
    direction: wp.vec2
    velocity: wp.vec2
    half: wp.vec2  # of its length and width
    next_in_cell: int
    slot: int
    serial: int  # new each time that the slot is filled
    driver: int
    speed: float  # forwards
    yaw_rate: float
    acceleration: float  # what the actuators deliver now
    steering: float
    command: wp.vec2  # acceleration and steering angle
    last_command: wp.vec2
    chassis: Chassis
    lane: int
    along: float  # m along its lane
    offset: float  # m to the left of its path
    pace: float  # its share of the safe speed; a pedestrian's own speed
    headway: float  # s
    max_acceleration: float  # m/s²
    standing: float  # s
    served: int  # the stop sign at which it has stood
    way: int  # the junction lane that it is in or comes to next
    way_along: float  # m along that; negative before it
    junction: int
    ticket: float  # when it joined the queue for that junction; FAR for not yet
    next_in_junction: int
    leader: int  # the slot of the nearest actor in its path
    gap: float  # m to that one
    side_blocked: int  # whether a vehicle is alongside, in the lane that it is changing to
    hazard: int  # the one that it is performing, or NONE; set while a pedestrian crosses
    hazard_seconds: float


@wp.struct
class World:
    """One world's episode: its random stream, route, progress, events and hazards."""

    index: int
    stream: int
    draws: int
    episode_seed: int
    route: int
    town: int
    step: int
    step_limit: int
    seconds: float
    progress: float  # m along the route
    completed: float  # the most that it has been
    outside_lanes: float  # m of that
    far_from_route: float
    earned_seconds: float
    off_road: int
    events: int  # of the last step
    hit: int  # the serial of the actor in its collision
    impact_speed: float
    finished: int
    close_call: float  # s for which the time-to-collision factor still holds
    discomfort: vec6  # the same for each comfort bound
    last_motion: wp.vec4  # speed, acceleration, sideways acceleration, yaw rate
    hazard_due: wp.vec4  # m of `completed`
    hazard_rest: float  # s before another may start
    hazard_count: wp.vec4
    arrival: wp.vec2  # where the last vehicle was put, which the grid may not know yet
    vehicles_nearby: float
    traffic_speed: float  # their mean
    traffic_collisions: int  # between two vehicles other than the car
    traffic_metres: float
    stood: int  # one more than the index in Sim.stops of the last line at which the car stood


@wp.struct
class Car:
    """The car's size, limits and ranges of dynamics, from `CarSettings`."""

    length: float
    width: float
    acceleration: wp.vec2
    steering_limit: float
    wheelbase: wp.vec2
    acceleration_lag: wp.vec2
    steering_lag: wp.vec2
    acceleration_gain: wp.vec2
    steering_gain: wp.vec2
    steering_offset: wp.vec2
    understeer: wp.vec2
    grip: wp.vec2
    delay: wp.vec2


@wp.struct
class Options:
    """The task's settings that the kernels read."""

    dt: float
    scoring: int  # whole routes from rest, on which an infraction ends nothing
    own_traffic: int  # otherwise the others, the lights and the collisions come from outside
    vehicles: int
    slots: int
    traffic_radius: float
    hazard_spacing: wp.vec4
    episode_steps: int
    lane_tolerance: float
    earns_time: int
    penalty_seconds: float
    overspeed: float
    max_deviation: float
    noise_speed: float
    noise_actor_position: float
    noise_actor_velocity: float
    noise_actor_size: float


@wp.struct
class Sim:
    """All that a kernel reads or writes: settings, map tables and the state of every world."""

    options: Options
    car: Car
    points: wp.array[Point]
    centres: wp.array[Centre]  # one for each of the points
    lanes: wp.array[Lane]
    successors: wp.array[int]
    conflicts: wp.array[Conflict]
    signals: wp.array[Signal]
    cell_first: wp.array[int]  # a range in cell_points for each bucket of the map's grid
    cell_points: wp.array[int]
    waypoints: wp.array[Waypoint]
    stops: wp.array[Stop]
    routes: wp.array[Route]
    worlds: wp.array[World]
    actors: wp.array2d[Actor]
    cells: wp.array2d[int]  # per world, the first slot in each bucket of the actors' grid
    queues: wp.array2d[int]  # and of the junctions
    lights: wp.array2d[int]  # what each signal shows, without own_traffic
    commands: wp.array2d[wp.vec2]  # per slot, for those that a policy drives

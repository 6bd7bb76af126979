"""Scores the car's step: the leaderboard's events, and CaRL's reward (Jaeger et al., 2025)."""

import warp as wp

from realward_hardware.roads.road_map import NONE, RED, STOP
from realward_hardware.robots.car import LAWFUL_STOP_ZONE, SIGNAL_BEHIND, STANDING_SPEED
from realward_sim.driving.geometry import boxes_overlap, same_level, touching
from realward_sim.driving.grids import WRONG_WAY, beyond_lanes
from realward_sim.driving.paths import follow_route, on_route, signal_state
from realward_sim.driving.right_of_way import serve_stop_sign
from realward_sim.driving.state import (
    ABSENT,
    ARRIVED,
    BLOCKED,
    DEVIATED,
    HIT_LAYOUT,
    HIT_PEDESTRIAN,
    HIT_VEHICLE,
    OUTSIDE,
    RAN_RED,
    RAN_STOP,
    TIMED_OUT,
    VEHICLE,
    Actor,
    Sim,
    World,
    vec6,
)

OFF_ROAD = 2.5  # m from the car's centre to any lane: where a town has its poles and walls
BLOCKED_SECONDS, BLOCKED_TRAINING_SECONDS = 180.0, 90.0
OFF_ROUTE, FAR_FROM_ROUTE, FAR_SHARE = 30.0, 15.0, 0.3  # m, m, of the route
TAIL = 0.8  # of the car's half length behind its centre: what must be over a line before red
# Acceleration along and across, jerk in all and along, yaw rate, yaw acceleration.
COMFORT = wp.constant(vec6(10.0, 9.0, 30.0, 30.0, 1.0, 3.0))


@wp.func
def judge_actors(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor]) -> None:
    """Detect the car's collisions and near misses, and measure the traffic around it.

    There is no contact physics: a collision stops the car, and removes what it hit.
    """
    nearby, speeds = float(0.0), float(0.0)
    radius = sim.options.traffic_radius
    for slot in range(1, sim.options.slots):
        other = sim.actors[world.index, slot]
        offset, closing = other.position - car.position, other.velocity - car.velocity
        apart = wp.length_sq(offset)
        if other.kind == VEHICLE and apart <= radius * radius:
            nearby, speeds = nearby + 1.0, speeds + other.speed
        if other.kind == ABSENT or apart > 2.0 * wp.length_sq(closing) + 100.0:
            continue
        if sim.options.own_traffic and touching(car, other):
            kind = wp.where(other.kind == VEHICLE, HIT_VEHICLE, HIT_PEDESTRIAN)
            world.events = world.events | kind
            world.hit = other.serial
            sim.actors[world.index, slot].kind = ABSENT
        if car.speed >= STANDING_SPEED and same_level(car, other):
            for k in range(5):
                later = offset + (0.1 + 0.2 * float(k)) * closing
                if boxes_overlap(later, car.direction, car.half, other.direction, other.half):
                    world.close_call = sim.options.penalty_seconds
    world.vehicles_nearby = nearby
    world.traffic_speed = speeds / wp.max(nearby, 1.0)
    if sim.options.own_traffic:
        world.traffic_metres = world.traffic_metres + speeds * sim.options.dt


@wp.func
def judge_signals(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], before: float
) -> None:
    """Detect red lights and stop signs run since the car was `before` metres along its route."""
    route = sim.routes[world.route]
    tail = TAIL * car.half[0]
    since = route.first + int(wp.max(before - SIGNAL_BEHIND - tail, 0.0))
    for i in range(sim.waypoints[since].stop, route.stops[1]):
        line = sim.stops[i]
        # The leaderboard does not count the step in which the car enters the zone.
        if line.distance > wp.max(before + LAWFUL_STOP_ZONE, world.completed):
            break
        showing = signal_state(sim, world, line.signal)
        passed = before < line.distance + tail and world.completed >= line.distance + tail
        if passed and showing == RED:
            world.events = world.events | RAN_RED
        if showing == STOP and car.speed < STANDING_SPEED and before < line.distance + tail:
            world.stood = i + 1
        if passed and showing == STOP and world.stood <= i:
            world.events = world.events | RAN_STOP
    serve_stop_sign(sim, world, car)


@wp.func
def judge_lanes(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], off_route: float, gained: float
) -> float:
    """Detect driving off the lanes, and return the reward's lane-keeping factor, from 0 to 1."""
    spot = on_route(sim, world.route, world.progress)
    half_width = 0.5 * sim.points[spot.point].width
    in_junction = sim.lanes[car.lane].junction != NONE
    factor = wp.where(in_junction, 1.0, wp.max(1.0 - wp.abs(car.offset) / half_width, 0.0))
    if off_route < half_width and wp.dot(spot.direction, car.direction) > WRONG_WAY:
        world.off_road = 0
        return factor
    beyond, wrong_way = beyond_lanes(sim, world.town, car.position, car.z, car.direction)
    if wrong_way or beyond > sim.options.lane_tolerance:
        world.outside_lanes = world.outside_lanes + gained
    if beyond > OFF_ROAD and not world.off_road and sim.options.own_traffic:
        world.events = world.events | HIT_LAYOUT
        world.hit = 0
    if beyond > OFF_ROAD or beyond < 0.0:
        world.off_road = int(beyond > OFF_ROAD)
    return wp.where(wrong_way or beyond > 0.0, 0.0, factor)


@wp.func
def judge_comfort(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor]) -> float:
    """Return the reward's comfort factor, from 0.5 with every bound broken to 1 with none."""
    dt = sim.options.dt
    last = world.last_motion
    now = wp.vec4(car.speed, (car.speed - last[0]) / dt, car.speed * car.yaw_rate, car.yaw_rate)
    rate, broken = (now - last) / dt, float(0.0)
    along = wp.where(now[1] < 0.0, 0.5 * now[1], now[1])  # braking may be twice as hard
    values = vec6(along, now[2], wp.length(wp.vec2(rate[1], rate[2])), rate[1], now[3], rate[3])
    for k in range(6):
        world.discomfort[k] = wp.max(world.discomfort[k] - dt, 0.0)
        # Coming to rest ends the braking in one step, which no passenger minds.
        if wp.abs(values[k]) > COMFORT[k] and wp.min(car.speed, last[0]) > 0.0 and world.step > 2:
            world.discomfort[k] = sim.options.penalty_seconds
        broken += float(world.discomfort[k] > 0.0)
    world.last_motion = now
    return 1.0 - 0.5 * broken / 6.0


@wp.func
def judge_endings(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], off_route: float, gained: float
) -> None:
    """Detect the events that end a route: arrival, deviation, being blocked and timing out."""
    route = sim.routes[world.route]
    scoring = sim.options.scoring != 0
    goal = sim.waypoints[route.first + int(route.length)].position
    if off_route >= FAR_FROM_ROUTE:
        world.far_from_route = world.far_from_route + gained
    too_far = off_route > wp.where(scoring, OFF_ROUTE, sim.options.max_deviation)
    if world.completed > 0.99 * route.length and wp.length(goal - car.position) < 10.0:
        world.events = world.events | ARRIVED
    elif too_far or world.far_from_route > FAR_SHARE * route.length:
        world.events = world.events | DEVIATED
    elif car.standing > wp.where(scoring, BLOCKED_SECONDS, BLOCKED_TRAINING_SECONDS):
        world.events = world.events | BLOCKED
    elif scoring and world.seconds > route.time_limit + world.earned_seconds:
        world.events = world.events | TIMED_OUT


@wp.func
def judge(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor]) -> float:
    """Add the step's events to `world.events`, and return its completion reward.

    That is the percentage of the route gained, times the penalty factors.
    """
    options = sim.options
    before = world.completed
    off_route = follow_route(sim, world, car)
    world.completed = wp.max(before, world.progress)
    gained = world.completed - before
    limit = sim.points[on_route(sim, world.route, world.progress).point].speed_limit
    if options.earns_time:
        world.earned_seconds = world.earned_seconds + gained / (0.1 * limit)
    world.close_call = wp.max(world.close_call - options.dt, 0.0)
    world.impact_speed = car.speed
    judge_actors(sim, world, car)
    judge_signals(sim, world, car, before)
    factor = judge_lanes(sim, world, car, off_route, gained) * judge_comfort(sim, world, car)
    factor *= wp.clamp(1.0 - (car.speed - limit) / options.overspeed, 0.0, 1.0)
    factor *= wp.where(world.close_call > 0.0, 0.5, 1.0)
    judge_endings(sim, world, car, off_route, gained)
    if world.events & (HIT_VEHICLE | HIT_PEDESTRIAN | HIT_LAYOUT) and car.driver != OUTSIDE:
        car.speed = 0.0
        car.velocity = wp.vec2(0.0)
        car.acceleration = 0.0
    return factor * 100.0 * gained / sim.routes[world.route].length

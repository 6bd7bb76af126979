"""Drives every candidate forward through the tracker and the vehicle model, and sums its reward."""

import warp as wp

from realward_hardware.roads.road_map import GREEN, NONE, STOP, YELLOW
from realward_hardware.robots.car import SIGNAL_AHEAD, STANDING_SPEED, STOP_ZONE
from realward_sim.driving.bicycle import roll
from realward_sim.driving.geometry import boxes_overlap, left_of, same_level
from realward_sim.driving.learned_traffic.tracker import Plan, plan_of, track
from realward_sim.driving.paths import follow_lane, point_at, signal_state, stop_line
from realward_sim.driving.state import ABSENT, FAR, Actor, Sim, World
from realward_sim.engines.warp_engine import FAST_FORWARD_ONLY
from realward_sim.interfaces.candidates import MODES, NOT_OFFERED

wp.set_module_options(FAST_FORWARD_ONLY)

NEIGHBOURS = 24
JUNCTION_VERGE = 2.0  # m of asphalt that are taken to lie beside a way through a junction
YELLOW_SECONDS = 1.2  # for which a yellow light is taken to last
PRESSURE_SECONDS = 3.0

Neighbours = wp.types.vector(NEIGHBOURS, int)


@wp.struct
class Weights:
    """The weights of the reward's terms, from `Style`."""

    collision: float
    off_road: float
    comfort: float
    alignment: float
    centring: float
    velocity: float
    time: float
    signal: float
    speeding: float
    pressure: float


@wp.struct
class Horizon:
    """A rollout's length and discount, and the factors by which others' boxes are enlarged."""

    seconds: float
    discount: float  # per tenth of a second
    margin: float
    stretch: float
    widening: float


@wp.struct
class Moment:
    """What the reward reads of one step of a rollout."""

    speed: float
    acceleration: float
    yaw_acceleration: float
    offset: float  # m from the candidate's own reference line
    heading_error: float  # rad, from 0 to pi
    speed_limit: float
    to_car: float  # s in which it would close its distance to the car; FAR if it is not closing
    collision: bool
    off_road: bool
    ran_signal: bool


@wp.func
def state_reward(weights: Weights, now: Moment) -> float:
    """Return RIFT's reward for one step, plus the terms `signal`, `speeding` and `pressure`."""
    v, cosine = wp.abs(now.speed), wp.cos(now.heading_error)
    d = wp.abs(now.offset)
    jolts = float(wp.abs(now.acceleration) > 4.0) + float(wp.abs(now.yaw_acceleration) > 4.0)
    backwards = wp.min(cosine, 0.0) + 0.05 * wp.min(now.speed * cosine, 0.0)
    reward = weights.alignment * (backwards + 0.25 * (1.0 - 2.0 * now.heading_error / wp.pi))
    reward -= (weights.collision + v) * float(now.collision) + weights.comfort * jolts
    reward -= weights.off_road * float(now.off_road) + weights.signal * float(now.ran_signal)
    reward -= weights.centring * float(cosine > 0.5) * (d - 0.05 * wp.exp(0.5 - d))
    reward += weights.velocity * wp.max(cosine, 0.0) * v * float(v > 3.0 and v < 20.0)
    reward -= weights.time * float(v != 0.0 or now.acceleration != 0.0)
    reward -= weights.speeding * wp.max(v - now.speed_limit, 0.0)
    return reward + weights.pressure * wp.clamp(1.0 - now.to_car / PRESSURE_SECONDS, 0.0, 1.0)


@wp.func
def is_off_road(sim: wp.ref[Sim], me: wp.ref[Actor]) -> bool:
    """Return whether a vehicle's centre is beyond the edge of the road."""
    point = point_at(sim, me.lane, me.along)
    edge = wp.where(me.offset > 0.0, sim.points[point].left_edge, sim.points[point].right_edge)
    verge = wp.where(sim.lanes[me.lane].junction == NONE, 0.0, JUNCTION_VERGE)
    return wp.abs(me.offset) > edge + verge


@wp.func
def forecast(other: wp.ref[Actor], seconds: float) -> tuple[wp.vec2, wp.vec2, float]:
    """Predict an actor's position, direction and speed at constant acceleration and steering."""
    moving = float(seconds)
    if other.acceleration < 0.0:
        moving = wp.min(seconds, other.speed / -other.acceleration)
    speed = other.speed + other.acceleration * moving
    distance = 0.5 * (other.speed + speed) * moving
    turn = wp.clamp(0.5 * distance * other.yaw_rate / wp.max(other.speed, 0.5), -0.8, 0.8)
    sinc, cosine = 1.0 - turn * turn / 6.0, 1.0 - 0.5 * turn * turn * (1.0 - turn * turn / 12.0)
    chord = cosine * other.direction + turn * sinc * left_of(other.direction)
    facing = cosine * chord + turn * sinc * left_of(chord)
    return other.position + distance * sinc * chord, facing, speed


@wp.func
def collides(horizon: Horizon, me: wp.ref[Actor], other: wp.ref[Actor], seconds: float) -> bool:
    """Return whether `me` overlaps the enlarged box of `other`, as forecast `seconds` ahead."""
    position, direction, speed = forecast(other, seconds)
    if wp.length_sq(position - me.position) > 200.0:
        return False
    half = horizon.margin * other.half
    if speed >= 1.0:
        wider = wp.max(1.0, horizon.widening * seconds / horizon.seconds)
        half = wp.cw_mul(half, wp.vec2(horizon.stretch, wider))
    return boxes_overlap(position - me.position, me.direction, me.half, direction, half)


@wp.func
def seconds_to(me: wp.ref[Actor], car: wp.ref[Actor], seconds: float) -> float:
    """Return the seconds until `me` would reach the car's forecast position, or FAR."""
    position, direction, speed = forecast(car, seconds)
    apart = position - me.position
    closing = wp.dot(me.speed * me.direction - speed * direction, wp.normalize(apart))
    return wp.where(closing > 0.1, wp.max(wp.length(apart) - 4.0, 0.0) / closing, FAR)


@wp.func
def roll_out(
    sim: wp.ref[Sim],
    world: wp.ref[World],
    me: wp.ref[Actor],
    plan: wp.ref[Plan],
    line: float,
    weights: Weights,
    horizon: Horizon,
) -> float:
    """Return a plan's discounted return, up to the first collision or signal violation.

    It moves `me`, which must therefore be a copy.
    """
    w = world.index
    dt = sim.options.dt
    neighbours, count = Neighbours(), int(0)
    own_reach = wp.length(plan[8] - me.position) + 10.0
    for slot in range(sim.options.slots):
        other = sim.actors[w, slot]
        reach = own_reach + horizon.seconds * (other.speed + wp.max(2.0 * other.acceleration, 0.0))
        near = wp.length(other.position - me.position) < reach and same_level(me, other)
        if near and other.kind != ABSENT and slot != me.slot and count < NEIGHBOURS:
            neighbours[count] = slot
            count += 1
    signal, room = stop_line(sim, world, me, 0.0, SIGNAL_AHEAD)
    showing = int(GREEN)
    if signal != NONE and (me.served != signal or sim.signals[signal].is_light):
        showing = signal_state(sim, world, signal)
    room = room - wp.min(me.half[0], 0.5 * room)  # one whose nose is over may still stop

    total, share = float(0.0), float(10.0 * dt)
    decay = wp.pow(horizon.discount, 10.0 * dt)
    for k in range(int(horizon.seconds / dt + 0.5)):
        speed = me.speed
        yaw_rate = me.yaw_rate
        seconds = float(k + 1) * dt
        me.command = track(sim.car, me, plan, seconds - dt)
        roll(me, dt)
        follow_lane(sim, me, me.speed * dt)
        here = point_at(sim, me.lane, me.along)
        room = room - me.speed * dt
        if showing == STOP and me.speed < STANDING_SPEED and room < STOP_ZONE - me.half[0]:
            showing = GREEN
        now = Moment()
        now.speed = me.speed
        now.acceleration = (me.speed - speed) / dt
        now.yaw_acceleration = (me.yaw_rate - yaw_rate) / dt
        now.offset = me.offset - line
        now.heading_error = wp.acos(wp.dot(me.direction, sim.points[here].direction))
        now.speed_limit = sim.points[here].speed_limit
        now.off_road = is_off_road(sim, me)
        now.to_car = FAR
        if weights.pressure > 0.0:
            now.to_car = seconds_to(me, sim.actors[w, 0], seconds)
        if room < 0.0 and showing != GREEN:
            now.ran_signal = weights.signal > 0.0 and (
                showing != YELLOW or seconds > YELLOW_SECONDS
            )
            showing = GREEN
        for i in range(count):
            if collides(horizon, me, sim.actors[w, neighbours[i]], seconds):
                now.collision = True
        total += share * state_reward(weights, now)
        share *= decay
        if now.collision or now.ran_signal:
            break
    return total


@wp.kernel
def roll_out_candidates(
    first: int,
    given: Sim,
    weights: Weights,
    horizon: Horizon,
    slots: wp.array2d[int],
    candidates: wp.array3d[wp.vec2],
    line_offsets: wp.array2d[float],
    scores: wp.array2d[float],
    returns: wp.array2d[float],
) -> None:
    """Write the return of every offered candidate, with one thread for each."""
    sim = given
    row, which = (first + wp.tid()) // scores.shape[1], (first + wp.tid()) % scores.shape[1]
    w = row // slots.shape[1]
    slot = slots[w, row % slots.shape[1]]
    returns[row, which] = 0.0
    if slot != NONE and scores[row, which] > 0.5 * NOT_OFFERED:
        me = sim.actors[w, slot]
        plan, line = plan_of(me, candidates, row, which), line_offsets[row, which // MODES]
        returns[row, which] = roll_out(sim, sim.worlds[w], me, plan, line, weights, horizon)

"""Rule-based drivers: the Intelligent Driver Model (Treiber et al., 2000), and pure pursuit."""

import warp as wp

from realward_hardware.roads.road_map import NONE
from realward_sim.driving.geometry import (
    in_frame,
    larger,
    left_of,
    reach_of,
    same_level,
    smaller,
    touching,
    uniform,
)
from realward_sim.driving.grids import cell_of, first_in, is_clear
from realward_sim.driving.map_tables import SLOWING
from realward_sim.driving.paths import along_at, follow_lane, next_lane, on_lanes, point_at
from realward_sim.driving.right_of_way import (
    held_by_queue,
    held_by_signal,
    join_queue,
    serve_stop_sign,
)
from realward_sim.driving.sampled_path import SampledPath, place_on, sample_path
from realward_sim.driving.state import (
    ABSENT,
    ACTOR_CELL,
    FAR,
    HARD_BRAKE,
    RED_LIGHT_RUNNER,
    RULES,
    VEHICLE,
    Actor,
    Sim,
    World,
)

DECISION_SECONDS = 0.2  # between a driver's decisions
MARGIN = 0.25  # m beside a vehicle that it keeps free
PREDICTION, MERGE_PREDICTION = 1.2, 3.5  # s
COMFORTABLE_BRAKING, HARD_BRAKING = 2.5, 7.0  # m/s²
RANDOM_CHANGE_RATE = 0.02  # unprompted lane changes per second


@wp.func
def prediction_seconds(me: wp.ref[Actor], gap: float, motion: wp.vec2) -> float:
    """Return how long to extrapolate another's sideways motion; for a merge, until it is passed."""
    closing = me.speed - motion[0]
    merging = smaller(motion[0] - 3.0 * wp.abs(motion[1]), closing - 1.0) >= 0.0
    passing = smaller(larger((gap + 10.0) / larger(closing, 1.0), PREDICTION), MERGE_PREDICTION)
    return wp.where(me.hazard == RED_LIGHT_RUNNER, 0.0, wp.where(merging, passing, PREDICTION))


@wp.func
def gap_in_path(
    me: wp.ref[Actor], path: wp.ref[SampledPath], other: wp.ref[Actor]
) -> tuple[float, float]:
    """Return the gap to `other` if it is or will be in the way, or else FAR; and its speed along.

    This runs for every pair of neighbours, so its tests are margins: branches would mispredict.
    """
    place = place_on(path, other.position)
    direction = wp.vec2(place[2], place[3])
    extent = reach_of(other.half, other.direction, direction)
    gap = place[0] - me.half[0] - extent[0]
    motion = in_frame(direction, other.velocity)
    later = place[1] + prediction_seconds(me, gap, motion) * motion[1]
    # A vehicle beside its path is taken to get back onto it bit by bit.
    mine = me.offset * larger(1.0 - gap / (8.0 + 1.5 * me.speed), 0.0)
    to_left = smaller(place[1], later) - larger(mine, 0.0)
    to_right = smaller(mine, 0.0) - larger(place[1], later)
    overlap = me.half[1] + extent[1] + MARGIN - larger(to_left, to_right)
    within = smaller(place[0], path.reach + 5.0 - place[0])
    return wp.where(smaller(overlap, within) > 0.0, gap, FAR), motion[0]


@wp.func
def blocks_side(me: wp.ref[Actor], other: wp.ref[Actor]) -> bool:
    """Return whether `other` is, or will soon be, alongside on the side that `me` is moving to."""
    if wp.abs(me.offset) < 1.0 or other.kind != VEHICLE:
        return False
    place = in_frame(me.direction, other.position - me.position)
    closing = wp.max(wp.dot(other.velocity, me.direction) - me.speed, 0.0)
    length = me.half[0] + other.half[0]
    # One who stands behind its middle is letting it in.
    alongside = place[0] < length and place[0] + closing > -length * wp.min(other.speed, 1.0)
    towards = -wp.sign(me.offset) * place[1]
    return (
        alongside
        and towards > 1.5
        and towards < 4.5
        and wp.dot(other.direction, me.direction) > 0.7
    )


@wp.func
def look_ahead(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> float:
    """Find a vehicle's leader, and return its speed along the path; remove crashed traffic."""
    reach, path = 12.0 + 1.2 * me.speed + me.speed * me.speed / 7.0, SampledPath()
    sample_path(sim, world, me, reach, path)
    low, high = path.low - wp.vec2(7.0), path.high + wp.vec2(7.0)
    first, last = cell_of(low, ACTOR_CELL), cell_of(high, ACTOR_CELL)
    me.leader = NONE
    me.gap = FAR
    me.side_blocked = 0
    leader_speed = float(0.0)
    for x in range(first[0], last[0] + 1):
        for y in range(first[1], last[1] + 1):
            slot = int(first_in(sim, world, x, y))
            while slot != NONE:
                other = sim.actors[world.index, slot]
                above, below = other.position - low, high - other.position
                inside = smaller(smaller(above[0], above[1]), smaller(below[0], below[1])) > 0.0
                if inside and slot != me.slot and other.kind != ABSENT and same_level(me, other):
                    gap, speed = gap_in_path(me, path, other)
                    if gap < me.gap:
                        me.leader = slot
                        me.gap = gap
                        leader_speed = speed
                    if blocks_side(me, other):
                        me.side_blocked = 1
                    if slot != 0 and me.slot != 0 and other.kind == VEHICLE and touching(me, other):
                        world.traffic_collisions = world.traffic_collisions + 1
                        me.kind = ABSENT
                        sim.actors[world.index, slot].kind = ABSENT
                slot = other.next_in_cell
    return leader_speed


@wp.func
def idm_braking(me: wp.ref[Actor], gap: float, rest: float, speed_ahead: float) -> float:
    """Return the Intelligent Driver Model's braking term: (desired gap / actual gap) squared."""
    closing = (
        me.speed
        * (me.speed - speed_ahead)
        / (2.0 * wp.sqrt(me.max_acceleration * COMFORTABLE_BRAKING))
    )
    ratio = (rest + wp.max(0.0, me.speed * me.headway + closing)) / wp.max(gap, 0.1)
    return ratio * ratio


@wp.func
def safe_speed(sim: wp.ref[Sim], me: wp.ref[Actor]) -> float:
    """Return the speed in m/s that the limits and bends of the next few lanes allow."""
    here = sim.centres[point_at(sim, me.lane, me.along + 0.7 * me.speed)].safe_speed
    squared, lane, distance = float(here * here), int(me.lane), float(-me.along - 0.7 * me.speed)
    for _ in range(3):
        distance, lane = distance + sim.lanes[lane].length, next_lane(sim, lane, me.serial)
        if lane == NONE or 2.0 * SLOWING * distance > squared:
            break
        there = sim.centres[sim.lanes[lane].first].safe_speed
        squared = wp.min(squared, there * there + 2.0 * SLOWING * wp.max(distance, 0.0))
    return wp.sqrt(squared)


@wp.func
def lane_beside(sim: wp.ref[Sim], me: wp.ref[Actor], to_left: bool) -> int:
    """Return the map point that a vehicle could change lanes to, or NONE if there is no room."""
    here = sim.points[point_at(sim, me.lane, me.along)]
    if not wp.where(to_left, here.may_change_left, here.may_change_right):
        return NONE
    beside = wp.where(to_left, here.left, here.right)
    left = sim.lanes[sim.points[beside].lane].length - along_at(sim, beside)
    fits = left > 15.0 + 2.5 * me.speed and sim.points[beside].width > 2.6
    return wp.where(fits and wp.abs(me.offset) < 0.6, beside, NONE)


@wp.func
def change_lane(sim: wp.ref[Sim], me: wp.ref[Actor], beside: int) -> None:
    """Assign a vehicle to the lane of the point `beside`; its steering then takes it there."""
    me.lane = sim.points[beside].lane
    me.along = along_at(sim, beside)
    follow_lane(sim, me, 0.0)


@wp.func
def consider_lane_change(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], held_up: bool
) -> None:
    """Change lanes at random if there is a gap, more often when held up or at a lane's end."""
    ending = next_lane(sim, me.lane, me.serial) == NONE
    usual, chance = (
        wp.where(held_up, 0.3, RANDOM_CHANGE_RATE),
        uniform(world, 0.0, 1.0 / DECISION_SECONDS),
    )
    if me.speed < 2.0 or chance > wp.where(ending, 3.0, usual):
        return
    beside = lane_beside(sim, me, uniform(world, 0.0, 1.0) < 0.5)
    if beside != NONE:
        point = sim.points[beside]
        longer = sim.lanes[point.lane].length - along_at(sim, beside) - sim.lanes[me.lane].length
        way_out = next_lane(sim, point.lane, me.serial) != NONE or longer + me.along > 10.0
        half = wp.vec2(9.0 + 0.6 * me.speed, 2.9)
        wanted = way_out or chance <= usual
        if wanted and is_clear(sim, world, me, point.position, point.direction, half, 3.0):
            change_lane(sim, me, beside)


@wp.func
def decide(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Update a vehicle's leader and queue ticket and, if rules drive it, its acceleration.

    Vehicles that a policy drives queue too, so that the others give way to them.
    """
    leader_speed = look_ahead(sim, world, me)
    if me.slot != 0:
        serve_stop_sign(sim, world, me)
    held = held_by_signal(sim, world, me)
    join_queue(sim, world, me, held)
    if me.driver != RULES:
        return
    held = wp.min(held, held_by_queue(sim, world, me))
    wanted = me.pace * safe_speed(sim, me)
    ratio = me.speed * me.speed / (wanted * wanted)
    pressure = wp.max(idm_braking(me, me.gap, 2.0, leader_speed), idm_braking(me, held, 1.0, 0.0))
    acceleration = me.max_acceleration * (wp.max(1.0 - ratio * ratio, -2.0) - pressure)
    if me.speed < 0.5 and (held < 2.0 or me.gap < 2.5):
        acceleration = wp.min(acceleration, -1.0)  # the model alone would creep for ever
    if me.side_blocked:
        acceleration = wp.min(acceleration, -1.5)
    if me.hazard == HARD_BRAKE:
        acceleration = -HARD_BRAKING
    me.command[0] = wp.clamp(acceleration, sim.car.acceleration[0], sim.car.acceleration[1])
    if me.hazard == NONE:
        consider_lane_change(sim, world, me, me.gap < 30.0 and leader_speed < 0.7 * wanted)


@wp.func
def steer(sim: wp.ref[Sim], me: wp.ref[Actor]) -> None:
    """Set a vehicle's steering command by pure pursuit of its lane."""
    distance = 2.0 + 0.5 * me.speed + wp.min(wp.abs(me.offset), 2.0) * (1.0 + 0.4 * me.speed)
    spot = on_lanes(sim, me.lane, me.along + distance, me.serial)
    target = spot.position + float(me.side_blocked) * me.offset * left_of(spot.direction)
    wheelbase = me.chassis.wheelbase
    aim = in_frame(me.direction, target - me.position) + wp.vec2(0.5 * wheelbase, 0.0)
    span = wheelbase + me.chassis.understeer * me.speed * me.speed
    tangent = 2.0 * span * aim[1] / wp.max(wp.length_sq(aim), 1.0)
    angle = tangent / (1.0 + 0.28 * tangent * tangent)  # the arc tangent, within 0.005 up to 1
    me.command[1] = wp.clamp(angle, -sim.car.steering_limit, sim.car.steering_limit)

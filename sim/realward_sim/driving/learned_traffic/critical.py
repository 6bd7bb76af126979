"""Kernels that hand the critical vehicles to a planner, steer them, and tally what they do."""

import warp as wp

from realward_hardware.roads.road_map import NONE, RED
from realward_sim.driving.geometry import boxes_overlap, in_frame, left_of, reach_of, same_level
from realward_sim.driving.learned_traffic.rollouts import is_off_road
from realward_sim.driving.learned_traffic.selection import Criteria, choose
from realward_sim.driving.learned_traffic.tracker import Plan, plan_of, track
from realward_sim.driving.paths import follow_lane, point_at, signal_state, stop_line
from realward_sim.driving.right_of_way import serve_stop_sign
from realward_sim.driving.state import (
    ABSENT,
    FAR,
    HIT_VEHICLE,
    OUTSIDE,
    POLICY,
    RULES,
    VEHICLE,
    Actor,
    Sim,
    World,
)
from realward_sim.driving.traffic import change_lane
from realward_sim.engines.warp_engine import FAST_FORWARD_ONLY

wp.set_module_options(FAST_FORWARD_ONLY)

GOAL = 160.0  # m that a vehicle stays critical
SETTLING_SECONDS = 2.5  # of an episode, before any is chosen
CONTACT = 0.03  # m; another simulator's bodies touch without overlapping
LOST = 7.0  # m beside its lane
# Comfort, as in nuPlan: acceleration along (m/s²) and across, and jerk (m/s³).
HARDEST_BRAKING, HARDEST_ACCELERATION, HARDEST_TURN, HARDEST_JERK = -4.05, 2.40, 4.89, 8.37
LONGEST_TTC, TTC_SPEEDS = 5.0, wp.constant(wp.vec2(3.0, 10.0))  # s, and m/s of the car
BINS, SPEED_BIN, ACCELERATION_BIN = 128, 0.25, 0.125  # the latter's are centred on 0

Histogram = wp.types.vector(BINS, float)


@wp.struct
class Critical:
    """The state of one place for a critical vehicle."""

    slot: int  # 0 while there is none
    serial: int
    travelled: float
    speed: float  # one step ago
    acceleration: float  # its magnitude one step ago; negative if not known yet
    line_signal: int  # the next stop line then
    plan: Plan
    age: float
    gained: float  # m since it was last read
    ended: int  # since then too


@wp.struct
class Tally:
    """Running totals over all the critical vehicles of a world."""

    chosen: float
    metres: float
    seconds: float
    collisions: float
    red_lights: float
    off_road_seconds: float
    uncomfortable_seconds: float
    ttc_sum: float
    ttc_count: float
    speeds: Histogram
    accelerations: Histogram


@wp.struct
class Assignments:
    """Which vehicles are critical in each world, with their totals."""

    criteria: Criteria
    rows: int  # in use; the last world may have fewer than the others
    critical: wp.array2d[Critical]
    tallies: wp.array[Tally]
    had_turn: wp.array2d[int]  # per slot, the serial of the last vehicle that was chosen
    slots: wp.array2d[int]  # for `sense_others`


@wp.func
def release(sim: wp.ref[Sim], w: int, mine: wp.ref[Critical]) -> None:
    """Give a critical vehicle back to the rule-based driver, and free its place."""
    if sim.actors[w, mine.slot].driver == POLICY:
        sim.actors[w, mine.slot].driver = RULES
    mine.slot = 0
    mine.ended = 1


@wp.func
def is_gone(sim: wp.ref[Sim], w: int, mine: wp.ref[Critical]) -> bool:
    """Return whether a critical vehicle has been removed or respawned."""
    return (
        sim.actors[w, mine.slot].kind != VEHICLE or sim.actors[w, mine.slot].serial != mine.serial
    )


@wp.kernel
def assign_vehicles(first: int, given: Sim, assignments: Assignments) -> None:
    """Select a vehicle for at most one free place in each world."""
    sim = given
    table = assignments
    w = first + wp.tid()
    places, looked = table.critical.shape[1], bool(False)
    for k in range(wp.min(places, table.rows - w * places)):
        if table.critical[w, k].slot != 0 and is_gone(sim, w, table.critical[w, k]):
            release(sim, w, table.critical[w, k])
        ready = sim.worlds[w].seconds > SETTLING_SECONDS and not sim.worlds[w].finished
        if ready and not looked and table.critical[w, k].slot == 0:
            looked = True
            slot = choose(sim, sim.worlds[w], table.criteria, table.had_turn)
            if slot != NONE:
                fresh = Critical()
                fresh.slot = slot
                fresh.serial = sim.actors[w, slot].serial
                fresh.speed = sim.actors[w, slot].speed
                fresh.acceleration = -1.0
                fresh.line_signal = NONE
                fresh.gained = table.critical[w, k].gained
                fresh.ended = table.critical[w, k].ended
                table.critical[w, k] = fresh
                table.tallies[w].chosen = table.tallies[w].chosen + 1.0
                if table.criteria.takes_over and sim.actors[w, slot].driver == RULES:
                    sim.actors[w, slot].driver = POLICY
        slot = table.critical[w, k].slot
        active = slot != 0 and not sim.worlds[w].finished
        table.slots[w, k] = wp.where(active, slot, NONE)


@wp.kernel
def adopt_plans(
    first: int,
    given: Sim,
    assignments: Assignments,
    candidates: wp.array3d[wp.vec2],
    best: wp.array[int],
) -> None:
    """Make each critical vehicle's best candidate its plan."""
    sim = given
    table = assignments
    w = first + wp.tid()
    for k in range(table.critical.shape[1]):
        if table.slots[w, k] != NONE:
            row = w * table.critical.shape[1] + k
            plan = plan_of(sim.actors[w, table.slots[w, k]], candidates, row, best[row])
            table.critical[w, k].plan = plan
            table.critical[w, k].age = 0.0


@wp.func
def steer_one(sim: wp.ref[Sim], w: int, mine: wp.ref[Critical]) -> None:
    """Write the command that tracks a critical vehicle's plan."""
    sim.commands[w, mine.slot] = track(sim.car, sim.actors[w, mine.slot], mine.plan, mine.age)
    mine.age = mine.age + sim.options.dt


@wp.kernel
def steer_vehicles(first: int, given: Sim, assignments: Assignments) -> None:
    """Write the next command of every critical vehicle."""
    sim = given
    table = assignments
    w = first + wp.tid()
    for k in range(table.critical.shape[1]):
        if table.critical[w, k].slot != 0 and not sim.worlds[w].finished:
            steer_one(sim, w, table.critical[w, k])


@wp.func
def time_to_collision(a: wp.ref[Actor], b: wp.ref[Actor]) -> float:
    """Return the seconds until two boxes would touch at constant velocity, or FAR."""
    enter, leave = float(0.0), float(FAR)
    for side in range(4):
        facing = wp.where(side < 2, a.direction, b.direction)
        axis = wp.where(side % 2 == 0, facing, left_of(facing))
        reach = reach_of(a.half, a.direction, axis)[0] + reach_of(b.half, b.direction, axis)[0]
        apart, rate = wp.dot(b.position - a.position, axis), wp.dot(b.velocity - a.velocity, axis)
        if wp.abs(rate) > 1.0e-6:
            enter = wp.max(enter, -apart / rate - reach / wp.abs(rate))
            leave = wp.min(leave, -apart / rate + reach / wp.abs(rate))
        elif wp.abs(apart) > reach:
            return FAR
    return wp.where(enter <= leave, enter, FAR)


@wp.func
def has_collided(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> bool:
    """Return whether a vehicle overlaps any other actor."""
    for slot in range(sim.options.slots):
        other = sim.actors[world.index, slot]
        offset = other.position - me.position
        near = other.kind != ABSENT and slot != me.slot and wp.length_sq(offset) < 100.0
        if near and same_level(me, other):
            half = me.half + wp.vec2(wp.where(me.driver == OUTSIDE, CONTACT, 0.0))
            if boxes_overlap(offset, me.direction, half, other.direction, other.half):
                return True
    return False


@wp.func
def keep_on_lanes(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Update a critical vehicle's lane, also when its plan has taken it into the next one."""
    if me.driver == OUTSIDE:
        follow_lane(sim, me, me.speed * sim.options.dt)
        serve_stop_sign(sim, world, me)
    here = sim.points[point_at(sim, me.lane, me.along)]
    beside = wp.where(me.offset > 0.0, here.left, here.right)
    if me.driver != RULES and wp.abs(me.offset) > 0.55 * here.width and beside != NONE:
        there = sim.points[beside]
        nearer = wp.abs(in_frame(there.direction, me.position - there.position)[1])
        if wp.dot(there.direction, here.direction) > 0.0 and nearer < wp.abs(me.offset):
            change_lane(sim, me, beside)
    if me.driver == POLICY:
        me.standing = wp.min(me.standing, 10.0)  # one that blocks the road is not towed away


@wp.func
def tally_step(
    sim: wp.ref[Sim],
    world: wp.ref[World],
    me: wp.ref[Actor],
    mine: wp.ref[Critical],
    tally: wp.ref[Tally],
) -> None:
    """Add a critical vehicle's last step to its world's totals."""
    dt = sim.options.dt
    along, across = (me.speed - mine.speed) / dt, me.speed * me.yaw_rate
    acceleration = wp.length(wp.vec2(along, across))
    jolted = (
        mine.acceleration >= 0.0 and wp.abs(acceleration - mine.acceleration) / dt > HARDEST_JERK
    )
    rough = along < HARDEST_BRAKING or along > HARDEST_ACCELERATION or wp.abs(across) > HARDEST_TURN
    mine.speed = me.speed
    mine.acceleration = acceleration
    mine.travelled = mine.travelled + me.speed * dt
    mine.gained = mine.gained + me.speed * dt
    tally.metres = tally.metres + me.speed * dt
    tally.seconds = tally.seconds + dt
    tally.uncomfortable_seconds = tally.uncomfortable_seconds + wp.where(rough or jolted, dt, 0.0)
    if is_off_road(sim, me):
        tally.off_road_seconds = tally.off_road_seconds + dt
    i = wp.min(int(me.speed / SPEED_BIN), BINS - 1)
    j = wp.clamp(int(wp.floor(along / ACCELERATION_BIN + 0.5)) + BINS // 2, 0, BINS - 1)
    tally.speeds[i] = tally.speeds[i] + 1.0
    tally.accelerations[j] = tally.accelerations[j] + 1.0
    signal, _ = stop_line(sim, world, me, 0.0, 5.0)
    crossed = mine.line_signal != NONE and signal != mine.line_signal
    if crossed and signal_state(sim, world, mine.line_signal) == RED:
        tally.red_lights = tally.red_lights + 1.0
    mine.line_signal = signal


@wp.func
def review(
    sim: wp.ref[Sim], world: wp.ref[World], mine: wp.ref[Critical], tally: wp.ref[Tally]
) -> float:
    """Tally one vehicle's step, release it if it is done, and return its time to hit the car."""
    w = world.index
    slot = mine.slot
    if is_gone(sim, w, mine):
        if world.events & HIT_VEHICLE and world.hit == mine.serial:
            tally.collisions = tally.collisions + 1.0
        release(sim, w, mine)
        return FAR
    keep_on_lanes(sim, world, sim.actors[w, slot])
    tally_step(sim, world, sim.actors[w, slot], mine, tally)
    collided = has_collided(sim, world, sim.actors[w, slot])
    tally.collisions = tally.collisions + float(collided)
    apart = wp.length(sim.actors[w, slot].position - sim.actors[w, 0].position)
    left_behind = sim.actors[w, slot].driver == OUTSIDE and apart > sim.options.traffic_radius
    lost = left_behind or wp.abs(sim.actors[w, slot].offset) > LOST
    if collided or lost or mine.travelled > GOAL:
        release(sim, w, mine)
    return time_to_collision(sim.actors[w, 0], sim.actors[w, slot])


@wp.kernel
def review_vehicles(first: int, given: Sim, assignments: Assignments) -> None:
    """Tally the last step of every critical vehicle, and the least time to collision."""
    sim = given
    table = assignments
    w = first + wp.tid()
    least = float(FAR)
    for k in range(table.critical.shape[1]):
        if table.critical[w, k].slot != 0 and table.slots[w, k] != NONE:
            least = wp.min(
                least, review(sim, sim.worlds[w], table.critical[w, k], table.tallies[w])
            )
    speed = sim.actors[w, 0].speed
    if least < LONGEST_TTC and speed > TTC_SPEEDS[0] and speed < TTC_SPEEDS[1]:
        table.tallies[w].ttc_sum = table.tallies[w].ttc_sum + least
        table.tallies[w].ttc_count = table.tallies[w].ttc_count + 1.0

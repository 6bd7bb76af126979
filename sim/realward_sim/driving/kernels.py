"""The kernels that step and reset driving worlds, with one thread per world."""

import warp as wp

from realward_hardware.roads.road_map import NONE
from realward_hardware.robots.car import STANDING_SPEED
from realward_sim.driving.bicycle import roll
from realward_sim.driving.geometry import draw, uniform
from realward_sim.driving.grids import add_to_grid, rebuild_grids
from realward_sim.driving.hazards import schedule, trigger_hazards
from realward_sim.driving.paths import follow_lane, signal_state
from realward_sim.driving.pedestrians import walk
from realward_sim.driving.prefetch import prefetch, prefetch_actors, prefetch_map
from realward_sim.driving.referee import judge
from realward_sim.driving.sensing import MASK_COUNT, VALUE_COUNT, Sight, sense
from realward_sim.driving.spawning import bring_near, put_car, recycle
from realward_sim.driving.state import (
    ABSENT,
    ARRIVED,
    DEVIATED,
    HIT_LAYOUT,
    HIT_PEDESTRIAN,
    HIT_VEHICLE,
    OUTSIDE,
    PEDESTRIAN,
    POLICY,
    RAN_RED,
    RULES,
    VEHICLE,
    Actor,
    Sim,
    World,
)
from realward_sim.driving.traffic import DECISION_SECONDS, decide, steer
from realward_sim.engines.warp_engine import FAST_FORWARD_ONLY

wp.set_module_options(FAST_FORWARD_ONLY)

PENALISED = HIT_VEHICLE | HIT_PEDESTRIAN | HIT_LAYOUT | RAN_RED
WAITING_SLOWDOWN = 3  # a standing driver decides this many times less often
FIRST_GAP, FIRST_TRIES = 8.0, 60  # for the traffic at the start: m from the car, and per actor


@wp.struct
class Results:
    """The outputs of a step, with a row per world."""

    seen: Sight
    final: Sight
    terms: wp.array2d[float]
    flags: wp.array2d[wp.bool]  # terminated, truncated and invalid, each a row
    events: wp.array[int]  # of the last step; a reset keeps them


@wp.func
def begin(sim: wp.ref[Sim], world: wp.ref[World], routes: wp.vec2i) -> None:
    """Start an episode on a route drawn from the half-open range `routes`."""
    fresh = World()
    fresh.index = world.index
    fresh.stream = world.stream
    fresh.draws = world.draws
    world = fresh
    world.episode_seed = draw(world)
    world.step_limit = sim.options.episode_steps
    world.route = routes[0] + draw(world) % (routes[1] - routes[0])
    world.town = sim.routes[world.route].town
    w = world.index
    put_car(sim, world, sim.actors[w, 0])
    for hazard in range(4):
        schedule(sim, world, hazard, 0.0)
    if not sim.options.own_traffic:
        return
    for slot in range(1, sim.options.slots):
        sim.actors[w, slot].kind = ABSENT
    rebuild_grids(sim, world)
    for slot in range(1, sim.options.slots - 1):
        if bring_near(sim, world, sim.actors[w, slot], FIRST_GAP, FIRST_TRIES):
            add_to_grid(sim, world, sim.actors[w, slot])


@wp.func
def drive(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Advance one vehicle by a step, under the commands of whoever drives it."""
    dt = sim.options.dt
    if me.driver == POLICY:
        given = sim.commands[world.index, me.slot]
        limit = sim.car.steering_limit
        acceleration = wp.clamp(given[0], sim.car.acceleration[0], sim.car.acceleration[1])
        me.command = wp.vec2(acceleration, wp.clamp(given[1], -limit, limit))
    elif me.driver == RULES and me.speed > 0.0:
        steer(sim, me)
    if me.driver != OUTSIDE:
        roll(me, dt)
    if me.slot != 0 and me.speed > 0.0:
        follow_lane(sim, me, me.speed * dt)
    me.standing = wp.where(me.speed < STANDING_SPEED, me.standing + dt, 0.0)
    if me.hazard != NONE:
        me.hazard_seconds = me.hazard_seconds - dt
        me.hazard = wp.where(me.hazard_seconds > 0.0, me.hazard, NONE)


@wp.func
def move_traffic(sim: wp.ref[Sim], world: wp.ref[World]) -> None:
    """Advance all of a world's actors; every driver decides before any of them moves."""
    w = world.index
    options = sim.options
    prefetch_map(sim, world)
    rebuild_grids(sim, world)
    period = wp.max(int(DECISION_SECONDS / options.dt + 0.5), 1)
    for slot in range(options.vehicles + 1):
        waiting = slot != 0 and sim.actors[w, slot].standing > 1.0
        due = (world.step + slot) % wp.where(waiting, WAITING_SLOWDOWN * period, period) == 0
        if due and sim.actors[w, slot].kind == VEHICLE:
            decide(sim, world, sim.actors[w, slot])
    trigger_hazards(sim, world, sim.actors[w, 0])
    prefetch_actors(sim, w + 1)
    for slot in range(options.slots):
        if sim.actors[w, slot].kind == VEHICLE:
            drive(sim, world, sim.actors[w, slot])
        elif sim.actors[w, slot].kind == PEDESTRIAN:
            walk(sim, world, sim.actors[w, slot])

    for slot in range(1, options.slots - 1):
        recycle(sim, world, sim.actors[w, slot])


@wp.func
def is_finite(sim: wp.ref[Sim], car: wp.ref[Actor], w: int) -> bool:
    """Return whether the car's state and every policy's command are finite."""
    for slot in range(sim.options.vehicles * sim.options.own_traffic + 1):
        driven = sim.actors[w, slot].driver == POLICY and sim.actors[w, slot].kind == VEHICLE
        if driven and not wp.isfinite(sim.commands[w, slot]):
            return False
    return wp.isfinite(car.position) and wp.isfinite(car.direction) and wp.isfinite(car.speed)


@wp.func
def step(sim: wp.ref[Sim], world: wp.ref[World], out: wp.ref[Results]) -> None:
    """Advance one world, score the car's step, and write the observation and the flags."""
    w = world.index
    scoring = sim.options.scoring != 0
    finite, gain = is_finite(sim, sim.actors[w, 0], w), float(0.0)
    world.events = wp.where(sim.options.own_traffic, 0, out.events[w])
    if finite:
        world.step = world.step + 1
        world.seconds = float(world.step) * sim.options.dt
        if sim.options.own_traffic:
            move_traffic(sim, world)
        else:
            drive(sim, world, sim.actors[w, 0])
        prefetch(wp.address_of(out.seen.values[w, 0]), 4 * VALUE_COUNT)
        prefetch(wp.address_of(out.final.values[w, 0]), 4 * VALUE_COUNT)
        gain = judge(sim, world, sim.actors[w, 0])
        sense(sim, world, sim.actors[w, 0], out.seen, w)
    failed = (world.events & wp.where(scoring, ARRIVED - DEVIATED, ARRIVED - 1)) != 0
    over = (world.events & ARRIVED) != 0 or (not scoring and world.step >= world.step_limit)
    out.events[w] = world.events
    out.terms[w, 0] = gain
    out.terms[w, 1] = float((world.events & PENALISED) != 0)
    out.flags[0, w] = finite and failed
    out.flags[1, w] = finite and over and not failed
    out.flags[2, w] = not finite
    for i in range(VALUE_COUNT):
        out.final.values[w, i] = out.seen.values[w, i]
    for i in range(MASK_COUNT):
        out.final.masks[w, i] = out.seen.masks[w, i]
    world.finished = int(failed or over or not finite)


@wp.kernel
def step_worlds(first: int, given: Sim, results: Results) -> None:
    """Step every world that has not finished."""
    sim = given
    out = results
    w = first + wp.tid()
    if not sim.worlds[w].finished:
        step(sim, sim.worlds[w], out)


@wp.kernel
def restart_worlds(first: int, given: Sim, results: Results, routes: wp.array[wp.vec2i]) -> None:
    """Start a new episode in every finished world.

    A world's first episode is cut short at random, so that worlds do not all end together.
    """
    sim = given
    out = results
    w = first + wp.tid()
    if sim.worlds[w].finished:
        is_first = sim.worlds[w].draws == 0
        begin(sim, sim.worlds[w], routes[wp.tid()])
        if is_first and sim.worlds.shape[0] > 1:
            share = uniform(sim.worlds[w], 0.1, 1.0)
            sim.worlds[w].step_limit = int(wp.ceil(share * float(sim.options.episode_steps)))
        sense(sim, sim.worlds[w], sim.actors[w, 0], out.seen, w)


@wp.kernel
def sense_others(first: int, given: Sim, slots: wp.array2d[int], sight: Sight) -> None:
    """Write an observation for each of a world's `slots`; an absent vehicle's row is unchanged."""
    sim = given
    out = sight
    w = first + wp.tid()
    for k in range(slots.shape[1]):
        slot = slots[wp.tid(), k]
        if sim.actors[w, slot].kind == VEHICLE:
            sense(sim, sim.worlds[w], sim.actors[w, slot], out, w * slots.shape[1] + k)


@wp.kernel
def read_lights(given: Sim, signals: wp.array[wp.vec2i], showing: wp.array2d[int]) -> None:
    """Write the state of each world's signals into `showing`. `signals` is first and count."""
    sim = given
    w, index = wp.tid()
    own = signals[sim.worlds[w].route]
    if index < own[1]:
        showing[w, index] = signal_state(sim, sim.worlds[w], own[0] + index)

"""Writes a vehicle's channels, as `realward_hardware.robots.car` defines them, into one row."""

from itertools import accumulate

import warp as wp

from realward_hardware.channels import Channel
from realward_hardware.roads.road_map import NONE, STOP
from realward_hardware.robots.car import (
    ACTOR_FOCUS,
    ACTOR_RANGE,
    ACTORS,
    INPUTS,
    LANE_STATIONS,
    ROUTE_POINTS,
    ROUTE_SPACING,
    SIGNAL_AHEAD,
    SIGNAL_BEHIND,
    SIGNALS,
)
from realward_sim.driving.geometry import heading_of, in_frame, same_level, uniform
from realward_sim.driving.paths import ahead, phase_of, signal_state, stop_line
from realward_sim.driving.state import ABSENT, FAR, PEDESTRIAN, Actor, Sim, World, vec6

_STANDING = (
    *("route_left", "route_length", "standing", "close_call", "discomfort"),
    *("until_green", "until_red", "hazard", "acceleration", "steering"),
)
SIMULATOR_ONLY = (Channel("standing", (len(_STANDING),), "SI", labels=_STANDING),)
VALUES = [channel for channel in INPUTS + SIMULATOR_ONLY if channel.dtype == "float32"]
MASKS = [channel for channel in INPUTS if channel.dtype == "bool"]
SPEED, YAW_RATE, ROUTE, LANES, ACTOR_ROWS, SIGNAL_ROWS, STANDING, VALUE_COUNT = accumulate(
    (channel.size for channel in VALUES), initial=0
)
LANES_MASK, ACTORS_MASK, SIGNALS_MASK, MASK_COUNT = accumulate((c.size for c in MASKS), initial=0)
STATIONS = wp.constant(wp.vec3(*LANE_STATIONS))

Distances, Slots = wp.types.vector(ACTORS, float), wp.types.vector(ACTORS, int)


@wp.struct
class Sight:
    """Observations with a row per vehicle: the float channels, and the masks."""

    values: wp.array2d[float]
    masks: wp.array2d[wp.bool]


@wp.func
def put_pose(
    sight: wp.ref[Sight], row: int, at: int, me: wp.ref[Actor], position: wp.vec2, facing: wp.vec2
) -> None:
    """Write a pose as x, y and heading in the frame of `me`, starting at column `at`."""
    place, turned = in_frame(me.direction, position - me.position), in_frame(me.direction, facing)
    sight.values[row, at] = place[0]
    sight.values[row, at + 1] = place[1]
    sight.values[row, at + 2] = heading_of(turned)


@wp.func
def sense_road(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], sight: wp.ref[Sight], row: int
) -> None:
    """Write the `route` and `lanes` channels."""
    for k in range(ROUTE_POINTS):
        spot, at = ahead(sim, world, me, float(k) * ROUTE_SPACING), ROUTE + 6 * k
        put_pose(sight, row, at, me, spot.position, spot.direction)
        here = sim.points[spot.point]
        sight.values[row, at + 3] = here.width
        sight.values[row, at + 4] = here.speed_limit
        sight.values[row, at + 5] = float(sim.lanes[here.lane].junction != NONE)
    for station in range(3):
        own = ahead(sim, world, me, STATIONS[station]).point
        across = wp.vec3i(sim.points[own].left, own, sim.points[own].right)
        for side in range(3):
            if across[side] != NONE:
                lane = sim.points[across[side]]
                k = 3 * station + side
                put_pose(sight, row, LANES + 4 * k, me, lane.position, lane.direction)
                sight.values[row, LANES + 4 * k + 3] = lane.width
                sight.masks[row, LANES_MASK + k] = True


@wp.func
def jitter(world: wp.ref[World], size: float) -> wp.vec2:
    """Draw uniform noise of up to `size` on each axis."""
    return wp.vec2(uniform(world, -size, size), uniform(world, -size, size))


@wp.func
def sense_actors(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], sight: wp.ref[Sight], row: int
) -> None:
    """Write the `actors` channel with noise, nearest first."""
    focus = me.position + ACTOR_FOCUS * me.direction
    options = sim.options
    squares, slots, count = Distances(FAR), Slots(), int(0)
    for slot in range(options.slots):
        other = sim.actors[world.index, slot]
        squared = wp.length_sq(other.position - focus)
        near = squared <= ACTOR_RANGE * ACTOR_RANGE and squared < squares[ACTORS - 1]
        if near and slot != me.slot and other.kind != ABSENT and same_level(me, other):
            k, count = wp.min(count, ACTORS - 1), wp.min(count + 1, ACTORS)
            while k > 0 and squares[k - 1] > squared:
                squares[k] = squares[k - 1]
                slots[k] = slots[k - 1]
                k -= 1
            squares[k] = squared
            slots[k] = slot
    for i in range(count):
        seen = sim.actors[world.index, slots[i]]
        at = ACTOR_ROWS + 8 * i
        position = seen.position + jitter(world, options.noise_actor_position)
        put_pose(sight, row, at, me, position, seen.direction)
        motion = in_frame(me.direction, seen.velocity) + jitter(world, options.noise_actor_velocity)
        size = 2.0 * seen.half + jitter(world, options.noise_actor_size)
        for axis in range(2):
            sight.values[row, at + 3 + axis] = motion[axis]
            sight.values[row, at + 5 + axis] = size[axis]
        sight.values[row, at + 7] = float(seen.kind == PEDESTRIAN)
        sight.masks[row, ACTORS_MASK + i] = True


@wp.func
def sense_signals(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], sight: wp.ref[Sight], row: int
) -> None:
    """Write the `signals` channel, and the simulator-only times until the next light changes."""
    after = float(-SIGNAL_BEHIND)
    for k in range(SIGNALS):
        signal, distance = stop_line(sim, world, me, after, SIGNAL_AHEAD)
        if signal == NONE:
            return
        showing, after = signal_state(sim, world, signal), distance + 0.001
        sight.values[row, SIGNAL_ROWS + 5 * k] = distance
        sight.values[row, SIGNAL_ROWS + 5 * k + 1 + showing] = float(
            showing != STOP or me.served != signal
        )
        sight.masks[row, SIGNALS_MASK + k] = True
        if k == 0 and showing != STOP and sim.options.own_traffic:
            light = sim.signals[signal]
            phase = phase_of(sim, world, signal)
            if phase >= light.green_from and phase < light.red_from:
                sight.values[row, STANDING + 6] = light.red_from - phase
            else:
                wait = wp.mod(light.green_from - phase + light.cycle, light.cycle)
                sight.values[row, STANDING + 5] = wait


@wp.func
def sense(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], sight: wp.ref[Sight], row: int
) -> None:
    """Write all of one vehicle's channels into a row."""
    for i in range(LANES, VALUE_COUNT):
        sight.values[row, i] = 0.0
    for i in range(MASK_COUNT):
        sight.masks[row, i] = False
    noise = uniform(world, -sim.options.noise_speed, sim.options.noise_speed)
    sight.values[row, SPEED] = me.speed + wp.where(me.speed > 0.0, noise, 0.0)
    sight.values[row, YAW_RATE] = me.yaw_rate
    sense_road(sim, world, me, sight, row)
    sense_actors(sim, world, me, sight, row)
    sense_signals(sim, world, me, sight, row)
    length = sim.routes[world.route].length
    sight.values[row, STANDING] = length - world.completed
    sight.values[row, STANDING + 1] = length
    sight.values[row, STANDING + 2] = me.standing
    sight.values[row, STANDING + 3] = world.close_call
    sight.values[row, STANDING + 4] = wp.dot(world.discomfort, vec6(1.0))
    sight.values[row, STANDING + 7] = wp.max(world.hazard_rest, 0.0)
    sight.values[row, STANDING + 8] = me.acceleration
    sight.values[row, STANDING + 9] = me.steering

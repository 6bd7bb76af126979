"""The path ahead of an actor: the car's route, or another vehicle's random walk through lanes."""

import warp as wp

from realward_hardware.roads.road_map import GREEN, NONE, RED, STOP, YELLOW
from realward_sim.driving.geometry import hash_pair, in_frame
from realward_sim.driving.state import FAR, Actor, Sim, World

MAX_HOPS = 12  # lanes looked through


@wp.struct
class Spot:
    """A pose on a path, with the index of the nearest map point."""

    position: wp.vec2
    direction: wp.vec2
    z: float
    point: int


@wp.func
def next_lane(sim: wp.ref[Sim], lane: int, serial: int) -> int:
    """Return the lane that a vehicle takes next, or NONE at a dead end.

    The choice is a hash of the vehicle's serial and the lane, so its path needs no memory.
    """
    choices = sim.lanes[lane].successors
    count = choices[1] - choices[0]
    if count == 0:
        return NONE
    if count == 1:
        return sim.successors[choices[0]]
    return sim.successors[choices[0] + hash_pair(serial, lane) % count]


@wp.func
def point_at(sim: wp.ref[Sim], lane: int, along: float) -> int:
    """Return the map point nearest to `along` metres into a lane."""
    first = sim.lanes[lane].first
    last = sim.lanes[lane].last
    return wp.clamp(first + int(along / sim.lanes[lane].spacing + 0.5), first, last)


@wp.func
def along_in(sim: wp.ref[Sim], lane: int, point: int) -> float:
    """Return the metres from the start of a lane to one of its points."""
    return float(point - sim.lanes[lane].first) * sim.lanes[lane].spacing


@wp.func
def along_at(sim: wp.ref[Sim], point: int) -> float:
    """Return a map point's distance in metres from the start of its lane."""
    return along_in(sim, sim.points[point].lane, point)


@wp.func
def lane_at(sim: wp.ref[Sim], start: int, distance: float, serial: int) -> tuple[int, float]:
    """Return the lane that is `distance` metres from a lane's start, and the metres into it."""
    lane, along = int(start), float(distance)
    while along > sim.lanes[lane].length:
        following = next_lane(sim, lane, serial)
        if following == NONE:
            break
        along = along - sim.lanes[lane].length
        lane = following
    return lane, along


@wp.func
def on_lane(sim: wp.ref[Sim], lane: int, along: float) -> Spot:
    """Return the pose `along` metres into a lane, going straight past its ends."""
    spot = Spot()
    spot.point = point_at(sim, lane, along)
    rest = along - along_in(sim, lane, spot.point)
    spot.direction = sim.centres[spot.point].direction
    spot.z = sim.centres[spot.point].z
    spot.position = sim.centres[spot.point].position + rest * spot.direction
    return spot


@wp.func
def on_lanes(sim: wp.ref[Sim], start: int, distance: float, serial: int) -> Spot:
    """Return the pose `distance` metres from a lane's start, going straight past a dead end."""
    lane, along = lane_at(sim, start, distance, serial)
    return on_lane(sim, lane, along)


@wp.func
def on_route(sim: wp.ref[Sim], route: int, distance: float) -> Spot:
    """Return the pose `distance` metres along a route; past its end it runs straight on.

    The result's `point` is that of the waypoint before it.
    """
    first = sim.routes[route].first
    length = sim.routes[route].length
    inside = wp.clamp(distance, 0.0, length)
    whole = wp.min(wp.floor(inside), length - 1.0)
    i, share = first + int(whole), inside - whole
    spot = Spot()
    spot.point = sim.waypoints[i].point
    spot.z = sim.waypoints[i].z
    blend = wp.lerp(sim.waypoints[i].direction, sim.waypoints[i + 1].direction, share)
    spot.direction = wp.normalize(blend)
    between = wp.lerp(sim.waypoints[i].position, sim.waypoints[i + 1].position, share)
    spot.position = between + (distance - inside) * spot.direction
    return spot


@wp.func
def ahead(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], distance: float) -> Spot:
    """Return the pose `distance` metres ahead of a vehicle on its own path."""
    if me.slot == 0:
        return on_route(sim, world.route, world.progress + distance)
    return on_lanes(sim, me.lane, me.along + distance, me.serial)


@wp.func
def follow_lane(sim: wp.ref[Sim], me: wp.ref[Actor], moved: float) -> None:
    """Update a vehicle's lane, distance and offset after it has moved about `moved` metres."""
    lane, along = lane_at(sim, me.lane, me.along + moved, me.serial)
    point = point_at(sim, lane, along)
    centre = sim.centres[point]
    relative = in_frame(centre.direction, me.position - centre.position)
    me.lane = lane
    me.z = centre.z
    me.along = along_in(sim, lane, point) + relative[0]
    me.offset = relative[1]


@wp.func
def follow_route(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor]) -> float:
    """Update the car's progress on its route, and return its distance from it in metres.

    The search runs from 2 m behind to 8 m past its last position.
    """
    first = sim.routes[world.route].first
    length = sim.routes[world.route].length
    was, best, least = int(world.progress), int(0), float(FAR)
    for i in range(wp.max(was - 2, 0), wp.min(was + 8, int(length)) + 1):
        squared = wp.length_sq(sim.waypoints[first + i].position - car.position)
        if squared < least:
            best = i
            least = squared
    nearest = sim.waypoints[first + best]
    relative = in_frame(nearest.direction, car.position - nearest.position)
    along = wp.clamp(relative[0], -1.0, 1.0)
    world.progress = wp.clamp(float(best) + along, 0.0, length)
    car.offset = relative[1]
    car.lane = sim.points[nearest.point].lane
    car.along = along_at(sim, nearest.point) + along
    car.way = nearest.way
    car.way_along = world.progress - nearest.way_entry
    if sim.options.own_traffic:
        car.z = nearest.z
    return wp.sqrt(least)


@wp.func
def stop_line(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], after: float, reach: float
) -> tuple[int, float]:
    """Return the signal and distance of the first stop line more than `after` metres ahead.

    The signal is NONE if there is no line within `reach`.
    """
    signal, distance = int(NONE), float(FAR)
    if me.slot == 0:
        route = sim.routes[world.route]
        since = route.first + int(wp.clamp(world.progress + after, 0.0, route.length))
        for i in range(sim.waypoints[since].stop, route.stops[1]):
            if sim.stops[i].distance - world.progress > after:
                signal = sim.stops[i].signal
                distance = sim.stops[i].distance - world.progress
                break
    else:
        lane, start = int(me.lane), float(-me.along)  # start: how far ahead the lane begins
        for _ in range(MAX_HOPS):
            stop = int(sim.lanes[lane].stop)
            while stop != NONE and start + along_in(sim, lane, stop) <= after:
                passed = stop
                stop = NONE
                if passed < sim.lanes[lane].last:
                    stop = sim.points[passed + 1].next_stop
            if stop != NONE:
                distance = start + along_in(sim, lane, stop)
                if distance <= reach:
                    signal = sim.points[stop].signal
                break
            start, lane = start + sim.lanes[lane].length, next_lane(sim, lane, me.serial)
            if lane == NONE or start > reach:
                break
    return wp.where(distance <= reach, signal, NONE), distance


@wp.func
def phase_of(sim: wp.ref[Sim], world: wp.ref[World], signal: int) -> float:
    """Return the seconds into a light's cycle; each group has a random offset in each episode."""
    share = float(hash_pair(world.episode_seed, sim.signals[signal].group) % 4096) / 4096.0
    cycle = sim.signals[signal].cycle
    return wp.mod(world.seconds + share * cycle, cycle)


@wp.func
def signal_state(sim: wp.ref[Sim], world: wp.ref[World], signal: int) -> int:
    """Return what a signal shows now: GREEN, YELLOW, RED or STOP."""
    light = sim.signals[signal]
    if not light.is_light:
        return STOP
    if not sim.options.own_traffic:
        return sim.lights[world.index, light.index]
    phase = phase_of(sim, world, signal)
    if phase < light.green_from or phase >= light.red_from:
        return RED
    return wp.where(phase < light.yellow_from, GREEN, YELLOW)

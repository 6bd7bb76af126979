"""Puts the car on its route, and keeps the traffic near it."""

import warp as wp

from realward_hardware.roads.road_map import NONE
from realward_hardware.robots.car import SIGNAL_BEHIND
from realward_sim.driving.bicycle import draw_chassis
from realward_sim.driving.geometry import draw, left_of, uniform
from realward_sim.driving.grids import cell_of, is_clear, points_in
from realward_sim.driving.paths import along_at, follow_route, on_route, stop_line
from realward_sim.driving.pedestrians import CORNER, HALF_SIZE, kerb_offset
from realward_sim.driving.settings import SIGHT
from realward_sim.driving.state import (
    ABSENT,
    FAR,
    MAP_CELL,
    OUTSIDE,
    PEDESTRIAN,
    VEHICLE,
    Actor,
    Sim,
    World,
)

ON_ROUTE_SHARE = 0.25  # of the tries, which are on the car's own way
# Seconds of standing after which a vehicle counts as stuck: anywhere, and inside a junction.
STUCK, STUCK_IN_JUNCTION = 120.0, 25.0
LOST = 7.0  # m beside its path


@wp.func
def renew(world: wp.ref[World], me: wp.ref[Actor], kind: int) -> None:
    """Reset an actor to a new one of this kind, keeping its slot and its driver."""
    fresh = Actor()
    fresh.slot = me.slot
    fresh.driver = me.driver
    fresh.next_in_cell = me.next_in_cell
    fresh.next_in_junction = me.next_in_junction
    fresh.kind = kind
    fresh.serial = draw(world)
    fresh.served = NONE
    fresh.way = NONE
    fresh.junction = NONE
    fresh.leader = NONE
    fresh.hazard = NONE
    fresh.ticket = FAR
    fresh.gap = FAR
    me = fresh


@wp.func
def put_car(sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor]) -> None:
    """Place the car: at rest at the start for scoring, or anywhere clear of a stop line."""
    given = car
    renew(world, car, VEHICLE)
    car.half = 0.5 * wp.vec2(sim.car.length, sim.car.width)
    car.chassis = draw_chassis(world, sim.car, sim.options.dt)
    route = sim.routes[world.route]
    if car.driver == OUTSIDE:
        car.position = given.position
        car.direction = given.direction
        car.z = given.z
        car.speed = given.speed
        car.velocity = given.velocity
        car.yaw_rate = given.yaw_rate
    elif sim.options.scoring:
        car.position = sim.waypoints[route.first].position
        car.direction = sim.waypoints[route.first].direction
    else:
        world.progress = uniform(world, 0.0, 0.7 * route.length)
        # A line that the car is astride counts too: its tail would cross on red.
        _, free = stop_line(sim, world, car, -SIGNAL_BEHIND, FAR)
        if free < 8.0:
            world.progress = wp.max(world.progress - 8.0, 0.0)
        spot = on_route(sim, world.route, world.progress)
        top = wp.min(sim.points[spot.point].safe_speed, wp.sqrt(3.0 * wp.max(free - 8.0, 0.0)))
        side = left_of(spot.direction)
        car.position = spot.position + uniform(world, -0.6, 0.6) * side
        car.direction = wp.normalize(spot.direction + uniform(world, -0.08, 0.08) * side)
        car.speed = wp.max(uniform(world, -0.3, 1.0), 0.0) * wp.min(top, 14.0)
        car.velocity = car.speed * car.direction
    follow_route(sim, world, car)
    world.completed = world.progress


@wp.func
def draw_point(sim: wp.ref[Sim], world: wp.ref[World], nearest: float) -> int:
    """Draw a map point outside junctions, from `nearest` metres to the traffic's radius away.

    Returns NONE if the draw misses.
    """
    car = sim.actors[world.index, 0].position
    radius = sim.options.traffic_radius - 3.0
    aim = car + wp.vec2(uniform(world, -radius, radius), uniform(world, -radius, radius))
    if uniform(world, 0.0, 1.0) < ON_ROUTE_SHARE:
        onward = world.progress + uniform(world, nearest, 1.5 * radius)
        aim = on_route(sim, world.route, onward).position
    cell = cell_of(aim, MAP_CELL)
    members = points_in(sim, world.town, cell[0], cell[1])
    if members[0] == members[1]:
        return NONE
    point = sim.cell_points[members[0] + draw(world) % (members[1] - members[0])]
    apart = wp.length(sim.centres[point].position - car)
    if apart <= nearest or apart >= radius:
        return NONE
    lane = sim.lanes[sim.points[point].lane]
    return wp.where(lane.town == world.town and lane.junction == NONE, point, NONE)


@wp.func
def stand_at(sim: wp.ref[Sim], me: wp.ref[Actor], point: int, offset: float) -> None:
    """Place an actor `offset` metres to the left of a map point, facing along its lane."""
    here = sim.points[point]
    me.lane = here.lane
    me.along = along_at(sim, point)
    me.offset = offset
    me.z = here.z
    me.position = here.position + offset * left_of(here.direction)
    me.direction = here.direction


@wp.func
def put_vehicle(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], point: int) -> bool:
    """Spawn a random vehicle at a map point, and return whether there was room."""
    here = sim.points[point]
    along = along_at(sim, point)
    left = sim.lanes[here.lane].length - along
    if (
        here.width < 2.6
        or left < 7.0
        or along < 3.0
        or wp.length(here.position - world.arrival) < 15.0
    ):
        return False
    probe = me
    probe.z = here.z
    probe.speed = uniform(world, 0.0, wp.min(here.safe_speed, wp.sqrt(3.0 * (left - 7.0))))
    if not is_clear(sim, world, probe, here.position, here.direction, wp.vec2(8.0, 2.7), 2.5):
        return False
    renew(world, me, VEHICLE)
    stand_at(sim, me, point, 0.0)
    world.arrival = here.position
    me.speed = probe.speed
    me.velocity = probe.speed * here.direction
    me.half = 0.5 * wp.vec2(uniform(world, 3.7, 5.4), uniform(world, 1.7, 2.1))
    me.chassis = draw_chassis(world, sim.car, sim.options.dt)
    me.pace = uniform(world, 0.7, 1.05)
    me.headway = uniform(world, 0.8, 1.6)
    me.max_acceleration = uniform(world, 1.6, 2.8)
    return True


@wp.func
def put_pedestrian(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], point: int, on_left: bool
) -> bool:
    """Spawn a pedestrian beside a map point, and return whether there is a pavement."""
    along = along_at(sim, point)
    if along < CORNER or along > sim.lanes[sim.points[point].lane].length - CORNER:
        return False
    offset = kerb_offset(sim, world.town, point, on_left)
    if offset == 0.0:
        return False
    renew(world, me, PEDESTRIAN)
    stand_at(sim, me, point, offset)
    me.half = wp.vec2(HALF_SIZE)
    me.pace = wp.sign(uniform(world, -1.0, 1.0)) * uniform(world, 0.9, 1.8)
    return True


@wp.func
def bring_near(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], nearest: float, tries: int
) -> bool:
    """Try to respawn an actor near the car; if that fails, leave it unchanged and return False."""
    for _ in range(tries):
        point = draw_point(sim, world, nearest)
        if point != NONE:
            if me.slot > sim.options.vehicles:
                if put_pedestrian(sim, world, me, point, uniform(world, 0.0, 1.0) < 0.5):
                    return True
            elif put_vehicle(sim, world, me, point):
                return True
    return False


@wp.func
def recycle(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Respawn an actor that is absent, stuck or far away, out of the car's sight."""
    if me.kind == VEHICLE:
        lane = sim.lanes[me.lane]
        stuck = me.standing > wp.where(lane.junction == NONE, STUCK, STUCK_IN_JUNCTION)
        if stuck or me.along > lane.length + 2.0 or wp.abs(me.offset) > LOST:
            me.kind = ABSENT
    apart = wp.length(me.position - sim.actors[world.index, 0].position)
    if me.kind == ABSENT or apart > sim.options.traffic_radius:
        bring_near(sim, world, me, SIGHT, 6)

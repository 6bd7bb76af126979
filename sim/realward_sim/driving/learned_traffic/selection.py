"""Selects critical vehicles: those that will be on the car's route at about the same time."""

import warp as wp

from realward_hardware.roads.road_map import NONE
from realward_hardware.robots.car import LEVEL_HEIGHT
from realward_sim.driving.geometry import hash_pair, in_frame, same_level
from realward_sim.driving.grids import cell_of, points_in
from realward_sim.driving.paths import along_at, follow_lane, on_lanes, on_route
from realward_sim.driving.state import FAR, MAP_CELL, OUTSIDE, POLICY, VEHICLE, Actor, Sim, World

NEAREST, FURTHEST = 10.0, 60.0  # m from the car
STEP, ROUTE_SAMPLES, SEARCH = 4.0, 20, 90.0  # m between samples, how many at most, and how far
IN_VIEW, ALIGNED = 0.2588, 0.9397  # the cosines of 75° and 20°
WALKS = 4  # through the lanes, that are tried for each vehicle

RouteSamples = wp.types.matrix((ROUTE_SAMPLES, 4), float)  # position and direction


@wp.struct
class Criteria:
    """How far ahead, and how closely, a vehicle must meet the car's route to be selected."""

    route_metres: float  # of the car's, that are looked at
    max_gap: float  # m between the two distances to the meeting point
    takes_over: int  # otherwise the chosen ones are only watched, and keep their walks


@wp.func
def locate(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> bool:
    """Find the lane of a vehicle that another simulator drives, and return whether it has one."""
    low = cell_of(me.position - wp.vec2(2.0), MAP_CELL)
    high = cell_of(me.position + wp.vec2(2.0), MAP_CELL)
    best, least = int(NONE), float(4.0)
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            members = points_in(sim, world.town, x, y)
            for member in range(members[0], members[1]):
                point = sim.points[sim.cell_points[member]]
                turned = 1.0 - wp.dot(point.direction, me.direction)
                misfit = wp.length_sq(point.position - me.position) + 10.0 * turned
                if misfit < least and wp.abs(point.z - me.z) < LEVEL_HEIGHT:
                    best = sim.cell_points[member]
                    least = misfit
    if best != NONE:
        me.lane = sim.points[best].lane
        me.along = along_at(sim, best)
        follow_lane(sim, me, 0.0)
    return best != NONE


@wp.func
def keeps_to_lane(sim: wp.ref[Sim], me: wp.ref[Actor]) -> bool:
    """Return whether a vehicle is inside its lane and, in a junction, aligned with it."""
    spot = on_lanes(sim, me.lane, me.along + 2.0, me.serial)
    side = in_frame(spot.direction, me.position + 2.0 * me.direction - spot.position)[1]
    aligned = wp.dot(on_lanes(sim, me.lane, me.along, me.serial).direction, me.direction) > ALIGNED
    in_lane = wp.abs(side) < 0.5 * sim.points[spot.point].width
    return in_lane and (aligned or sim.lanes[me.lane].junction == NONE)


@wp.func
def meeting_gap(
    sim: wp.ref[Sim], me: wp.ref[Actor], serial: int, route: wp.ref[RouteSamples], count: int
) -> float:
    """Return the least difference between the car's and a vehicle's distance to a route point.

    `serial` picks the vehicle's path. A point in the next lane counts, since it could change to it.
    """
    gap = float(FAR)
    for k in range(1, int(SEARCH / STEP)):
        spot = on_lanes(sim, me.lane, me.along + float(k) * STEP, serial)
        for j in range(count):
            there = wp.vec2(route[j, 0], route[j, 1])
            squared = wp.length_sq(there - spot.position)
            if squared < 25.0:
                parallel = wp.dot(spot.direction, wp.vec2(route[j, 2], route[j, 3])) > ALIGNED
                in_view = wp.dot(wp.normalize(there - me.position), me.direction) > IN_VIEW
                if in_view and (parallel or squared < 6.25):
                    gap = wp.min(gap, STEP * wp.abs(float(k - j - 1)))
    return gap


@wp.func
def choose(
    sim: wp.ref[Sim], world: wp.ref[World], criteria: Criteria, had_turn: wp.array2d[int]
) -> int:
    """Return the slot of the nearest critical vehicle, or NONE, and set it on the meeting path."""
    w, route = world.index, RouteSamples()
    count = wp.min(int(criteria.route_metres / STEP), ROUTE_SAMPLES)
    for j in range(count):
        spot = on_route(sim, world.route, world.progress + float(j + 1) * STEP)
        route[j] = wp.vec4(spot.position[0], spot.position[1], spot.direction[0], spot.direction[1])
    chosen, walk, nearest = int(NONE), int(0), float(FURTHEST)
    for slot in range(1, sim.options.slots):
        other = sim.actors[w, slot]
        apart = wp.length(other.position - sim.actors[w, 0].position)
        if other.kind != VEHICLE or apart < NEAREST or apart > nearest:
            continue
        if had_turn[w, slot] == other.serial or not same_level(other, sim.actors[w, 0]):
            continue
        if other.driver == OUTSIDE:
            if not locate(sim, world, sim.actors[w, slot]):
                continue
        elif other.hazard != NONE or other.driver == POLICY:
            continue
        if keeps_to_lane(sim, sim.actors[w, slot]):
            least = float(criteria.max_gap)
            for attempt in range(wp.where(criteria.takes_over, WALKS, 1)):
                serial = wp.where(attempt == 0, other.serial, hash_pair(other.serial, attempt))
                gap = meeting_gap(sim, sim.actors[w, slot], serial, route, count)
                if gap < least:
                    least = gap
                    chosen = slot
                    walk = serial
                    nearest = apart
    if chosen != NONE:
        sim.actors[w, chosen].serial = walk
        had_turn[w, chosen] = walk
    return chosen

"""Pedestrians, who walk beside the road and sometimes cross it."""

import warp as wp

from realward_hardware.roads.road_map import NONE
from realward_sim.driving.geometry import boxes_overlap, in_frame, left_of, same_level, uniform
from realward_sim.driving.grids import beyond_lanes, cell_of, first_in
from realward_sim.driving.paths import on_lanes
from realward_sim.driving.state import ACTOR_CELL, CROSSING_PEDESTRIAN, VEHICLE, Actor, Sim, World

HALF_SIZE = 0.3  # m
KERB = 1.3  # m from the edge of the lanes to where they walk
CORNER = 4.0  # m from the end of a lane, where they turn round
CROSSING_RATE = 0.03  # per second
LOOK_SECONDS = 3.0  # nobody steps out before a vehicle that is nearer than this
PATIENCE = 2.5  # s before a vehicle in the way makes one turn back


@wp.func
def kerb_offset(sim: wp.ref[Sim], town: int, point: int, on_left: bool) -> float:
    """Return the pavement's offset to the left of a lane's centre in metres, or 0 if it is road."""
    here = sim.points[point]
    offset = wp.where(on_left, here.left_edge + KERB, -here.right_edge - KERB)
    position = here.position + offset * left_of(here.direction)
    beyond, _ = beyond_lanes(sim, town, position, here.z, here.direction)
    return wp.where(beyond > KERB - 0.4, offset, 0.0)


@wp.func
def vehicle_in_way(
    sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor], looking: bool
) -> bool:
    """Return whether a vehicle blocks the next step or, if `looking`, is approaching."""
    reach = wp.vec2(wp.where(looking, 60.0, 5.0))
    low, high = cell_of(me.position - reach, ACTOR_CELL), cell_of(me.position + reach, ACTOR_CELL)
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            slot = int(first_in(sim, world, x, y))
            while slot != NONE:
                other = sim.actors[world.index, slot]
                if other.kind == VEHICLE and same_level(me, other):
                    offset = me.position + 0.6 * me.direction - other.position
                    if boxes_overlap(offset, other.direction, other.half, me.direction, me.half):
                        return True
                    before = in_frame(other.direction, offset)[0]
                    near = wp.length(offset) < 6.0 + LOOK_SECONDS * other.speed
                    if looking and near and before > -other.half[0]:
                        return True
                slot = other.next_in_cell
    return False


@wp.func
def start_crossing(me: wp.ref[Actor], road: wp.vec2) -> None:
    """Turn a pedestrian to cross a road that runs in the direction `road`."""
    me.direction = -wp.sign(me.offset) * left_of(road)
    me.hazard = CROSSING_PEDESTRIAN
    me.hazard_seconds = 0.0
    me.standing = 0.0


@wp.func
def cross(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Advance a crossing pedestrian, who waits for vehicles and stops at the far kerb."""
    dt = sim.options.dt
    blocked = vehicle_in_way(sim, world, me, False)
    me.speed = wp.where(blocked, 0.0, me.pace)
    me.standing = wp.where(blocked, me.standing + dt, 0.0)
    if me.standing > PATIENCE:
        me.direction = -me.direction
        me.standing = 0.0
    me.position = me.position + me.speed * dt * me.direction
    before = me.hazard_seconds
    me.hazard_seconds = me.hazard_seconds + dt
    if before > 1.0 and int(before) != int(me.hazard_seconds):  # a costly search, so once a second
        beyond, _ = beyond_lanes(sim, world.town, me.position, me.z, me.direction)
        if beyond > KERB - 0.4:
            me.hazard = NONE
            me.pace = 0.0
            me.speed = 0.0


@wp.func
def walk_along_kerb(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Advance a pedestrian along the pavement; a negative `pace` is against the lane."""
    along = me.along + me.pace * sim.options.dt
    if along < CORNER or along > sim.lanes[me.lane].length - CORNER:
        me.pace = -me.pace
        along = me.along
    spot = on_lanes(sim, me.lane, along, 0)
    here = sim.points[spot.point]
    offset = wp.where(me.offset > 0.0, here.left_edge + KERB, -here.right_edge - KERB)
    if wp.abs(offset - me.offset) > 0.3:  # a lane begins or ends here
        me.pace = -me.pace
        return
    me.along = along
    me.offset = offset
    me.z = spot.z
    me.speed = wp.abs(me.pace)
    me.position = spot.position + offset * left_of(spot.direction)
    me.direction = wp.sign(me.pace) * spot.direction
    wish = here.speed_limit < 18.0 and uniform(world, 0.0, 1.0) < CROSSING_RATE * sim.options.dt
    if wish and not vehicle_in_way(sim, world, me, True):
        me.pace = me.speed
        start_crossing(me, spot.direction)


@wp.func
def walk(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Advance a pedestrian by one step. One who has crossed has a `pace` of 0, and stands."""
    if me.hazard != NONE:
        cross(sim, world, me)
    elif me.pace != 0.0:
        walk_along_kerb(sim, world, me)
    me.velocity = me.speed * me.direction

"""Hashed grids, which keep every search local however large the map or the traffic is."""

import warp as wp

from realward_hardware.roads.road_map import NONE
from realward_hardware.robots.car import LEVEL_HEIGHT
from realward_sim.driving.geometry import in_frame, same_level
from realward_sim.driving.map_tables import CELL_TOWN, CELL_X, CELL_Y
from realward_sim.driving.state import ABSENT, ACTOR_CELL, FAR, MAP_CELL, Actor, Sim, World

LANE_SEARCH = 6.0  # m
WRONG_WAY = -0.5  # the cosine of 120°


@wp.func
def cell_of(position: wp.vec2, size: float) -> wp.vec2i:
    """Return the grid cell that holds a position, for cells `size` metres wide."""
    return wp.vec2i(int(wp.floor(position[0] / size)), int(wp.floor(position[1] / size)))


@wp.func
def bucket_of(x: int, y: int, town: int, buckets: int) -> int:
    """Hash a town's cell to one of `buckets`, which must be a power of two."""
    mixed = wp.uint32(x) * wp.uint32(CELL_X) + wp.uint32(y) * wp.uint32(CELL_Y)
    return int((mixed + wp.uint32(town) * wp.uint32(CELL_TOWN)) & wp.uint32(buckets - 1))


@wp.func
def points_in(sim: wp.ref[Sim], town: int, x: int, y: int) -> wp.vec2i:
    """Return a cell's range in `cell_points`; it may include other cells' and towns' points."""
    bucket = bucket_of(x, y, town, sim.cell_first.shape[0] - 1)
    return wp.vec2i(sim.cell_first[bucket], sim.cell_first[bucket + 1])


@wp.func
def first_in(sim: wp.ref[Sim], world: wp.ref[World], x: int, y: int) -> int:
    """Return the head of a cell's `next_in_cell` list; it may include other cells' actors."""
    return sim.cells[world.index, bucket_of(x, y, 0, sim.cells.shape[1])]


@wp.func
def add_to_grid(sim: wp.ref[Sim], world: wp.ref[World], me: wp.ref[Actor]) -> None:
    """Insert an actor into its world's grid."""
    cell = cell_of(me.position, ACTOR_CELL)
    bucket = bucket_of(cell[0], cell[1], 0, sim.cells.shape[1])
    me.next_in_cell = sim.cells[world.index, bucket]
    sim.cells[world.index, bucket] = me.slot


@wp.func
def rebuild_grids(sim: wp.ref[Sim], world: wp.ref[World]) -> None:
    """Rebuild a world's grid of actors and its junctions' queues."""
    w = world.index
    for bucket in range(sim.cells.shape[1]):
        sim.cells[w, bucket] = NONE
        sim.queues[w, bucket] = NONE
    for slot in range(sim.options.slots):
        if sim.actors[w, slot].kind != ABSENT:
            add_to_grid(sim, world, sim.actors[w, slot])
            if sim.actors[w, slot].ticket < FAR:
                queue = sim.actors[w, slot].junction & (sim.queues.shape[1] - 1)
                sim.actors[w, slot].next_in_junction = sim.queues[w, queue]
                sim.queues[w, queue] = slot


@wp.func
def is_clear(
    sim: wp.ref[Sim],
    world: wp.ref[World],
    me: wp.ref[Actor],
    centre: wp.vec2,
    direction: wp.vec2,
    half: wp.vec2,
    seconds: float,
) -> bool:
    """Return whether no other actor's centre is in this box, or would enter it within `seconds`."""
    reach = wp.vec2(half[0] + half[1] + 12.0 * seconds)
    low, high = cell_of(centre - reach, ACTOR_CELL), cell_of(centre + reach, ACTOR_CELL)
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            slot = int(first_in(sim, world, x, y))
            while slot != NONE:
                other = sim.actors[world.index, slot]
                if slot != me.slot and other.kind != ABSENT and same_level(me, other):
                    now = in_frame(direction, other.position - centre)
                    later = now[0] + seconds * (wp.dot(other.velocity, direction) - me.speed)
                    near = wp.min(now[0], later) < half[0] and wp.max(now[0], later) > -half[0]
                    if near and wp.abs(now[1]) < half[1]:
                        return False
                slot = other.next_in_cell
    return True


@wp.func
def beyond_lanes(
    sim: wp.ref[Sim], town: int, position: wp.vec2, z: float, direction: wp.vec2
) -> tuple[float, bool]:
    """Return a position's metres outside the nearest lane, and whether it faces against it.

    The distance is negative inside a lane, and FAR with no lane near. A junction has no wrong way.
    """
    low = cell_of(position - wp.vec2(LANE_SEARCH), MAP_CELL)
    high = cell_of(position + wp.vec2(LANE_SEARCH), MAP_CELL)
    beyond, wrong_way = float(FAR), bool(False)
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            members = points_in(sim, town, x, y)
            for member in range(members[0], members[1]):
                point = sim.points[sim.cell_points[member]]
                relative = wp.abs(in_frame(point.direction, position - point.position))
                side = wp.length(wp.vec2(wp.max(relative[0] - 0.6, 0.0), relative[1]))
                if side < LANE_SEARCH and side - 0.5 * point.width < beyond:
                    lane = sim.lanes[point.lane]
                    if lane.town == town and wp.abs(point.z - z) < LEVEL_HEIGHT:
                        beyond = side - 0.5 * point.width
                        against = wp.dot(point.direction, direction) < WRONG_WAY
                        wrong_way = against and lane.junction == NONE
    return beyond, wrong_way

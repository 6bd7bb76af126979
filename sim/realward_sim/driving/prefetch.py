"""Asks a CPU for the memory that a world's step will use, so that the waits for it overlap.

A batch's maps are far larger than a core's cache, and each actor is somewhere else on them.
Nothing here changes a result.
"""

import warp as wp

from realward_hardware.robots.car import ROUTE_POINTS, ROUTE_SPACING
from realward_sim.driving.map_tables import layout
from realward_sim.driving.paths import point_at
from realward_sim.driving.state import PEDESTRIAN, VEHICLE, Actor, Centre, Sim, Waypoint, World

ACTOR_BYTES = layout(Actor).itemsize
LANE_BYTES = 17 * layout(Centre).itemsize  # as far ahead as a slow vehicle looks
ROUTE_BYTES = int(ROUTE_POINTS * ROUTE_SPACING + 4) * layout(Waypoint).itemsize


@wp.func_native("""
#if !defined(__CUDA_ARCH__)
    for (int byte = 0; byte < size; byte += 64) __builtin_prefetch((const char *)address + byte);
#endif
""")
def prefetch(address: wp.uint64, size: int) -> None:
    """Start loading `size` bytes into the cache. Any address is safe, and a GPU does nothing."""


@wp.func
def prefetch_map(sim: wp.ref[Sim], world: wp.ref[World]) -> None:
    """Prefetch the car's route, and the lane just ahead of each other actor."""
    route = sim.routes[world.route]
    start, end = route.first + int(world.progress), route.first + int(route.length)
    prefetch(wp.address_of(sim.waypoints[start]), ROUTE_BYTES)
    for slot in range(1, sim.options.slots):
        other = sim.actors[world.index, slot]
        point = point_at(sim, other.lane, other.along)
        if other.kind == VEHICLE:
            prefetch(wp.address_of(sim.centres[point]), LANE_BYTES)
        elif other.kind == PEDESTRIAN:
            prefetch(wp.address_of(sim.centres[point]), 1)
            prefetch(wp.address_of(sim.points[point].left_edge), 1)
    for k in range(ROUTE_POINTS):
        point = sim.waypoints[wp.min(start + int(ROUTE_SPACING) * k, end)].point
        prefetch(wp.address_of(sim.points[point].speed_limit), 1)


@wp.func
def prefetch_actors(sim: wp.ref[Sim], w: int) -> None:
    """Prefetch a world's actors and grids, if there is such a world."""
    if w < sim.actors.shape[0]:
        prefetch(wp.address_of(sim.actors[w, 0]), ACTOR_BYTES * sim.options.slots)
        prefetch(wp.address_of(sim.cells[w, 0]), 4 * sim.cells.shape[1])
        prefetch(wp.address_of(sim.queues[w, 0]), 4 * sim.queues.shape[1])

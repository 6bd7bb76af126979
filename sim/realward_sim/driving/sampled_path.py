"""A vehicle's path as a few samples, onto which the actors around it are projected."""

import warp as wp

from realward_sim.driving.geometry import in_frame, larger, smaller
from realward_sim.driving.paths import Spot, lane_at, on_lane, on_route
from realward_sim.driving.state import FAR, Actor, Sim, World

SAMPLES, LEAST_SPACING = 12, 3.0  # at most; m
Column = wp.types.vector(16, float)  # a whole number of vector registers, padded with FAR


@wp.struct
class SampledPath:
    """`count` poses that lie `step` metres apart, within the box from `low` to `high`."""

    x: Column
    y: Column
    cos: Column
    sin: Column
    count: int
    step: float
    reach: float  # m to the last
    low: wp.vec2
    high: wp.vec2


@wp.func
def sample_path(
    sim: wp.ref[Sim],
    world: wp.ref[World],
    me: wp.ref[Actor],
    reach: float,
    path: wp.ref[SampledPath],
) -> None:
    """Sample the next `reach` metres of a vehicle's path. The box holds the vehicle too."""
    count = wp.min(int(reach / LEAST_SPACING) + 1, SAMPLES)
    path.count = count
    path.reach = reach
    path.step = reach / float(count - 1)
    path.x = Column(FAR)
    lane, along = int(me.lane), float(me.along)
    for k in range(count):
        spot = Spot()
        if me.slot == 0:
            spot = on_route(sim, world.route, world.progress + float(k) * path.step)
        else:
            lane, along = lane_at(sim, lane, along, me.serial)
            spot = on_lane(sim, lane, along)
            along += path.step
        path.x[k] = spot.position[0]
        path.y[k] = spot.position[1]
        path.cos[k] = spot.direction[0]
        path.sin[k] = spot.direction[1]
    path.low = me.position
    path.high = me.position
    for k in range(count):
        path.low = wp.vec2(smaller(path.low[0], path.x[k]), smaller(path.low[1], path.y[k]))
        path.high = wp.vec2(larger(path.high[0], path.x[k]), larger(path.high[1], path.y[k]))


# Squares order as their bits do, so with the index in the last four, one minimum finds the sample.
# This is C++ because Warp's language cannot ask for a loop to be vectorised.
@wp.func_native("""
    int least = 0x7fffffff;
#if !defined(__CUDA_ARCH__)
    #pragma clang loop vectorize(enable) unroll(disable)
#endif
    for (int k = 0; k < 16; k++) {
        float dx = x[k] - position[0], dy = y[k] - position[1];
        union { float value; int bits; } squared = {dx * dx + dy * dy};
        int key = (squared.bits & ~15) | k;
        least = key < least ? key : least;
    }
    return least & 15;
""")
def nearest_sample(x: Column, y: Column, position: wp.vec2) -> int:
    """Return the index of the sample that is nearest to a position."""
    return 0  # the snippet replaces this


@wp.func
def place_on(path: wp.ref[SampledPath], position: wp.vec2) -> wp.vec4:
    """Project a position onto a path: metres along it and to its left, and its direction there."""
    best = nearest_sample(path.x, path.y, position)
    offset = position - wp.vec2(path.x[best], path.y[best])
    own = wp.vec2(path.cos[best], path.sin[best])
    along = wp.dot(offset, own)
    near = wp.clamp(best + wp.where(along > 0.0, 1, -1), 0, path.count - 1)
    share = smaller(wp.abs(along) / path.step, 1.0)
    there = wp.lerp(own, wp.vec2(path.cos[near], path.sin[near]), share)
    side = in_frame(0.5 * (own + there), offset)[1]
    return wp.vec4(float(best) * path.step + along, side, there[0], there[1])

"""Plane geometry and random numbers, for kernels."""

import warp as wp

from realward_hardware.robots.car import LEVEL_HEIGHT
from realward_sim.driving.state import Actor, World


@wp.func
def smaller(a: float, b: float) -> float:
    """Return the smaller number in one instruction; `wp.min` also looks for NaN."""
    return wp.where(a < b, a, b)


@wp.func
def larger(a: float, b: float) -> float:
    """Return the larger number in one instruction; `wp.max` also looks for NaN."""
    return wp.where(a > b, a, b)


@wp.func
def heading_of(direction: wp.vec2) -> float:
    """Return a direction's angle from the x axis, to 1e-6 rad: `atan2` without a library call."""
    x, y = wp.abs(direction[0]), wp.abs(direction[1])
    small, large = smaller(x, y), larger(larger(x, y), 1.0e-30)
    turned = float(small > 0.41421356 * large)  # past pi/8, the series starts from pi/4
    t = (small - turned * large) / (large + turned * small)
    z = t * t
    tail = 1.0 / 9.0 - z * (1.0 / 11.0 - z / 13.0)
    angle = turned * 0.25 * wp.pi + t - t * z * (1.0 / 3.0 - z * (0.2 - z * (1.0 / 7.0 - z * tail)))
    angle = wp.where(y > x, wp.half_pi - angle, angle)
    return wp.sign(direction[1]) * wp.where(direction[0] < 0.0, wp.pi - angle, angle)


@wp.func
def left_of(direction: wp.vec2) -> wp.vec2:
    """Rotate a vector by 90 degrees anticlockwise."""
    return wp.vec2(-direction[1], direction[0])


@wp.func
def in_frame(direction: wp.vec2, vector: wp.vec2) -> wp.vec2:
    """Return the components of `vector` along the unit `direction` and to its left."""
    return wp.vec2(wp.dot(direction, vector), wp.dot(left_of(direction), vector))


@wp.func
def reach_of(half: wp.vec2, direction: wp.vec2, frame: wp.vec2) -> wp.vec2:
    """Return how far a box extends from its centre, along and across the direction `frame`."""
    turned = wp.abs(in_frame(frame, direction))
    return wp.vec2(wp.dot(half, turned), half[0] * turned[1] + half[1] * turned[0])


@wp.func
def boxes_overlap(
    offset: wp.vec2, direction_a: wp.vec2, half_a: wp.vec2, direction_b: wp.vec2, half_b: wp.vec2
) -> bool:
    """Test two rectangles for overlap by separating axes; `offset` is between their centres."""
    a = wp.abs(in_frame(direction_a, offset)) - half_a - reach_of(half_b, direction_b, direction_a)
    b = wp.abs(in_frame(direction_b, offset)) - half_b - reach_of(half_a, direction_a, direction_b)
    return larger(larger(a[0], a[1]), larger(b[0], b[1])) < 0.0


@wp.func
def same_level(a: wp.ref[Actor], b: wp.ref[Actor]) -> bool:
    """Return whether two actors are at about one height, and not one on a bridge over the other."""
    return wp.abs(a.z - b.z) < LEVEL_HEIGHT


@wp.func
def touching(a: wp.ref[Actor], b: wp.ref[Actor]) -> bool:
    """Return whether two actors' boxes overlap on the same level."""
    offset, bound = b.position - a.position, a.half[0] + a.half[1] + b.half[0] + b.half[1]
    if wp.length_sq(offset) > bound * bound or not same_level(a, b):
        return False
    return boxes_overlap(offset, a.direction, a.half, b.direction, b.half)


@wp.func
def hash_pair(a: int, b: int) -> int:
    """Hash two integers to one from 0 to 2**31 - 1."""
    return int(wp.rand_init(a, b) >> wp.uint32(1))


@wp.func
def draw(world: wp.ref[World]) -> int:
    """Draw the world's next random integer, from 0 to 2**31 - 1."""
    world.draws = world.draws + 1
    return hash_pair(world.stream, world.draws)


@wp.func
def uniform(world: wp.ref[World], low: float, high: float) -> float:
    """Draw a uniform number from the world's random stream."""
    return low + (high - low) * float(draw(world) >> 7) / 16777216.0


@wp.func
def uniform_in(world: wp.ref[World], bounds: wp.vec2) -> float:
    """Draw a uniform number between the two `bounds`."""
    return uniform(world, bounds[0], bounds[1])

"""Plane geometry and random numbers, for kernels."""

import warp as wp

from realward_hardware.robots.car import LEVEL_HEIGHT
from realward_sim.driving.state import Actor, World

wp.set_module_options({"enable_backward": False})


@wp.func
def left_of(direction: wp.vec2) -> wp.vec2:
    return wp.vec2(-direction[1], direction[0])


@wp.func
def in_frame(direction: wp.vec2, vector: wp.vec2) -> wp.vec2:
    """How far `vector` points along `direction`, and how far to its left."""
    return wp.vec2(wp.dot(direction, vector), wp.dot(left_of(direction), vector))


@wp.func
def reach_of(half: wp.vec2, direction: wp.vec2, frame: wp.vec2) -> wp.vec2:
    """How far a box extends from its centre, along and across the direction `frame`."""
    turned = wp.abs(in_frame(frame, direction))
    return wp.vec2(wp.dot(half, turned), half[0] * turned[1] + half[1] * turned[0])


@wp.func
def boxes_overlap(
    offset: wp.vec2, direction_a: wp.vec2, half_a: wp.vec2, direction_b: wp.vec2, half_b: wp.vec2
) -> bool:
    """Two rectangles overlap unless a side of one separates them. `offset` is between centres."""
    a = wp.abs(in_frame(direction_a, offset)) - half_a - reach_of(half_b, direction_b, direction_a)
    b = wp.abs(in_frame(direction_b, offset)) - half_b - reach_of(half_a, direction_a, direction_b)
    return wp.max(wp.max(a), wp.max(b)) < 0.0


@wp.func
def same_level(a: wp.ref[Actor], b: wp.ref[Actor]) -> bool:
    return wp.abs(a.z - b.z) < LEVEL_HEIGHT


@wp.func
def touching(a: wp.ref[Actor], b: wp.ref[Actor]) -> bool:
    offset, bound = b.position - a.position, a.half[0] + a.half[1] + b.half[0] + b.half[1]
    if wp.length_sq(offset) > bound * bound or not same_level(a, b):
        return False
    return boxes_overlap(offset, a.direction, a.half, b.direction, b.half)


@wp.func
def scramble(a: int, b: int) -> int:
    """A well-mixed number from 0 to 2**31 - 1."""
    return int(wp.rand_init(a, b) >> wp.uint32(1))


@wp.func
def draw(world: wp.ref[World]) -> int:
    world.draws = world.draws + 1
    return scramble(world.stream, world.draws)


@wp.func
def uniform(world: wp.ref[World], low: float, high: float) -> float:
    return low + (high - low) * float(draw(world) >> 7) / 16777216.0


@wp.func
def within(world: wp.ref[World], bounds: wp.vec2) -> float:
    return uniform(world, bounds[0], bounds[1])

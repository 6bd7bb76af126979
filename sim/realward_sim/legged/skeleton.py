"""A legged robot reduced to what simulators need, whatever file it came from.

Every position and direction is in the base frame (x forward, y left, z up) with all joints at
zero. A link's own frame is parallel to the base's in that pose, with its origin on its joint.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix


@dataclass(frozen=True)
class Shape:
    """A collision primitive, with MuJoCo's sizes: a radius and half lengths."""

    type: str  # sphere, capsule, cylinder or box
    size: Array
    position: Array
    rotation: Array
    contact: Mapping[str, Any]  # MuJoCo's geom attributes
    names: tuple[str, ...] = ()  # its own, and its body's
    is_foot: bool = False
    hull: Array | None = None  # points on the mesh or ellipsoid that a box stands for


@dataclass(frozen=True)
class Joint:
    """A driven hinge, with what its file says of its limits and passive forces."""

    name: str
    axis: Array
    limits: tuple[float, float] | None
    torque_limit: float | None
    armature: float
    damping: float
    friction: float  # dry, N m
    spring: float  # N m/rad, beside the motor
    spring_rest: float  # rad


@dataclass
class Link:
    """A moving body, with all that is fixed to it. The base has no joint."""

    parent: int
    origin: Array
    joint: Joint | None
    mass: float
    centre: Array
    inertia: Array  # 3 by 3, about the centre of mass
    shapes: list[Shape] = field(default_factory=list)
    lost_mesh: str | None = None  # a collision mesh of its own that could not be read
    # The position and rotation of each of the file's bodies in it, by name, to place their visuals.
    frames: dict[str, tuple[Array, Array]] = field(default_factory=dict)


@dataclass(frozen=True)
class Skeleton:
    """A legged robot as a tree of links with one hinge each."""

    links: list[Link]  # the base, leg after leg, then any others; joint i moves link i + 1
    legs: list[list[int]]  # link numbers from hip to foot; front before rear, left before right
    options: Mapping[str, Any]  # the source's contact cone, as MuJoCo's option attributes
    keyframe: Array | None  # joint angles that the source offers for standing
    locked: list[str]  # hinges outside the legs that could be driven too
    notes: list[str]  # where this differs from the file
    file: Path | None = None

    @property
    def joints(self) -> list[Joint]:
        """The driven joints: leg after leg, then any others."""
        return [link.joint for link in self.links if link.joint]

    @property
    def leg_joint_count(self) -> int:
        """The number of joints in all the legs."""
        return sum(map(len, self.legs))

    @property
    def upper_body(self) -> range:
        """The numbers of the links that joints outside the legs move: a waist, arms, a neck."""
        return range(self.leg_joint_count + 1, len(self.links))

    @property
    def mass(self) -> float:
        """The total mass in kg."""
        return sum(link.mass for link in self.links)

    def sole(self, leg: list[int]) -> tuple[Array, float]:
        """Return the centre of a foot's spheres, and how far below it they touch level ground."""
        shapes = [shape for shape in self.links[leg[-1]].shapes if shape.is_foot]
        return np.mean([shape.position for shape in shapes], axis=0), float(shapes[0].size[0])

    def posed(self, angles: Array) -> tuple[Array, Array]:
        """Return each link's origin and rotation in the base frame, at these joint angles."""
        origins, rotations = [np.zeros(3)], [np.eye(3)]
        for link, joint, angle in zip(self.links[1:], self.joints, angles, strict=True):
            turn = rotation_matrix(np.append(np.cos(angle / 2), np.sin(angle / 2) * joint.axis))
            offset = link.origin - self.links[link.parent].origin
            origins.append(origins[link.parent] + rotations[link.parent] @ offset)
            rotations.append(rotations[link.parent] @ turn)
        return np.array(origins), np.array(rotations)

    def feet(self, angles: Array) -> Array:
        """Return the centre of each sole in the base frame, (legs, 3), at these joint angles."""
        origins, rotations = self.posed(angles)
        return np.array(
            [
                origins[leg[-1]]
                + rotations[leg[-1]] @ (self.sole(leg)[0] - self.links[leg[-1]].origin)
                for leg in self.legs
            ]
        )

"""The solids that stand for a legged robot's links: its file's visuals, or its collision shapes."""

import dataclasses
from typing import Any

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Shape
from realward_sim.interfaces.shapes import UPRIGHT
from realward_sim.legged.mjcf import quaternion_of
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.skeleton import Link
from realward_sim.legged.visuals import read_visuals

SHELL, LIMB, DARK = (0.90, 0.91, 0.93), (0.20, 0.45, 0.78), (0.17, 0.19, 0.22)
_FORWARD, _LEFTWARD = (0.5**0.5, 0, 0.5**0.5, 0), (0.5**0.5, -(0.5**0.5), 0, 0)  # z to x; to y
# A built-in robot's trunk, in rough outline. Its collision shapes leave most of it out.
_TRUNKS: dict[str, list[tuple[Any, ...]]] = {
    "go2": [
        *(("capsule", (0.058, 0.21), (0.05, y, 0), _FORWARD, SHELL) for y in (-0.03, 0.03)),
        *(("capsule", (0.058, 0.03), (x, 0, 0), _LEFTWARD, SHELL) for x in (-0.16, 0.26)),
        ("box", (0.21, 0.03, 0.057), (0.05, 0, 0), UPRIGHT, SHELL),
        ("ellipsoid", (0.045, 0.068, 0.04), (0.285, 0, 0.004), UPRIGHT, DARK),
    ],
    "g1": [
        ("ellipsoid", (0.07, 0.1, 0.075), (0, 0, -0.06), UPRIGHT, SHELL),
        ("cylinder", (0.045, 0.21), (0, 0, 0.18), UPRIGHT, DARK),
        ("ellipsoid", (0.085, 0.125, 0.16), (0, 0, 0.2), UPRIGHT, SHELL),
        ("ellipsoid", (0.068, 0.06, 0.08), (0.01, 0, 0.44), UPRIGHT, DARK),
        *(("capsule", (0.038, 0.09), (0, y, 0.2), UPRIGHT, LIMB) for y in (-0.14, 0.14)),
        *(("capsule", (0.03, 0.1), (0.1, y, 0.1), _FORWARD, SHELL) for y in (-0.14, 0.14)),
    ],
}


def body_names(robot: LeggedRobot) -> list[str]:
    """Return a name for each link: "base", and then each after the joint that moves it."""
    return ["base", *(f"{joint.name} link" for joint in robot.skeleton.joints)]


def robot_shapes(robot: LeggedRobot) -> list[Shape]:
    """Return each link's solids, in its own frame."""
    skeleton, shapes = robot.skeleton, []
    visuals = {} if robot.built_in or not skeleton.file else read_visuals(skeleton.file)
    for number, name in enumerate(body_names(robot)):
        link = skeleton.links[number]
        shapes += _visuals(link, name, visuals) or _outline(robot, number, name)
    if robot.built_in and skeleton.file:
        shapes = [shape for shape in shapes if shape.body != "base"]
        shapes += [Shape("base", *part) for part in _TRUNKS[skeleton.file.stem]]
    return shapes


def _visuals(link: Link, name: str, visuals: dict[str, list[Shape]]) -> list[Shape]:
    return [
        dataclasses.replace(
            shape,
            body=name,
            position=position - link.origin + rotation @ shape.position,
            orientation=quaternion_of(rotation @ rotation_matrix(np.asarray(shape.orientation))),
        )
        for body, (position, rotation) in link.frames.items()
        for shape in visuals.get(body, ())
    ]


def _outline(robot: LeggedRobot, number: int, name: str) -> list[Shape]:
    """A link's collision shapes, with a hub on its joint and a rod to each of the next."""
    links, thin = robot.skeleton.links, 0.017 * robot.height**0.5
    link, shapes = links[number], []
    for shape in link.shapes:
        colour = DARK if shape.is_foot else LIMB if number else SHELL
        kind: Any = shape.type
        placed = shape.position - link.origin, quaternion_of(shape.rotation)
        shapes.append(Shape(name, kind, shape.size, *placed, colour))
    if link.lost_mesh:  # the solid ellipsoid that has its inertia stands in
        moments, axes = np.linalg.eigh(link.inertia)
        radii = np.sqrt(np.maximum(2.5 * (moments.sum() - 2 * moments) / link.mass, 0))
        placed = link.centre - link.origin, quaternion_of(axes * np.sign(np.linalg.det(axes)))
        shapes.append(Shape(name, "ellipsoid", radii, *placed, LIMB if number else SHELL))
    if link.joint:
        hub = (2 * thin, 1.7 * thin)
        shapes.append(Shape(name, "cylinder", hub, (0, 0, 0), _along(link.joint.axis), DARK))
    ends = [child.origin for child in links[1:] if child.parent == number]
    ends += [robot.skeleton.sole(leg)[0] for leg in robot.skeleton.legs if leg[-1] == number]
    for end in ends:
        rod = end - link.origin
        half = float(np.linalg.norm(rod)) / 2
        shapes.append(Shape(name, "cylinder", (thin, half), rod / 2, _along(rod), DARK))
    return shapes


def _along(direction: Array) -> Array:
    quaternion = np.zeros(4)
    mujoco.mju_quatZ2Vec(quaternion, np.array(direction, float))
    return quaternion

"""The Go2's description, from the dimensions that Unitree publishes, with Unitree's link names."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.descriptions import Description
from realward_hardware.descriptions.follower import BASE_FRAME
from realward_hardware.descriptions.leg_odometry import LegOdometry, Legs
from realward_hardware.descriptions.parts import Part, Shape, to_urdf
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.robots import go2

LEGS = {"FR": (1, -1), "FL": (1, 1), "RR": (-1, -1), "RL": (-1, 1)}  # the signs of x and y
HIP_X, HIP_Y, THIGH_Y, LENGTH = 0.1934, 0.0465, 0.0955, 0.213  # m; a thigh is as long as a calf
FOOT_X, FOOT_RADIUS = -0.002, 0.022
_TRUNK = (
    Shape("box", (0.3762, 0.0935, 0.114)),
    Shape("cylinder", (0.05, 0.09), (0.285, 0, 0.01)),
    Shape("sphere", (0.047,), (0.293, 0, -0.06), colour="dark"),
)
_THIGH = (Shape("box", (0.034, 0.0245, LENGTH), (0, 0, -LENGTH / 2)),)
_CALF = (
    Shape("cylinder", (0.013, 0.12), (0.01, 0, -0.06), (0, -0.2, 0), "dark"),
    Shape("cylinder", (0.011, 0.065), (0.02, 0, -0.148), (0, 0.05, 0), "dark"),
)
_FOOT = (Shape("sphere", (FOOT_RADIUS,), colour="blue"),)


def _parts() -> Iterator[Part]:
    yield Part(BASE_FRAME, shapes=_TRUNK)
    limits = iter(go2.LIMITS.tolist())
    for leg, (x, y) in LEGS.items():
        motor = Shape("cylinder", (0.046, 0.04), (0, 0.08 * y, 0), (math.pi / 2, 0, 0))
        parent = BASE_FRAME
        for name, xyz, shapes, axis in (
            (f"{leg}_hip", (HIP_X * x, HIP_Y * y, 0), (motor,), (1, 0, 0)),
            (f"{leg}_thigh", (0, THIGH_Y * y, 0), _THIGH, (0, 1, 0)),
            (f"{leg}_calf", (0, 0, -LENGTH), _CALF, (0, 1, 0)),
        ):
            yield Part(name, parent, xyz, shapes, axis=axis, limits=next(limits))
            parent = name
        yield Part(f"{leg}_foot", parent, (FOOT_X, 0, -LENGTH), _FOOT)


def legs(angles: Array) -> Legs:
    """Return the feet and their Jacobians, for twelve angles in the order of the motors."""
    rows = []
    for (front, left), (hip, thigh, calf) in zip(
        LEGS.values(), angles.reshape(4, 3).tolist(), strict=True
    ):
        # In the leg's own plane: the foot from the knee, and then from the thigh's joint.
        cos, sin = math.cos(thigh + calf), math.sin(thigh + calf)
        ahead, up = FOOT_X * cos - LENGTH * sin, -FOOT_X * sin - LENGTH * cos
        x, height = ahead - LENGTH * math.sin(thigh), up - LENGTH * math.cos(thigh)
        cos, sin, out = math.cos(hip), math.sin(hip), THIGH_Y * left
        y, z = out * cos - height * sin, out * sin + height * cos
        foot = HIP_X * front + x, HIP_Y * left + y, z
        jacobian = (0, -z, y), (height, x * sin, -x * cos), (up, ahead * sin, -ahead * cos)
        rows.append((foot, *jacobian, (1, 0, 0), (0, cos, sin), (0, cos, sin)))
    table = np.array(rows)
    return Legs(table[:, 0], table[:, 1:4], table[:, 4:])


def _target(manifest: Manifest) -> Channel:
    """The Go2's `joint_target`, with the policy's gains if it has any for these joints."""
    ours = go2.GO2.outputs[0]
    for theirs in manifest.outputs:
        if theirs.stiffness and theirs.damping and {*theirs.labels} == {*ours.labels}:
            order = [theirs.labels.index(name) for name in ours.labels]
            stiffness, damping = np.array([theirs.stiffness, theirs.damping])[:, order].tolist()
            return dataclasses.replace(ours, stiffness=tuple(stiffness), damping=tuple(damping))
    return ours


def describe(parameters: Parameters, manifest: Manifest) -> Description:
    """Return the Go2's description, whose odometry comes from its legs and its IMU."""
    target = _target(manifest)
    return Description(
        to_urdf("go2", _parts()),
        go2.GO2.inputs[:4],
        estimator=lambda: LegOdometry(legs, FOOT_RADIUS, target),
        may_read=(go2.JOINT_TORQUE, *([] if manifest.chunk_steps else [target])),
    )

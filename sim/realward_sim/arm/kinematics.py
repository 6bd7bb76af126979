"""Batched forward and inverse kinematics of the arm, in NumPy."""

import functools
import math
from dataclasses import dataclass

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_hardware.robots.arm import HIGH, LOW
from realward_hardware.rotations import rotation_matrix
from realward_sim.arm.model import scene_spec

LINKS = ("shoulder", "upper_arm", "lower_arm", "wrist", "gripper", "jaw")
PAN_AXIS = np.array([0.038835, 0.0])  # m, on the table
MOST_FLEX = 1.5  # rad of the wrist, short of its stop


@functools.cache
def _model() -> mujoco.MjModel:
    return scene_spec({}).compile()


@dataclass(frozen=True)
class Pose:
    """Each link's frame in the base's, for (n, 6) joint angles."""

    origins: Array  # (n, links, 3)
    rotations: Array  # (n, links, 3, 3)

    @classmethod
    def of(cls, joints: Array) -> "Pose":
        """Compute the forward kinematics of (n, 6) joint angles."""
        origin, rotation = np.zeros((len(joints), 3)), np.eye(3)[None]
        origins, rotations = [], []
        for index, link in enumerate(LINKS):
            body, angle = _model().body(link), joints[:, index, None, None]
            origin = origin + rotation @ body.pos
            cross = np.cross(np.eye(3), _model().jnt_axis[index])
            turn = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)
            rotation = rotation @ rotation_matrix(body.quat) @ turn
            origins.append(origin)
            rotations.append(rotation)
        return cls(np.stack(origins, axis=1), np.stack(rotations, axis=1))

    def point(self, link: str, local: Array) -> Array:
        """Convert a point in a link's frame to (n, 3) points in the base's."""
        index = LINKS.index(link)
        return self.origins[:, index] + self.rotations[:, index] @ np.asarray(local)

    @property
    def tool(self) -> Array:
        """The tool points (n, 3), on the inner face of the fixed finger, 7 mm from its end."""
        return self.point("gripper", _model().site("tool").pos)

    def holding_torque(self) -> Array:
        """Return the torques (n, 6) that hold each pose against gravity, in N m."""
        bodies = [_model().body(link) for link in LINKS]
        centres = np.stack([self.point(body.name, body.ipos) for body in bodies], axis=1)
        weights = -np.outer([body.mass[0] for body in bodies], _model().opt.gravity)
        torques = []
        for index in range(len(LINKS)):
            levers = centres[:, index:] - self.origins[:, index, None]
            moment = np.cross(levers, weights[index:]).sum(axis=1)
            torques.append((moment * (self.rotations[:, index] @ _model().jnt_axis[index])).sum(1))
        return np.stack(torques, axis=1)


def cylindrical(points: Array) -> Array:
    """Convert points to radius (m) and leftward bearing (rad) about the pan axis, and height."""
    x, y = np.moveaxis(points[..., :2] - PAN_AXIS, -1, 0)
    return np.stack([np.hypot(x, y), np.arctan2(y, x), points[..., 2]], axis=-1)


def cartesian(places: Array) -> Array:
    """Convert `cylindrical` places back to points in the base's frame."""
    radius, bearing, height = np.moveaxis(places, -1, 0)
    x, y = PAN_AXIS[0] + radius * np.cos(bearing), radius * np.sin(bearing)
    return np.stack([x, y, height], axis=-1)


def reaching(places: Array) -> Array:
    """Return (n, 5) joint angles that put the tool at `cylindrical` places, or near them.

    The wrist is not rolled, and the fingers point as far down as it allows.
    """
    pitch = np.full(len(places), math.pi / 2)
    for _ in range(4):
        joints = _with_pitch(places, pitch)
        pitch -= 0.5 * (joints[:, 3] - MOST_FLEX).clip(min=0)
    return joints.clip(LOW[:5], HIGH[:5])


def _with_pitch(places: Array, pitch: Array) -> Array:
    shoulder, elbow, wrist, hand = (_in_plane(link) for link in LINKS[1:5])
    shoulder += 1j * _model().body("shoulder").pos[2]
    tool = _model().site("tool").pos
    tip = (hand + complex(tool[0], tool[2])) * np.exp(-1j * pitch)
    span = places[:, 0] + 1j * places[:, 2] - tip - shoulder
    a, b, c = abs(elbow), abs(wrist), np.abs(span)
    upper = np.angle(span) + np.arccos(((a**2 + c**2 - b**2) / (2 * a * c)).clip(-1, 1))
    lift = np.angle(elbow) - upper
    bend = np.angle(wrist) - np.angle(span - a * np.exp(1j * upper)) - lift
    return np.stack([-places[:, 1], lift, bend, pitch - lift - bend, 0 * lift], axis=1)


def _in_plane(link: str) -> complex:
    x, _, z = _model().body(link).pos
    return complex(x, z)

"""A legged twin in PyBullet: another physics engine than training's."""

import tempfile
import weakref
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.robots.quadrotor import GRAVITY
from realward_hardware.rotations import rotation_matrix
from realward_sim.engines.quiet import native_output_hidden
from realward_sim.interfaces import Component
from realward_sim.legged.mjcf import quaternion_of
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.skeleton import Shape
from realward_sim.legged.twin.base import LeggedTwin, LeggedTwinSettings

try:
    with native_output_hidden():
        import pybullet
except ImportError as error:
    raise missing_extra("twin=pybullet", "pybullet", error) from None


class PyBulletLeggedSettings(LeggedTwinSettings):
    """The settings of a legged twin in PyBullet, which cannot hang or set armature."""

    @override
    def build(self, robot: Component, seed: int) -> "PyBulletLeggedTwin":
        if self.hanging or self.joints.armature is not None:
            raise InputError(
                "The PyBullet twin cannot hang, and its joints have no armature. Use twin=mujoco, "
                "or set twin.hanging=false twin.joints.armature=null."
            )
        return PyBulletLeggedTwin(self, self.load_robot(robot), seed)


class PyBulletLeggedTwin(LeggedTwin):
    """A legged robot in PyBullet.

    PyBullet's quaternions are x, y, z, w, and it reports a base by its inertial frame.
    """

    def __init__(self, settings: LeggedTwinSettings, body: LeggedRobot, seed: int) -> None:
        super().__init__(settings, body, seed)
        client = pybullet.connect(pybullet.DIRECT)
        weakref.finalize(self, pybullet.disconnect, client)
        self._on = on = {"physicsClientId": client}
        pybullet.setGravity(0, 0, -GRAVITY, **on)
        pybullet.setTimeStep(settings.physics_seconds, **on)
        self._add_ground(
            pybullet.createCollisionShape(pybullet.GEOM_PLANE, **on), np.zeros(3), np.eye(3)
        )
        for box in self.course.as_boxes() if self.course else []:
            shape = pybullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=box.size, **on)
            self._add_ground(shape, box.position, box.rotation)

        principal = _principal_inertias(body)
        with tempfile.TemporaryDirectory(prefix="realward-urdf-") as folder:
            path = Path(folder, "robot.urdf")
            path.write_bytes(_urdf(body, [axes for _, axes in principal]))
            self._id = pybullet.loadURDF(str(path), [0, 0, body.height], **on)
        links = body.skeleton.links
        names = {pybullet.getJointInfo(self._id, i, **on)[1]: i for i in range(len(links) - 1)}
        self._motors = [names[f"joint{number}".encode()] for number in range(1, len(links))]
        for index, link, (moments, _) in zip([-1, *self._motors], links, principal, strict=True):
            surface = max(link.shapes, key=lambda shape: shape.is_foot, default=None)
            pybullet.changeDynamics(
                self._id,
                index,
                mass=link.mass + settings.payload * (index < 0),
                localInertiaDiagonal=moments,
                lateralFriction=surface.contact["friction"][0] if surface else 1.0,
                **on,
            )
        # In a call of its own: with these two, PyBullet applies the whole call to the base.
        pybullet.changeDynamics(self._id, -1, linearDamping=0, angularDamping=0, **on)
        for index, joint, angle in zip(self._motors, body.skeleton.joints, body.pose, strict=True):
            pybullet.resetJointState(self._id, index, angle, **on)
            # A velocity motor that holds still with little force is dry friction.
            friction = settings.joints.friction
            friction = joint.friction if friction is None else friction
            pybullet.setJointMotorControl2(
                self._id, index, pybullet.VELOCITY_CONTROL, force=friction, **on
            )
        self._inertial_axes = principal[0][1]
        self._spring, self._spring_rest = np.array(
            [(j.spring, j.spring_rest) for j in body.skeleton.joints]
        ).T

    def _add_ground(self, shape: int, position: Array, rotation: Array) -> None:
        turned = np.roll(quaternion_of(rotation), -1)
        ground = pybullet.createMultiBody(0, shape, -1, position, turned, **self._on)
        pybullet.changeDynamics(ground, -1, lateralFriction=1.0, **self._on)  # frictions multiply

    @override
    def joints(self) -> tuple[Array, Array]:
        states = pybullet.getJointStates(self._id, self._motors, **self._on)
        return np.array([state[0] for state in states]), np.array([state[1] for state in states])

    @override
    def base(self) -> tuple[Array, Array, Array, Array]:
        centre, turned = pybullet.getBasePositionAndOrientation(self._id, **self._on)
        velocity, spin = map(np.array, pybullet.getBaseVelocity(self._id, **self._on))
        rotation = rotation_matrix(np.roll(turned, 1)) @ self._inertial_axes.T
        offset = rotation @ self.body.skeleton.links[0].centre
        return centre - offset, quaternion_of(rotation), velocity - np.cross(spin, offset), spin

    @override
    def trunk_touches_ground(self) -> bool:
        points = pybullet.getContactPoints(bodyA=self._id, linkIndexA=-1, **self._on)
        return any(point[8] <= 0 for point in points)  # the distance

    @override
    def step_physics(self, torque: Array) -> None:
        if self._spring.any():
            torque = torque + self._spring * (self._spring_rest - self.joints()[0])
        pybullet.setJointMotorControlArray(
            self._id, self._motors, pybullet.TORQUE_CONTROL, forces=torque.tolist(), **self._on
        )
        pybullet.stepSimulation(**self._on)


def _principal_inertias(body: LeggedRobot) -> list[tuple[Array, Array]]:
    """Each link's moments and axes. PyBullet has no armature, so it is added about the joint."""
    found = []
    for number, link in enumerate(body.skeleton.links):
        inertia = link.inertia
        if link.joint:
            inertia = inertia + body.armature[number - 1] * np.outer(
                link.joint.axis, link.joint.axis
            )
        moments, axes = np.linalg.eigh(inertia)
        found.append((moments, axes * np.sign(np.linalg.det(axes))))
    return found


def _urdf(body: LeggedRobot, inertial_axes: list[Array]) -> bytes:
    """Write the robot as URDF with unit inertias; the loader refuses those with armature."""
    robot, links = ElementTree.Element("robot", name="robot"), body.skeleton.links
    for number, (link, axes) in enumerate(zip(links, inertial_axes, strict=True)):
        element = _add(robot, "link", name=f"link{number}")
        inertial = _add(element, "inertial")
        _add_origin(inertial, link.centre - link.origin, axes)
        _add(inertial, "mass", value=link.mass)
        _add(inertial, "inertia", ixx=1, iyy=1, izz=1, ixy=0, ixz=0, iyz=0)
        for shape in link.shapes:
            collision = _add(element, "collision")
            _add_origin(collision, shape.position - link.origin, shape.rotation)
            _add(_add(collision, "geometry"), shape.type, **_sizes(shape))
        if link.joint:
            joint = _add(robot, "joint", name=f"joint{number}", type="revolute")
            _add_origin(joint, link.origin - links[link.parent].origin, np.eye(3))
            _add(joint, "parent", link=f"link{link.parent}")
            _add(joint, "child", link=f"link{number}")
            _add(joint, "axis", xyz=link.joint.axis)
            low, high = body.limits[number - 1]
            _add(joint, "limit", lower=low, upper=high, effort=1e6, velocity=100)
    ElementTree.indent(robot)  # PyBullet breaks long lines as it reads them
    return bytes(ElementTree.tostring(robot))


def _sizes(shape: Shape) -> dict[str, object]:
    if shape.type == "box":
        return {"size": 2 * shape.size}
    if shape.type == "sphere":
        return {"radius": shape.size[0]}
    return {"radius": shape.size[0], "length": 2 * shape.size[1]}


def _add(parent: ElementTree.Element, tag: str, /, **values: object) -> ElementTree.Element:
    texts = {k: " ".join(map(str, np.ravel(np.asarray(v)).tolist())) for k, v in values.items()}
    return ElementTree.SubElement(parent, tag, texts)


def _add_origin(parent: ElementTree.Element, position: Array, rotation: Array) -> None:
    """Add an <origin>. PyBullet's own Euler angles snap near a pitch of 90 degrees."""
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = rotation_matrix(np.array([np.cos(yaw / 2), 0, 0, -np.sin(yaw / 2)])) @ rotation
    roll, pitch = np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0])
    _add(parent, "origin", xyz=position, rpy=[roll, pitch, yaw])

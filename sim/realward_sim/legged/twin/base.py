"""What the legged twins share: torque motors with a PD loop, delay, sensors and the course."""

import functools
import logging
from abc import ABC, abstractmethod
from collections import deque
from typing import Annotated, Literal

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat
from typing_extensions import override

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots.legged import SCAN_POINTS
from realward_hardware.rotations import rotation_matrix
from realward_sim.engines.joint_changes import JointChanges
from realward_sim.interfaces import Command, Component, IdleKeys, Scene, TwinSettings
from realward_sim.legged.account import account_of
from realward_sim.legged.robot import LeggedRobot, LeggedSettings
from realward_sim.legged.scene import course_scene
from realward_sim.legged.settings import SensorNoise
from realward_sim.legged.terrain import COURSES

HOIST = 0.3  # m by which a hanging robot is raised
_log = logging.getLogger(__name__)


class LeggedTwinSettings(TwinSettings):
    """The settings that the legged twins share: model, course, motors and sensors."""

    model: str | None
    course: Literal["flat", "steps", "slope"]
    physics_seconds: Annotated[float, Field(ge=0.0002, le=0.005)]
    delay: Annotated[float, Field(ge=0, le=1)]
    payload: Annotated[float, Field(ge=0, le=1000)]
    joint_damping: NonNegativeFloat
    noise: SensorNoise
    joints: JointChanges = JointChanges()
    hanging: bool = False

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if self.hanging:
            yield ["course"], "twin.hanging=true keeps the feet in the air"

    def load_robot(self, trained: Component) -> LeggedRobot:
        """Load the robot as trained, or under its name the model that `twin.model` gives."""
        if not isinstance(trained, LeggedSettings):
            raise InputError(f"This twin is a legged robot, but the policy's is a {trained.kind}.")
        if self.model is None:
            return trained.load()
        changes = {"model": self.model, "name": trained.robot_name}
        robot = LeggedSettings.model_validate(trained.model_dump() | changes).load()
        if account := account_of(robot):
            _log.warning("%s", account)
        return robot


class LeggedTwin(ABC):
    """A legged robot that starts at the origin, facing along x, in its default pose."""

    def __init__(self, settings: LeggedTwinSettings, body: LeggedRobot, seed: int) -> None:
        self.body, self.robot = body, body.describe()
        self.course = None if settings.course == "flat" else COURSES[settings.course]()
        self._scene = functools.cache(functools.partial(course_scene, body, self.course))
        self._settings, self._random = settings, np.random.default_rng(seed)
        holding = body.pose, body.stiffness, body.damping, np.zeros(len(body.pose))
        self.applied_stiffness, self.applied_torque = holding[1], holding[3]
        self._in_transit = deque([holding] * round(settings.delay / settings.physics_seconds))
        self._elapsed, self._steps = 0.0, 0

    @abstractmethod
    def joints(self) -> tuple[Array, Array]:
        """Return the joints' angles and speeds, in the skeleton's order."""

    @abstractmethod
    def base(self) -> tuple[Array, Array, Array, Array]:
        """Return the base's position, orientation, and linear and angular world velocity."""

    @abstractmethod
    def trunk_touches_ground(self) -> bool:
        """Return whether the trunk is in contact with the ground or an obstacle."""

    @abstractmethod
    def step_physics(self, torque: Array) -> None:
        """Take one physics step under these joint torques, in N m."""

    @property
    def time(self) -> float:
        """The simulated seconds since the start."""
        return self._steps * self._settings.physics_seconds

    def scene(self) -> Scene:
        """Return the robot on its course."""
        return self._scene()

    def height_at(self, points: Array) -> Array:
        """Return the ground's height under (..., 2 or 3) points."""
        return self.course.height_at(points[..., 0]) if self.course else np.zeros(points.shape[:-1])

    def advance(self, commands: Values, seconds: float) -> None:
        """Run the motors' PD loop on these targets and gains for `seconds`, after the delay."""
        settings, joints, limit = self._settings, self._settings.joints, self.body.torque_limit
        gains = commands["joint_stiffness"], commands["joint_damping"]
        sent = commands["joint_target"], *gains, commands.get("joint_torque", np.zeros(1))
        self._elapsed += seconds
        while self._steps < round(self._elapsed / settings.physics_seconds):
            self._in_transit.append(sent)
            target, stiffness, damping, feed_forward = self._in_transit.popleft()
            angles, speeds = self.joints()
            wanted = joints.stiffness_gain * stiffness * (target - angles) + feed_forward
            wanted -= joints.damping_gain * damping * speeds
            motor = np.minimum(np.maximum(wanted, -limit), limit)
            self.applied_stiffness, self.applied_torque = stiffness, motor
            self.step_physics(motor - settings.joint_damping * speeds)
            self._steps += 1

    def truth(self) -> dict[str, Array]:
        """Return the true motion of the base and the joints, and whether the trunk is down."""
        return self._motion() | {"trunk_on_ground": np.array(self.trunk_touches_ground())}

    def _motion(self) -> dict[str, Array]:
        position, orientation, velocity, spin = self.base()
        to_body, (angles, speeds) = rotation_matrix(orientation).T, self.joints()
        return {
            "base_position": position,
            "base_velocity": to_body @ velocity,
            "orientation": orientation,
            "angular_velocity": to_body @ spin,
            "joint_position": angles.copy(),
            "joint_velocity": speeds.copy(),
        }

    def sense(self, scan: bool = True) -> dict[str, Array]:
        """Return the noisy sensor readings, with the height scan unless `scan` is false."""
        real = self._motion()
        if scan:
            ahead = rotation_matrix(real["orientation"])[:2, 0]
            cos, sin = ahead / max(float(np.linalg.norm(ahead)), 1e-9)
            points = real["base_position"][:2] + SCAN_POINTS @ np.array([[cos, sin], [-sin, cos]])
            real["height_scan"] = real["base_position"][2] - self.height_at(points)
        seen = {}
        for name, size in self._settings.noise:
            if name == "orientation":
                seen[name] = real[name].copy()
                mujoco.mju_quatIntegrate(seen[name], self._random.uniform(-size, size, 3), 1)
            elif name in real:
                seen[name] = real[name] + self._random.uniform(-size, size, real[name].shape)
        return seen

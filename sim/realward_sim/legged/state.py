"""A legged robot's state as terms see it."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.terms.state import State, rotation_matrices

if TYPE_CHECKING:
    from realward_sim.engines.mujoco_engine import Engine
    from realward_sim.legged.gait import Gait
    from realward_sim.legged.ground import Ground
    from realward_sim.legged.robot import LeggedRobot

TOUCH_SHARE = 0.02  # of the robot's weight: more force on a foot counts as contact
LEG_PHASES = {2: (0.0, 0.5), 4: (0.0, 0.5, 0.5, 0.0)}  # a walk, and a trot
_PARTS = {  # where each lies in MuJoCo's tensors
    "position": ("qpos", slice(0, 3)),
    "orientation": ("qpos", slice(3, 7)),
    "joint_position": ("qpos", slice(7, None)),
    "velocity": ("qvel", slice(0, 3)),
    "angular_velocity": ("qvel", slice(3, 6)),
    "joint_velocity": ("qvel", slice(6, None)),
}


class LeggedState(State):
    """The true state of each legged robot. Joints are in the order of its `joint_target`.

    Legs go left before right, and front before rear. Quantities of feet, knees and torques are
    those of the last physics step, and are zero until an episode has taken one.
    """

    writable = ("qpos", "qvel")
    writable_parts = tuple(_PARTS)
    adjustable = ("level",)

    def __init__(
        self,
        robot: "LeggedRobot",
        gait: "Gait",
        engine: "Engine",
        ground: "Ground",
        rate_hz: float,
        seed: int,
    ) -> None:
        super().__init__(len(engine.qpos), rate_hz, seed, ground.starts.device)
        self.robot, self.gait, self.ground, self._engine = robot, gait, ground, engine
        # MuJoCo's own tensors: the base's 7 and 6 values, then the joints'.
        self.qpos, self.qvel = engine.qpos, engine.qvel
        self.legs, joints = len(robot.skeleton.legs), len(robot.pose)
        self.standing_pose = self.constant(*robot.pose)  # (joints,) rad, with no axis of worlds
        self.joint_limits = self.constant(*robot.limits[:, 0]), self.constant(*robot.limits[:, 1])
        self.standing_foot_y = self.constant(*robot.skeleton.feet(robot.pose)[:, 1])  # (legs,) m
        self._foot_radius = robot.skeleton.sole(robot.skeleton.legs[0])[1]
        self._phases = self.constant(*LEG_PHASES[self.legs])
        self._no_command = self.zeros(3)
        self.joint_target = self.zeros(joints)  # rad: this step's command, within the limits
        self.target_change = self.zeros(joints)  # rad since the step before
        self.start = self.zeros(2)  # m: x and y where the episode began
        self.level = self.zeros()  # of the terrain, from 0; the next episode begins on it
        self.moving = self.zeros(1)  # the gait's level, as the policy's own clock has it
        self.error_sum = self.zeros()  # of velocity_error, over the episode's steps
        self.furthest = self.zeros()  # m: the most that `travelled` has been

    @override
    def shift(self, name: str, change: Tensor) -> None:
        if name == "velocity":  # MuJoCo has it in the world frame
            change = (self.rotation * change[:, None]).sum(dim=2)
        tensor, columns = _PARTS[name]
        getattr(self, tensor)[:, columns] += change

    @property
    def command(self) -> Tensor:
        """The velocity command, (worlds, 3): forward and leftward in m/s, and yaw in rad/s."""
        return self.commands.get("velocity_command", self._no_command)

    @property
    def position(self) -> Tensor:
        """The base's position in the world, (worlds, 3), in metres."""
        return self._positions[:, :3]

    @property
    def orientation(self) -> Tensor:
        """The base's quaternion w, x, y, z from body to world, (worlds, 4)."""
        return self._positions[:, 3:7]

    @cached_property
    def rotation(self) -> Tensor:
        """The base's rotation matrix from body to world, (worlds, 3, 3)."""
        return rotation_matrices(self.orientation)

    @property
    def up(self) -> Tensor:
        """The world's z axis in the body frame, (worlds, 3)."""
        return self.rotation[:, 2]

    @cached_property
    def velocity(self) -> Tensor:
        """The base's velocity in the body frame, (worlds, 3), in m/s."""
        return (self._velocities[:, :3, None] * self.rotation).sum(dim=1)

    @property
    def angular_velocity(self) -> Tensor:
        """The base's angular velocity in the body frame, (worlds, 3), in rad/s."""
        return self._velocities[:, 3:6]

    @cached_property
    def height(self) -> Tensor:
        """The base's height over the mean of the ground below it and below its feet, in metres."""
        below_feet = self.ground.below(self.foot_position).mean(dim=1)
        return self.position[:, 2] - (self.ground.below(self.position) + below_feet) / 2

    @cached_property
    def travelled(self) -> Tensor:
        """The distance from the episode's start along x or y, whichever is more, in metres."""
        return (self.position[:, :2] - self.start).abs().amax(dim=1)

    @cached_property
    def velocity_error(self) -> Tensor:
        """The size of the horizontal velocity's difference from the command, in m/s."""
        return torch.linalg.vector_norm(self.velocity[:, :2] - self.command[:, :2], dim=1)

    @cached_property
    def yaw_rate_error(self) -> Tensor:
        """The size of the yaw rate's difference from the command, in rad/s."""
        return (self.angular_velocity[:, 2] - self.command[:, 2]).abs()

    @property
    def joint_position(self) -> Tensor:
        """The joint angles, (worlds, joints), in radians."""
        return self._positions[:, 7:]

    @property
    def joint_velocity(self) -> Tensor:
        """The joint speeds, (worlds, joints), in rad/s."""
        return self._velocities[:, 6:]

    @property
    def joint_torque(self) -> Tensor:
        """The motors' torques, (worlds, joints), in N m."""
        return self._sensed[:, 10 * self.legs :]

    @property
    def foot_position(self) -> Tensor:
        """The centre of each foot in the world, (worlds, legs, 3), in metres."""
        return self._points[0]

    @cached_property
    def foot_speed(self) -> Tensor:
        """The horizontal speed of each foot, (worlds, legs), in m/s."""
        return torch.linalg.vector_norm(self._points[1][..., :2], dim=2)

    @property
    def foot_force(self) -> Tensor:
        """The contact force on each foot, (worlds, legs), in newtons."""
        return self._sensed[:, 9 * self.legs : 10 * self.legs]

    @cached_property
    def touching(self) -> Tensor:
        """Whether each foot is on the ground, (worlds, legs), as 1 or 0."""
        return (self.foot_force > TOUCH_SHARE * self.robot.weight).float()

    @cached_property
    def foot_clearance(self) -> Tensor:
        """The height of each sole over the highest ground near it, (worlds, legs), in metres."""
        foot = self.foot_position
        return foot[..., 2] - self._foot_radius - self.ground.near(foot)

    @cached_property
    def knee_height(self) -> Tensor:
        """The height of each knee over the ground, (worlds, legs), in metres."""
        return self._points[2][..., 2] - self.ground.below(self._points[2])

    @cached_property
    def swing(self) -> Tensor:
        """The height that the gait asks of each foot, (worlds, legs), from 0 in stance to 1."""
        gait, phases = self.gait, self._phases
        phase = (self.steps[:, None] * (gait.frequency / self.rate_hz) + phases) % 1
        lift = torch.where(phase < gait.swing_share, (math.pi / gait.swing_share * phase).sin(), 0)
        return lift * self.moving.clip(0, 1)

    @cached_property
    def swing_clearance(self) -> Tensor:
        """The same as `foot_clearance`, but as a share of the gait's swing height."""
        return self.foot_clearance / (self.gait.swing_height * self.robot.height)

    # Copies, so that a reset changes nothing that was derived from them.
    @cached_property
    def _positions(self) -> Tensor:
        return self._engine.qpos.to(torch.float32, copy=True)

    @cached_property
    def _velocities(self) -> Tensor:
        return self._engine.qvel.to(torch.float32, copy=True)

    @cached_property
    def _sensed(self) -> Tensor:
        return self._engine.sensordata.float()

    @cached_property
    def _points(self) -> tuple[Tensor, ...]:
        """The feet's positions, their velocities, and the knees' positions."""
        return self._sensed[:, : 9 * self.legs].reshape(-1, 3, self.legs, 3).unbind(1)

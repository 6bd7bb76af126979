"""A legged twin in MuJoCo: torque motors, dry friction, fine steps, and every shape colliding."""

import mujoco
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Component
from realward_sim.legged.mjcf import twin_model
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.twin.base import HOIST, LeggedTwin, LeggedTwinSettings

# Along the three axes in N/m and N s/m, and about them in N m/rad and N m s/rad.
HARNESS_STIFFNESS, HARNESS_DAMPING = 2000.0, (200.0,) * 3 + (30.0,) * 3


class MujocoLeggedSettings(LeggedTwinSettings):
    """The settings of a legged twin in MuJoCo."""

    @override
    def build(self, robot: Component, seed: int) -> "MujocoLeggedTwin":
        return MujocoLeggedTwin(self, self.load_robot(robot), seed)


class MujocoLeggedTwin(LeggedTwin):
    """A legged robot in MuJoCo, on its course or hanging in a harness."""

    def __init__(self, settings: LeggedTwinSettings, body: LeggedRobot, seed: int) -> None:
        super().__init__(settings, body, seed)
        obstacles = self.course.as_boxes() if self.course else []
        self.model = twin_model(body, obstacles, settings.physics_seconds)
        self.model.body_mass[1] += settings.payload
        if settings.joints.friction is not None:
            self.model.dof_frictionloss[6:] = settings.joints.friction
        if settings.joints.armature is not None:
            self.model.dof_armature[6:] = settings.joints.armature
        if settings.hanging:
            self.model.qpos0[2] += HOIST
            self.model.qpos_spring[2] += HOIST + body.weight / HARNESS_STIFFNESS
            self.model.jnt_stiffness[0] = HARNESS_STIFFNESS
            self.model.dof_damping[:6] = HARNESS_DAMPING
        self.data = mujoco.MjData(self.model)
        mujoco.mj_setConst(self.model, self.data)
        self.data.qpos[7:] = body.pose
        mujoco.mj_forward(self.model, self.data)
        self._joints = self.data.qpos[7:], self.data.qvel[6:]
        self._torque = self.data.qfrc_applied[6:]

    @override
    def joints(self) -> tuple[Array, Array]:
        return self._joints

    @override
    def base(self) -> tuple[Array, Array, Array, Array]:
        qpos, qvel = self.data.qpos.copy(), self.data.qvel.copy()
        return qpos[:3], qpos[3:7], qvel[:3], rotation_matrix(qpos[3:7]) @ qvel[3:6]

    @override
    def trunk_touches_ground(self) -> bool:
        # Body 0 is the world and body 1 the trunk, so only that pair adds up to 1.
        return bool((self.model.geom_bodyid[self.data.contact.geom].sum(axis=1) == 1).any())

    @override
    def step_physics(self, torque: Array) -> None:
        self._torque[:] = torque
        mujoco.mj_step(self.model, self.data)

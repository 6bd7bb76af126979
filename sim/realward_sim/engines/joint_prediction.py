"""Predicts the joint angles of a fixed-base robot under logged targets, for identification."""

import copy
from collections.abc import Mapping

import mujoco
import numpy as np
import torch

from realward_hardware.channels import Array
from realward_hardware.robots.arm import RATED_VOLTAGE
from realward_sim.arm.model import SHAPES, scene_spec
from realward_sim.engines.mujoco_engine import make_engine
from realward_sim.legged.mjcf import held_model
from realward_sim.legged.robot import LeggedRobot

STEP = 0.002  # s; training's own step is too coarse to tell armature from damping


class HeldJoints:
    """A robot with a fixed base and no contacts; candidates scale its nominal joint gains."""

    def __init__(self, model: mujoco.MjModel, stiffness: Array, damping: Array) -> None:
        self.model, self.stiffness, self.damping = model, stiffness, damping
        self.names = tuple(model.joint(index).name for index in range(model.njnt))
        model.opt.timestep, model.opt.integrator = STEP, mujoco.mjtIntegrator.mjINT_EULER
        off = mujoco.mjtDisableBit
        model.opt.disableflags |= int(off.mjDSBL_CONTACT) | int(off.mjDSBL_ISLAND)
        model.opt.iterations, model.opt.tolerance = 20, 1e-8

    @classmethod
    def of_legged(cls, robot: LeggedRobot, stiffness: Array, damping: Array) -> "HeldJoints":
        """Return a legged robot's joints, with the gains that the log was recorded under."""
        return cls(held_model(robot), stiffness, damping)

    @classmethod
    def of_arm(cls, volts: float) -> "HeldJoints":
        """Return the SO-101's joints, with stiffness and torque scaled to the supply's `volts`."""
        spec = scene_spec({})
        for name in SHAPES:
            spec.delete(spec.body(name))
        model = spec.compile()
        model.actuator_forcerange *= volts / RATED_VOLTAGE
        stiffness = model.actuator_gainprm[:, 0] * volts / RATED_VOLTAGE
        return cls(model, stiffness, model.dof_damping.copy())

    def follow(
        self,
        candidates: Mapping[str, Array],
        targets: Array,
        start: Array,
        gravity: Array,
        strength: Array,
    ) -> Array:
        """Return each candidate's joint angles, (candidates, windows, steps + 1, joints).

        `start` is each window's angles and speeds, and `gravity` is in the base's frame. `strength`
        (windows, steps, 1) is the share of their stiffness that the motors have.
        """
        count, windows, steps, joints = targets.shape
        model = copy.copy(self.model)
        model.opt.gravity = gravity
        engine = make_engine("mujoco", model, count * windows, torch.device("cpu"))
        each = {name: np.repeat(values, windows)[:, None] for name, values in candidates.items()}
        gain, bias = np.zeros((2, count * windows, *model.actuator_gainprm.shape))
        gain[..., 0] = each["stiffness_gain"] * self.stiffness
        # Euler takes an actuator's damping explicitly and a joint's implicitly. With half in each,
        # their errors cancel.
        half = each["damping_gain"] * self.damping / 2
        bias[..., 1], bias[..., 2] = -gain[..., 0], -half
        engine.set_model_fields(
            {
                "actuator_gainprm": gain,
                "actuator_biasprm": bias,
                "dof_damping": half,
                "dof_frictionloss": each["friction"].repeat(joints, 1),
                "dof_armature": each["armature"].repeat(joints, 1),
            }
        )
        qpos, qvel, ctrl = (view.numpy() for view in (engine.qpos, engine.qvel, engine.ctrl))
        qpos[:], qvel[:] = np.tile(start, (1, count, 1))
        angles = np.empty((count * windows, steps + 1, joints))
        angles[:, 0], flat = qpos, targets.reshape(-1, steps, joints)
        strength = np.tile(strength, (count, 1, 1))
        for step in range(steps):
            ctrl[:] = qpos + strength[:, step] * (flat[:, step] - qpos)
            engine.step()
            angles[:, step + 1] = qpos
        return angles.reshape(count, windows, steps + 1, joints)

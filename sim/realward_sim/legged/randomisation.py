"""Gives each world its own robot. The draws last for the run, since remaking a model is slow."""

import math

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.settings import Randomisation, Walking

# MuJoCo's solimp (impedance at touch, at depth, and that depth), for hard and for rubber feet.
HARD_FOOT, SOFT_FOOT = np.array([0.9, 0.95, 0.001]), np.array([0.015, 0.99, 0.022])
SUMMARY = (
    "friction",
    "foot_softness",
    "added_mass",
    "stiffness",
    "damping",
    "joint_damping",
    "delay",
)
OPTIONAL = {"joint_friction": "dof_frictionloss", "armature": "dof_armature"}


def draw(ranges: Randomisation, links: int, worlds: int, seed: int) -> dict[str, Array]:
    """Draw each world's parameters, by the names of their ranges."""
    random = np.random.default_rng(seed)
    bounds: dict[str, tuple[float, float]] = ranges.model_dump()
    draws = {name: random.uniform(*bounds[name], worlds) for name in SUMMARY}
    draws["link_mass"] = random.uniform(*ranges.link_mass, (worlds, links))
    draws["centre_of_mass"] = ranges.centre_of_mass * random.uniform(-1, 1, (worlds, 3))
    return draws | {k: random.uniform(*bounds[k], worlds) for k in OPTIONAL if bounds[k]}


def summary(draws: dict[str, Array]) -> Array:
    """Return what a critic is told of each world's robot, ending with the centre of mass."""
    return np.column_stack([*(draws[name] for name in SUMMARY), draws["centre_of_mass"]])


def model_fields(
    model: mujoco.MjModel, robot: LeggedRobot, draws: dict[str, Array]
) -> dict[str, Array]:
    """Return each world's values of the MuJoCo model fields that the draws change."""
    names = "body_mass body_inertia body_ipos geom_friction geom_solimp dof_damping"
    names += " actuator_gainprm actuator_biasprm"
    worlds = len(draws["friction"])
    fields = {name: np.repeat(getattr(model, name)[None], worlds, axis=0) for name in names.split()}
    column = {name: draws[name][:, None] for name in SUMMARY}

    growth = draws["link_mass"].copy()  # body 0 is the world, and body 1 the base
    growth[:, 0] += draws["added_mass"] * robot.skeleton.mass / model.body_mass[1]
    growth = growth.clip(min=0.1)
    fields["body_mass"][:, 1:] *= growth
    fields["body_inertia"][:, 1:] *= growth[..., None]
    fields["body_ipos"][:, 1] += draws["centre_of_mass"] * robot.height
    fields["geom_friction"][:, 1:, 0] = column["friction"]  # geom 0 is the ground
    fields["geom_solimp"][:, 1:, :3] = (
        HARD_FOOT + column["foot_softness"] * (SOFT_FOOT - HARD_FOOT)
    )[:, None]
    fields["dof_damping"][:, 6:] = column["joint_damping"] * robot.damping
    fields["actuator_gainprm"][:, :, 0] *= column["stiffness"]
    fields["actuator_biasprm"][:, :, 1] *= column["stiffness"]
    fields["actuator_biasprm"][:, :, 2] *= column["damping"]
    for name in OPTIONAL.keys() & draws.keys():
        field = np.repeat(getattr(model, OPTIONAL[name])[None], worlds, axis=0)
        field[:, 6:] = draws[name][:, None]
        fields[OPTIONAL[name]] = field
    return fields


def delay_weights(delay: Array, task: Walking) -> Array:
    """Return each past command's share of each physics step: (substeps, worlds, newest first).

    A command that arrives partway through a physics step is blended with the one before it.
    """
    ages = np.arange(math.ceil(task.randomisation.delay[1] * task.rate_hz - 1e-9) + 1)
    arrives = (delay[:, None] - ages / task.rate_hz) / task.physics_seconds
    ends = np.arange(1, task.substeps + 1)[:, None, None]
    arrived = (ends - arrives).clip(0, 1)
    return np.diff(arrived, axis=2, prepend=0)

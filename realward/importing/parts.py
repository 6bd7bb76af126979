"""Builds the parts of a `Description`, which the readers of all config formats share."""

from collections.abc import Mapping, Sequence
from typing import Any

from realward.importing.config_file import Item, checked, parsed
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Description,
    Joint,
    Observation,
    Quantity,
    Reading,
)

MORE_JOINTS = (
    "The built-in robots have only their legs. For a waist or arms, add robot.model=FILE, with a "
    "URDF or MJCF that has those joints. For the G1, that is robot=g1 robot.model=g1_29dof.urdf "
    "(or g1_23dof.urdf), from robots/g1_description in Unitree's unitree_ros."
)
UNMEASURED = {
    "base_lin_vel": "the base's linear velocity",
    "root_lin_vel_w": "the base's linear velocity",
    "base_pos_z": "the base's height",
    "root_pos_w": "the base's position",
    "body_pose_w": "the poses of bodies in the world",
    "body_incoming_wrench": "the forces between bodies",
}
"""By Isaac Lab's name for a term, what it reads that a real robot cannot."""


def per_joint(values: tuple[Item, ...], names: Sequence[str], key: str) -> dict[str, Item]:
    """Maps joint names to the values of `key`, which has one for each or one for all."""
    if len(values) not in (1, len(names)):
        raise InputError(f"{key} has {len(values)} values, for {len(names)} joints.")
    return dict(zip(names, values * (len(names) // len(values)), strict=True))


def picked(names: tuple[str, ...], numbers: tuple[int, ...], key: str) -> tuple[str, ...]:
    """Returns the joint names at the indices that `key` lists, each of which may occur once."""
    for number in numbers:
        if not 0 <= number < len(names):
            raise InputError(f"{key} has the number {number}, but there are {len(names)} joints.")
        if numbers.count(number) > 1:
            raise InputError(f"{key} has the number {number} twice.")
    return tuple(names[number] for number in numbers)


def within(limit: float | None) -> tuple[float, float]:
    """Returns the range from -limit to limit, or an unbounded one if there is no limit."""
    return (-limit, limit) if limit else UNBOUNDED


def joints(names: Sequence[str], **columns: Any) -> list[Joint]:
    """Builds the named joints. Each column is a field of `Joint`: by name, or one value for all."""

    def fields(name: str) -> dict[str, Any]:
        return {key: c[name] if isinstance(c, Mapping) else c for key, c in columns.items()}

    return [parsed(Joint, {"name": name, **fields(name)}, name) for name in names]


def require_measured(term: str, function: str) -> None:
    """Refuses an observation term that does what one of the functions in `UNMEASURED` does."""
    if function in UNMEASURED:
        raise InputError(
            f"The term {term} needs {UNMEASURED[function]}, which the robot cannot measure. Train "
            "again without it, or give it to the critic only."
        )


def look_up(term: str, function: str, known: Mapping[str, Item]) -> Item:
    """Returns a format's entry for the function of an observation term, or refuses the term."""
    title = term if term == function else f"{term} ({function})"
    require_measured(title, function)
    if function not in known:
        raise InputError(f"The term {title} is unknown. These can be imported: {', '.join(known)}.")
    return known[function]


def legged_gym_reading(
    name: str, quantity: Quantity, driven: Sequence[Joint], limit: float | None, **options: Any
) -> Reading:
    """Builds a term as legged_gym does: over all joints, from the pose, and clipped last."""
    if quantity in ("joint_position", "joint_velocity", "last_action"):
        options["joints"] = tuple(joint.name for joint in driven)
    if quantity == "joint_position":
        options["offset"] = tuple(joint.pose for joint in driven)
    with checked(name):
        return Reading(
            name=name, quantity=quantity, clip=within(limit), scale_first=True, **options
        )


def observation(readings: Sequence[Reading], **history: str) -> Observation:
    """Joins the terms into the network's input, with any `history_order` or `history_start`."""
    return parsed(Observation, {"readings": readings, **history})


def description(
    observed: Observation, driven: Sequence[Joint], step_seconds: float, **options: Any
) -> Description:
    """Builds the description of a policy that acts every `step_seconds`."""
    rate_hz = round(1 / step_seconds, 6)
    return parsed(
        Description, {"observation": observed, "joints": driven, "rate_hz": rate_hz, **options}
    )

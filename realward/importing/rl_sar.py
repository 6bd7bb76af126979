"""Translates rl_sar's `config.yaml`, whose keys override those of its robot's `base.yaml`."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from realward.importing import parts
from realward.importing.config_file import Foreign, OneOrMore, parsed
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Age,
    Description,
    HistoryOrder,
    Joint,
    Quantity,
    Reading,
)

# term: (quantity, the key of its scale)
TERMS: dict[str, tuple[Quantity, str | None]] = {
    "ang_vel": ("angular_velocity", "ang_vel_scale"),
    "gravity_vec": ("gravity", None),
    "commands": ("velocity_command", "commands_scale"),
    "dof_pos": ("joint_position", "dof_pos_scale"),
    "dof_vel": ("joint_velocity", "dof_vel_scale"),
    "actions": ("last_action", None),
}


class _Config(Foreign):
    """Lists are in the policy's order, but for `joint_names`, which is in the motors'."""

    dt: PositiveFloat
    decimation: PositiveInt
    joint_names: tuple[str, ...]
    joint_mapping: tuple[int, ...]  # each of the policy's joints' motor
    wheel_indices: tuple[int, ...] = ()
    observations: tuple[str, ...]
    num_observations: int | None = None  # of one step
    observations_history: tuple[Age, ...] = ()
    observations_history_priority: HistoryOrder | None = None
    clip_obs: PositiveFloat
    ang_vel_scale: OneOrMore[float] | None = None
    commands_scale: OneOrMore[float] | None = None
    dof_pos_scale: OneOrMore[float] | None = None
    dof_vel_scale: OneOrMore[float] | None = None
    clip_actions_lower: OneOrMore[float] = ()
    clip_actions_upper: OneOrMore[float] = ()
    action_scale: OneOrMore[float]
    default_dof_pos: tuple[float, ...]
    rl_kp: OneOrMore[float]
    rl_kd: OneOrMore[float]


def merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a policy's `own` config, completed from its robot's `base` config."""
    for key in ("joint_mapping", "default_dof_pos"):
        if key not in own:
            raise InputError(
                f"{key} is missing. The one in base.yaml is for standing up, and need not be the "
                "policy's: if it is, copy it."
            )
    return {**base, **own}


def describe(config: Mapping[str, Any]) -> Description:
    """Translates a policy's config, once it is `merged` with its robot's."""
    file = parsed(_Config, config)
    names = parts.picked(file.joint_names, file.joint_mapping, "joint_mapping")
    if file.wheel_indices:
        raise InputError("wheel_indices is not empty, but a bundle commands angles, not wheels.")
    if file.observations_history and not file.observations_history_priority:
        raise InputError(
            "observations_history_priority is missing, so the order of the history is not known. "
            "Set it to time or term, and list observations_history in the order of the network's "
            "input, with 0 for the newest step."
        )
    joints = _joints(file, names)
    readings = [_reading(name, file, joints) for name in file.observations]
    order, hint = file.observations_history_priority or "time", ""
    if file.num_observations not in (None, step := sum(reading.size for reading in readings)):
        hint = f"num_observations is {file.num_observations}, and one step's terms make {step}."
    observation = parts.observation(readings, history_order=order, history_start="zeros")
    return parts.description(observation, joints, file.dt * file.decimation, gap_hint=hint)


def _joints(file: _Config, names: tuple[str, ...]) -> list[Joint]:
    def column(key: str) -> dict[str, float]:
        return parts.per_joint(getattr(file, key), names, key)

    clips = dict.fromkeys(names, UNBOUNDED)
    if file.clip_actions_lower or file.clip_actions_upper:
        lower, upper = column("clip_actions_lower"), column("clip_actions_upper")
        clips = {name: (lower[name], upper[name]) for name in names}
    return parts.joints(
        names,
        pose=column("default_dof_pos"),
        stiffness=column("rl_kp"),
        damping=column("rl_kd"),
        offset=column("default_dof_pos"),
        scale=column("action_scale"),
        action_clip=clips,
    )


def _reading(name: str, file: _Config, joints: list[Joint]) -> Reading:
    if name == "lin_vel":
        parts.require_measured(name, "base_lin_vel")
    quantity, scale_key = parts.look_up(name, name, TERMS)
    if not (scale := getattr(file, scale_key) if scale_key else (1.0,)):
        raise InputError(f"{scale_key} is missing, and the term {name} needs it.")
    ages = file.observations_history or (0,)
    return parts.legged_gym_reading(name, quantity, joints, file.clip_obs, scale=scale, ages=ages)

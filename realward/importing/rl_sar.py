"""Translates rl_sar's `config.yaml`, whose keys override those of its robot's `base.yaml`."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from realward.importing import isaac_terms
from realward.importing.config_file import Foreign, OneOrMore, checked, each, parsed, picked
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Age,
    Description,
    HistoryOrder,
    Joint,
    Observation,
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
    for key in ("joint_mapping", "default_dof_pos"):
        if key not in own:
            raise InputError(
                f"{key} is missing. The one in base.yaml is for standing up, and need not be the "
                "policy's: if it is, copy it."
            )
    return {**base, **own}


def describe(config: Mapping[str, Any]) -> Description:
    file = parsed(_Config, config)
    names = picked(file.joint_names, file.joint_mapping, "joint_mapping")
    if file.wheel_indices:
        raise InputError("wheel_indices is not empty, but a bundle commands angles, not wheels.")
    if file.observations_history and not file.observations_history_priority:
        raise InputError(
            "observations_history_priority is missing, so the order of the history is not known. "
            "Set it to time or term, and list observations_history in the order of the network's "
            "input, with 0 for the newest step."
        )
    joints = _joints(file, names)
    with checked(""):
        observation = Observation(
            readings=tuple(_reading(name, file, joints) for name in file.observations),
            history_order=file.observations_history_priority or "time",
            history_start="zeros",
        )
        step = sum(reading.size for reading in observation.readings)
        hint = f"num_observations is {file.num_observations}, and one step's terms make {step}."
        return Description(
            observation=observation,
            joints=joints,
            rate_hz=round(1 / (file.dt * file.decimation), 6),
            gap_hint=hint * (file.num_observations not in (None, step)),
        )


def _joints(file: _Config, names: tuple[str, ...]) -> tuple[Joint, ...]:
    def column(key: str) -> tuple[float, ...]:
        return each(getattr(file, key), len(names), key)

    keys = ("default_dof_pos", "rl_kp", "rl_kd", "action_scale")
    pose, stiffness, damping, scale = map(column, keys)
    clips = [UNBOUNDED] * len(names)
    if file.clip_actions_lower or file.clip_actions_upper:
        clips = list(zip(column("clip_actions_lower"), column("clip_actions_upper"), strict=True))
    joints = []
    for number, name in enumerate(names):
        with checked(name):
            joint = Joint(
                name=name,
                pose=pose[number],
                stiffness=stiffness[number],
                damping=damping[number],
                offset=pose[number],
                scale=scale[number],
                action_clip=clips[number],
            )
        joints.append(joint)
    return tuple(joints)


def _reading(name: str, file: _Config, joints: tuple[Joint, ...]) -> Reading:
    if name == "lin_vel":
        raise isaac_terms.unmeasured(name, isaac_terms.UNMEASURED["base_lin_vel"])
    if name not in TERMS:
        raise isaac_terms.unknown(name, TERMS)
    quantity, scale_key = TERMS[name]
    if scale_key and not getattr(file, scale_key):
        raise InputError(f"{scale_key} is missing, and the term {name} needs it.")
    per_joint = name in ("dof_pos", "dof_vel", "actions")
    with checked(name):
        return Reading(
            name=name,
            quantity=quantity,
            joints=tuple(joint.name for joint in joints) if per_joint else (),
            offset=tuple(joint.pose for joint in joints) if name == "dof_pos" else (0.0,),
            scale=getattr(file, scale_key) if scale_key else (1.0,),
            clip=(-file.clip_obs, file.clip_obs),
            scale_first=True,
            ages=file.observations_history or (0,),
        )

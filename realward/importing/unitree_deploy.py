"""Translates the `deploy.yaml` of unitree_rl_lab or unitree_rl_mjlab, as their runtime reads it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, PositiveFloat

from realward.importing import isaac_terms
from realward.importing.config_file import (
    MORE_JOINTS,
    Foreign,
    OneOrMore,
    checked,
    each,
    parsed,
    picked,
)
from realward.importing.isaac_joints import numbered
from realward.importing.isaac_terms import Processing, VelocityCommand
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Description,
    Joint,
    Observation,
    Quantity,
    Reading,
)

# The file has no functions: its runtime goes by these names.
QUANTITIES: dict[str, Quantity] = {
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "gravity",
    "velocity_commands": "velocity_command",
    "keyboard_velocity_commands": "velocity_command",
    "joint_pos": "joint_position",
    "joint_pos_rel": "joint_position",
    "joint_vel_rel": "joint_velocity",
    "last_action": "last_action",
    "gait_phase": "gait_phase",
}

_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
_WRIST = ("wrist_roll", "wrist_pitch", "wrist_yaw")
G1_MOTORS = (
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in _LEG),
    *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
    *(f"{side}_{part}_joint" for side in ("left", "right") for part in (*_ARM, *_WRIST)),
)
"""As Unitree's SDK numbers them, and its models name them. A G1 with fewer leaves gaps."""


class _Entity(Foreign):
    joint_ids: Any = None


class _Params(Foreign):
    asset_cfg: _Entity = _Entity()
    period: float | None = None


class _Term(Processing):
    params: _Params | None = None


class _Switches(Foreign):
    use_gym_history: bool = False  # time order
    scale_first: bool = False  # for the terms that follow it


class _Action(_Entity):
    scale: OneOrMore[float] | None
    offset: OneOrMore[float] | None
    clip: tuple[tuple[float, float], ...] | None = None


class _Deploy(Foreign):
    joint_ids_map: tuple[int, ...]  # each of the policy's joints' motor
    step_dt: PositiveFloat
    stiffness: tuple[float, ...]  # in motor order, as is damping
    damping: tuple[float, ...]
    default_joint_pos: tuple[float, ...]  # in the policy's order
    commands: dict[str, Any] = Field(default_factory=dict)
    actions: dict[str, Any]
    observations: dict[str, Any]


def describe(config: Mapping[str, Any], motors: Sequence[str], spare: bool = False) -> Description:
    """`motors` names the robot's joints in the order of its maker's SDK. With `spare`, the policy
    may leave some of them out."""
    file = parsed(_Deploy, config)
    if len(file.joint_ids_map) != len(motors) and not spare:
        raise InputError(
            f"joint_ids_map has {len(file.joint_ids_map)} joints, but the robot has {len(motors)}. "
            + (MORE_JOINTS if len(file.joint_ids_map) > len(motors) else "")
        )
    names = picked(tuple(motors), file.joint_ids_map, "joint_ids_map")
    pose = dict(
        zip(names, each(file.default_joint_pos, len(names), "default_joint_pos"), strict=True)
    )
    if len(file.stiffness) == len(names):  # gains of only the motors that it has
        motors = [name for name in motors if name in names]
    joints, terms = _joints(file, motors, pose), file.observations
    if len(terms) == 1 and isinstance(terms.get("obs"), Mapping):  # a group, named after the input
        terms = terms["obs"]
    switches, readings, scale_first = parsed(_Switches, terms, "observations"), [], False
    for name, term in terms.items():
        if name == "scale_first":
            scale_first = switches.scale_first
        elif name != "use_gym_history":
            readings.append(_reading(name, term, pose, joints, scale_first))
    command = file.commands.get("base_velocity")
    ranges = (
        parsed(VelocityCommand, command, "commands.base_velocity").widest() if command else None
    )
    with checked(""):
        return Description(
            observation=Observation(
                readings=tuple(readings),
                history_order="time" if switches.use_gym_history else "term",
            ),
            joints=joints,
            rate_hz=round(1 / file.step_dt, 6),
            commands=ranges,
        )


def _joints(file: _Deploy, motors: Sequence[str], pose: dict[str, float]) -> tuple[Joint, ...]:
    for name in file.actions:
        isaac_terms.require_position_action(name, name)
    where = "actions.JointPositionAction"
    action = parsed(_Action, file.actions.get("JointPositionAction"), where)
    names = numbered(tuple(pose), action.joint_ids, where)
    stiffness = each(file.stiffness, len(motors), "stiffness")
    damping = each(file.damping, len(motors), "damping")
    scale = each(action.scale or (1.0,), len(names), f"{where}.scale")
    offset = each(action.offset or (0.0,), len(names), f"{where}.offset")
    clip = each(action.clip or (UNBOUNDED,), len(names), f"{where}.clip")
    joints = []
    for number, name in enumerate(names):
        with checked(name):
            joint = Joint(
                name=name,
                pose=pose[name],
                stiffness=stiffness[motors.index(name)],
                damping=damping[motors.index(name)],
                offset=offset[number],
                scale=scale[number],
                target_clip=clip[number],
            )
        joints.append(joint)
    return tuple(joints)


def _reading(
    name: str, values: Any, pose: dict[str, float], joints: Sequence[Joint], scale_first: bool
) -> Reading:
    if name in isaac_terms.UNMEASURED:
        raise isaac_terms.unmeasured(name, isaac_terms.UNMEASURED[name])
    if name not in QUANTITIES:
        raise isaac_terms.unknown(name, QUANTITIES)
    term, quantity = parsed(_Term, values, f"observations.{name}"), QUANTITIES[name]
    params = term.params or _Params()
    options: dict[str, Any] = {"scale_first": scale_first}
    if quantity in ("joint_position", "joint_velocity"):
        options["joints"] = numbered(tuple(pose), params.asset_cfg.joint_ids, f"The term {name}")
    if name == "joint_pos_rel":
        options["offset"] = tuple(pose[joint] for joint in options["joints"])
    elif name == "last_action":
        options["joints"] = tuple(joint.name for joint in joints)
    elif name == "gait_phase":
        options["period"] = params.period
    return term.reading(name, quantity, **options)

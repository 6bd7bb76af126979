"""Translates the `deploy.yaml` of unitree_rl_lab or unitree_rl_mjlab, as their runtime reads it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, PositiveFloat

from realward.importing import isaac_terms, parts
from realward.importing.config_file import Foreign, OneOrMore, parsed
from realward.importing.isaac_joints import numbered
from realward.importing.isaac_terms import Processing, VelocityCommand
from realward_hardware.errors import InputError
from realward_policies.imported.description import UNBOUNDED, Description, Joint, Quantity, Reading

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
    """Translates a `deploy.yaml`, given the robot's joints in the order of its maker's SDK.

    With `spare`, the policy may leave some of those `motors` out.
    """
    file = parsed(_Deploy, config)
    if len(file.joint_ids_map) != len(motors) and not spare:
        raise InputError(
            f"joint_ids_map has {len(file.joint_ids_map)} joints, but the robot has {len(motors)}. "
            + (parts.MORE_JOINTS if len(file.joint_ids_map) > len(motors) else "")
        )
    names = parts.picked(tuple(motors), file.joint_ids_map, "joint_ids_map")
    pose = parts.per_joint(file.default_joint_pos, names, "default_joint_pos")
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
    drawn = parsed(VelocityCommand, command, "commands.base_velocity") if command else None
    order = "time" if switches.use_gym_history else "term"
    observation = parts.observation(readings, history_order=order)
    return parts.description(observation, joints, file.step_dt, commands=drawn and drawn.widest())


def _joints(file: _Deploy, motors: Sequence[str], pose: dict[str, float]) -> list[Joint]:
    for name in file.actions:
        isaac_terms.require_position_action(name, name)
    where = "actions.JointPositionAction"
    action = parsed(_Action, file.actions.get("JointPositionAction"), where)
    names = numbered(tuple(pose), action.joint_ids, where)
    return parts.joints(
        names,
        pose=pose,
        stiffness=parts.per_joint(file.stiffness, motors, "stiffness"),
        damping=parts.per_joint(file.damping, motors, "damping"),
        scale=parts.per_joint(action.scale or (1.0,), names, f"{where}.scale"),
        offset=parts.per_joint(action.offset or (0.0,), names, f"{where}.offset"),
        target_clip=parts.per_joint(action.clip or (UNBOUNDED,), names, f"{where}.clip"),
    )


def _reading(
    name: str, values: Any, pose: dict[str, float], joints: Sequence[Joint], scale_first: bool
) -> Reading:
    quantity = parts.look_up(name, name, QUANTITIES)
    term = parsed(_Term, values, f"observations.{name}")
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

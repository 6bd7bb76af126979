"""Translates a deploy config of unitree_rl_gym, or of a fork that keeps its keys.

The observation's layout is in that project's scripts, not in the config. So it is taken from the
size, unless the user gives it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt

from realward.importing import parts
from realward.importing.config_file import Foreign, OneOrMore, parsed
from realward_hardware.errors import InputError
from realward_policies.imported.description import Description, Joint, Quantity, Reading

Term = Literal["ang_vel", "gravity", "cmd", "dof_pos", "dof_vel", "action", "phase"]
STOCK_TERMS: tuple[Term, ...] = get_args(Term)
STOCK_PERIOD = 0.8  # s
# term: (quantity, the key of its scale)
_TERMS: dict[Term, tuple[Quantity, str | None]] = {
    "ang_vel": ("angular_velocity", "ang_vel_scale"),
    "gravity": ("gravity", None),
    "cmd": ("velocity_command", "cmd_scale"),
    "dof_pos": ("joint_position", "dof_pos_scale"),
    "dof_vel": ("joint_velocity", "dof_vel_scale"),
    "action": ("last_action", None),
    "phase": ("gait_phase", None),
}
_ALIASES = {
    "leg_joint2motor_idx": ("joint2motor_idx",),
    "period": ("gait_period", "phase_period", "cycle_time"),
    "clip_observations": ("clip_obs",),
}
_OF_THE_RUNTIME = """
    policy_path xml_path simulation_duration cmd_init msg_type imu_type lowcmd_topic lowstate_topic
    weak_motor arm_waist_joint2motor_idx arm_waist_kps arm_waist_kds lin_vel_scale
"""


def _or_aliases(key: str) -> Any:
    return Field(None, validation_alias=AliasChoices(key, *_ALIASES[key]))


class _Config(Foreign):
    """Lists are in the policy's order, or in that of `mujoco_joint_names` if it is given."""

    control_dt: PositiveFloat | None = None
    simulation_dt: PositiveFloat | None = None
    control_decimation: PositiveInt | None = None
    leg_joint2motor_idx: tuple[int, ...] | None = _or_aliases("leg_joint2motor_idx")
    model_joint_names: tuple[str, ...] | None = None
    mujoco_joint_names: tuple[str, ...] | None = None
    kps: OneOrMore[float]
    kds: OneOrMore[float]
    default_angles: tuple[float, ...]
    arm_waist_target: tuple[float, ...] = ()
    num_obs: PositiveInt
    num_actions: PositiveInt
    ang_vel_scale: OneOrMore[float]
    cmd_scale: OneOrMore[float]
    dof_pos_scale: OneOrMore[float]
    dof_vel_scale: OneOrMore[float]
    action_scale: OneOrMore[float]
    max_cmd: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    period: PositiveFloat | None = _or_aliases("period")
    clip_observations: PositiveFloat | None = _or_aliases("clip_observations")
    clip_actions: PositiveFloat | None = None


def describe(
    config: Mapping[str, Any],
    *,
    joint_order: Sequence[str] | None,
    motors: Sequence[str] | None,
    model_order: Sequence[str],
    terms: Sequence[Term] | None,
    period: float | None,
) -> Description:
    """Translates a deploy config, with the user's `joint_order`, `terms` and `period` (s), if any.

    `motors` is the joint order of the maker's SDK, if known, and `model_order` that of its models.
    """
    file = parsed(_Config, config)
    count = len(joint_order or file.model_joint_names or model_order)
    if file.num_actions != count:
        advice = f" {parts.MORE_JOINTS} Name them all in joint_order=[NAME,...]."
        raise InputError(
            f"num_actions is {file.num_actions}, but the robot has {count} joints."
            + (advice if file.num_actions > count else "")
        )
    names = tuple(joint_order or _joint_names(file, motors, model_order))
    joints, notes = _joints(file, names), []
    if terms is None:
        terms = _stock_terms(file)
        notes.append(
            "The config does not list the terms, so they are taken in unitree_rl_gym's order. If "
            "your deploy script has another, give it as terms=[...]."
        )
    if "phase" not in terms and period:
        raise InputError("gait_period= does not apply: the terms have no phase.")
    if "phase" in terms and not (period or file.period):
        notes.append(f"The clock is unitree_rl_gym's, of {STOCK_PERIOD} s. Or set gait_period=.")
    if any(file.arm_waist_target):
        notes.append("Warning: arm_waist_target is not all zero, but the bundle drives no arms.")
    known = {*_Config.model_fields, *_OF_THE_RUNTIME.split(), *sum(_ALIASES.values(), ())}
    if unread := [str(key) for key in config if key not in known]:
        notes.append(
            f"Warning: unitree_rl_gym has no {', '.join(unread)}. Whatever your deploy script "
            "does with them, the bundle does not."
        )
    period = period or file.period or STOCK_PERIOD
    observation = parts.observation([_reading(term, file, joints, period) for term in terms])
    if observation.size != file.num_obs:
        raise InputError(
            f"num_obs is {file.num_obs}, but the terms add up to {observation.size}: "
            f"{observation.itemised()}."
        )
    commands = [parts.within(most) for most in file.max_cmd] if file.max_cmd else None
    return parts.description(
        observation, joints, _step_seconds(file), commands=commands, notes=notes
    )


def _step_seconds(file: _Config) -> float:
    simulated = (
        file.simulation_dt
        and file.control_decimation
        and file.simulation_dt * file.control_decimation
    )
    if not (step := file.control_dt or simulated):
        raise InputError("control_dt is missing, and so is simulation_dt or control_decimation.")
    if simulated and abs(simulated - step) > 1e-9:
        raise InputError(
            f"control_dt is {step:g}, but simulation_dt and control_decimation make {simulated:g}."
        )
    return step


def _joint_names(
    file: _Config, motors: Sequence[str] | None, model_order: Sequence[str]
) -> Sequence[str]:
    if file.model_joint_names:
        return file.model_joint_names
    if motors is None:
        raise InputError(
            "It does not name the joints. List them in the order of the policy's actions, as "
            f"joint_order=[NAME,...]. The robot has: {','.join(model_order)}."
        )
    if file.leg_joint2motor_idx:
        return parts.picked(tuple(motors), file.leg_joint2motor_idx, "leg_joint2motor_idx")
    return file.mujoco_joint_names or model_order


def _joints(file: _Config, names: tuple[str, ...]) -> list[Joint]:
    listed = file.mujoco_joint_names or names
    if len(names) != file.num_actions or sorted(listed) != sorted(names):
        raise InputError(f"It has {file.num_actions} actions, for the joints {', '.join(names)}.")
    pose, stiffness, damping, scale = (
        parts.per_joint(getattr(file, key), listed, key)
        for key in ("default_angles", "kps", "kds", "action_scale")
    )
    return parts.joints(
        names,
        pose=pose,
        stiffness=stiffness,
        damping=damping,
        offset=pose,
        scale=scale,
        action_clip=parts.within(file.clip_actions),
    )


def _stock_terms(file: _Config) -> tuple[Term, ...]:
    """Its humanoids have a clock. Its Go2 has the base's velocity, which forks take out."""
    beyond = file.num_obs - 9 - 3 * file.num_actions
    if beyond == 3:
        parts.require_measured(f"that makes num_obs {file.num_obs}", "base_lin_vel")
    return STOCK_TERMS[:-1] if beyond == 0 else STOCK_TERMS


def _reading(term: Term, file: _Config, joints: list[Joint], period: float) -> Reading:
    quantity, scale_key = _TERMS[term]
    scale, limit = getattr(file, scale_key) if scale_key else (1.0,), file.clip_observations
    return parts.legged_gym_reading(term, quantity, joints, limit, scale=scale, period=period)

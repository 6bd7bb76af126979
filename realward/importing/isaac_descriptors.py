"""Translates Isaac Lab's `IO_descriptors.yaml`, and the fuller form that our own runs store."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat, field_validator

from realward.importing import isaac_terms, parts
from realward.importing.config_file import Foreign, OneOrMore, parsed
from realward.importing.isaac_env import TermParams
from realward.importing.isaac_sensors import Scanner
from realward.importing.isaac_terms import Processing, VelocityCommand, short_name
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Description,
    HistoryOrder,
    Joint,
    Reading,
)


class _Entry(Foreign):
    name: str
    full_path: str
    shape: OneOrMore[int]
    joint_names: tuple[str, ...] = ()
    term: str | None = None  # in our runs: the config's name for it
    unsupported: str | None = None  # in our runs: why it cannot be translated

    @property
    def title(self) -> str:
        return self.term or self.name

    def require_supported(self) -> None:
        if self.unsupported:
            raise InputError(
                f"The term {self.title} cannot be used: {self.unsupported.rstrip('.')}."
            )


class _Term(_Entry):
    overloads: Processing = Processing()
    extras: dict[str, Any] = Field(default_factory=dict)
    joint_pos_offsets: tuple[float, ...] | None = None
    joint_vel_offsets: tuple[float, ...] | None = None
    # In our runs only.
    command: VelocityCommand | None = None
    params: TermParams | None = None
    sensor: Scanner | None = None

    @field_validator("command", mode="before")
    @classmethod
    def _only_with_ranges(cls, command: Any) -> Any:
        ranges = command.get("ranges") if isinstance(command, Mapping) else None
        return command if ranges and "lin_vel_x" in ranges else None


class _Action(_Entry):
    scale: OneOrMore[float]
    offset: OneOrMore[float]
    clip: tuple[tuple[float, float], ...] | None = None


class _Articulation(Foreign):
    joint_names: tuple[str, ...]
    default_joint_pos: tuple[float, ...]
    default_joint_stiffness: tuple[float, ...]
    default_joint_damping: tuple[float, ...]


class _Scene(Foreign):
    dt: PositiveFloat


class Descriptors(Foreign):
    """The content of `IO_descriptors.yaml`."""

    observations: dict[str, tuple[_Term, ...]]
    actions: tuple[_Action, ...]
    articulations: dict[str, _Articulation]
    scene: _Scene
    # In our runs only.
    history_order: HistoryOrder | None = None
    w_last: bool | None = None

    @property
    def terms(self) -> tuple[_Term, ...]:
        """The actor's observation terms, in the order of its input."""
        if not self.observations.get("policy"):
            raise InputError("observations.policy has no term.")
        return self.observations["policy"]

    def articulation(self) -> _Articulation:
        """Returns the one articulation that has all the joints that the actions drive."""
        driven = {name for action in self.actions for name in action.joint_names}
        found = [a for a in self.articulations.values() if driven <= set(a.joint_names)]
        if len(found) != 1:
            raise InputError(f"{len(found)} articulations have the actions' joints; 1 should.")
        return found[0]


def describe(
    config: Mapping[str, Any],
    *,
    history_order: HistoryOrder | None = None,
    clip_actions: float | None = None,
) -> Description:
    """Translates IO descriptors. `clip_actions` is the learner's limit on raw actions."""
    file = parsed(Descriptors, config)
    for entry in (*file.terms, *file.actions):
        entry.require_supported()
    for term in file.terms:
        isaac_terms.quantity_of(term.title, term.full_path)
    joints = _joints(file, clip_actions)
    readings = [_reading(term, file, joints) for term in file.terms]
    return parts.description(
        parts.observation(readings, history_order=_order(file, history_order)),
        joints,
        file.scene.dt,
        commands=next((term.command.widest() for term in file.terms if term.command), None),
        notes=[note for term in file.terms for note in term.overloads.notes(term.title)],
        gap_hint="IO descriptors leave out IMU terms, height_scan and any other term that has no "
        "descriptor. With those, import from params/env.yaml.",
    )


def _order(file: Descriptors, given: HistoryOrder | None) -> HistoryOrder:
    kept = [term.overloads for term in file.terms if (term.overloads.history_length or 0) > 1]
    if any(not history.flatten_history_dim for history in kept):
        return "time"
    if order := given or file.history_order:
        return order
    # Version 3 brought the choice of order, and the delays by which its files are known.
    if len(kept) == len(file.terms) > 1 and kept[0].delay_max_lag is not None:
        raise InputError(
            "IO descriptors do not tell the order of the history. Give history_order=term or "
            "history_order=time, as in the observation group's config (its default is term)."
        )
    return "term"


def _joints(file: Descriptors, clip_actions: float | None) -> list[Joint]:
    for action in file.actions:
        isaac_terms.require_position_action(action.title, action.full_path)
    body, joints = file.articulation(), []
    pose, stiffness, damping = (
        parts.per_joint(getattr(body, key), body.joint_names, key)
        for key in ("default_joint_pos", "default_joint_stiffness", "default_joint_damping")
    )
    for action in file.actions:
        names, title = action.joint_names, action.title
        joints += parts.joints(
            names,
            pose=pose,
            stiffness=stiffness,
            damping=damping,
            scale=parts.per_joint(action.scale, names, f"The scale of {title}"),
            offset=parts.per_joint(action.offset, names, f"The offset of {title}"),
            action_clip=parts.within(clip_actions),
            target_clip=parts.per_joint(action.clip or (UNBOUNDED,), names, f"The clip of {title}"),
        )
    return joints


def _reading(term: _Term, file: Descriptors, joints: list[Joint]) -> Reading:
    name, function, params = term.title, short_name(term.full_path), term.params
    quantity = isaac_terms.quantity_of(name, term.full_path)
    options: dict[str, Any] = {}
    if quantity in ("joint_position", "joint_velocity"):
        options["joints"] = term.joint_names
        if function == "joint_pos_rel":
            options["offset"] = term.joint_pos_offsets
        elif function == "joint_vel_rel":
            options["offset"] = term.joint_vel_offsets
    elif quantity == "last_action":
        own = [a.joint_names for a in file.actions if params and params.action_name == a.title]
        options["joints"] = own[0] if own else tuple(joint.name for joint in joints)
    elif quantity == "orientation" and params and file.w_last is not None:
        options = {"w_last": file.w_last, "w_positive": params.make_quat_unique}
    elif quantity == "height_scan" and params and term.sensor and file.w_last is not None:
        options = {"cells": term.sensor.cells(name, None, file.w_last), "offset": (params.offset,)}
    elif quantity == "gait_phase" and params:
        options["period"] = params.period
    elif quantity in ("orientation", "height_scan", "gait_phase"):
        raise InputError(f"IO descriptors lack the settings of the term {name}. Use env.yaml.")
    modifiers = {"modifiers": term.extras.get("modifiers") or term.overloads.modifiers}
    reading = term.overloads.model_copy(update=modifiers).reading(name, quantity, **options)
    if term.shape != (reading.size,):
        raise InputError(
            f"The term {name} has the shape {list(term.shape)}, but the robot's {quantity} has "
            f"{reading.size} values."
        )
    return reading

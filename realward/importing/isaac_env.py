"""Translates an Isaac Lab environment's config: `params/env.yaml`, or `env.cfg.to_dict()`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from realward.importing import isaac_terms, parts
from realward.importing.config_file import Foreign, OneOrMore, parsed
from realward.importing.isaac_joints import Articulation, by_joint, matching
from realward.importing.isaac_sensors import BASES, Scanner, Sensor
from realward.importing.isaac_terms import History, Processing, VelocityCommand, short_name
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Description,
    HistoryOrder,
    Joint,
    Reading,
)

PerJoint = float | dict[str, float] | None


class _Entity(Foreign):
    name: str
    joint_names: OneOrMore[str] | None = None
    joint_ids: Any = None
    preserve_order: bool = False


class TermParams(Foreign):
    """The parameters of an observation term that decide what it reads."""

    asset_cfg: _Entity | None = None
    sensor_cfg: _Entity | None = None
    command_name: str | None = None
    action_name: str | None = None
    make_quat_unique: bool = False
    offset: float = 0.5  # m, of height_scan
    period: float | None = None


class _Term(Processing):
    func: str
    params: TermParams = TermParams()


class Group(Foreign):
    """The settings that the terms of an observation group share."""

    concatenate_terms: bool = True
    concatenate_dim: int = -1
    enable_corruption: bool = False
    history_length: History | None = None
    flatten_history_dim: bool = True
    history_order: HistoryOrder = "term"


class _Action(Foreign):
    asset_name: str = "robot"
    joint_names: OneOrMore[str]
    preserve_order: bool = False
    scale: PerJoint = 1.0
    offset: PerJoint = 0.0
    use_default_offset: bool = True
    clip: dict[str, tuple[float, float]] | None = None


class _Actuator(Foreign):
    class_type: str = ""
    joint_names_expr: OneOrMore[str]
    stiffness: PerJoint = None
    damping: PerJoint = None


class _Start(Foreign):
    joint_pos: PerJoint = None
    joint_vel: PerJoint = None


class Asset(Foreign):
    """The config of a robot in the scene."""

    init_state: _Start
    actuators: dict[str, _Actuator]
    joint_ordering: tuple[str, ...] | str | None = None

    def gains(self, names: Sequence[str]) -> dict[str, tuple[float, float]]:
        """Returns each joint's stiffness and damping: 0 if left to the USD or a learned motor."""
        gains = dict.fromkeys(names, (0.0, 0.0))
        for key, actuator in self.actuators.items():
            where = f"actuators.{key}"
            own = [n for p in actuator.joint_names_expr for n in matching(p, names, where)]
            if "ActuatorNet" not in actuator.class_type:
                stiffness = by_joint(actuator.stiffness, own, 0.0, f"{where}.stiffness")
                damping = by_joint(actuator.damping, own, 0.0, f"{where}.damping")
                gains |= {name: (stiffness[name], damping[name]) for name in own}
        return gains


class _Sim(Foreign):
    dt: PositiveFloat


class EnvConfig(Foreign):
    """The config of a manager-based environment."""

    sim: dict[str, Any]
    decimation: PositiveInt
    scene: dict[str, Any]
    observations: dict[str, dict[str, Any] | None]
    actions: dict[str, Any]
    commands: dict[str, Any] | None = None

    @property
    def w_last(self) -> bool:
        """Whether quaternions are x, y, z, w, as from version 3, which brought `sim.physics`."""
        return "physics" in self.sim

    def action_terms(self) -> dict[str, _Action]:
        """Returns the action terms by name. Each must command joint angles."""
        terms = {key: term for key, term in self.actions.items() if isinstance(term, Mapping)}
        if not terms:
            raise InputError("actions has no term.")
        for key, term in terms.items():
            isaac_terms.require_position_action(key, str(term.get("class_type")))
        return {key: parsed(_Action, term, f"actions.{key}") for key, term in terms.items()}

    def asset_name(self) -> str:
        """Returns the name, in the scene, of the one robot that the actions drive."""
        names = {term.asset_name for term in self.action_terms().values()}
        if len(names) > 1:
            raise InputError(f"The actions drive several assets: {', '.join(sorted(names))}.")
        return names.pop()

    def asset(self) -> Asset:
        """Returns the config of the robot that the actions drive."""
        return parsed(Asset, self.scene.get(self.asset_name()), f"scene.{self.asset_name()}")

    def group(self, name: str) -> tuple[dict[str, _Term], HistoryOrder]:
        """Returns an observation group's terms by name, and the order of their history."""
        values, where = self.observations.get(name) or {}, f"observations.{name}"
        group = parsed(Group, values, where)
        terms = {
            key: parsed(_Term, term, f"{where}.{key}")
            for key, term in values.items()
            if key not in Group.model_fields and term is not None
        }
        if not terms:
            raise InputError(f"{where} has no term.")
        if not group.concatenate_terms or group.concatenate_dim != -1:
            raise InputError(f"{where} does not join its terms into one vector.")
        if group.history_length is not None:
            shared = group.model_dump(include={"history_length", "flatten_history_dim"})
            terms = {key: term.model_copy(update=shared) for key, term in terms.items()}
        # Unflattened histories are joined along their last axis, which also gives time order.
        stacked = any(t.history_length and not t.flatten_history_dim for t in terms.values())
        by_time = stacked or (group.history_length and group.history_order == "time")
        return terms, "time" if by_time else "term"

    def command(self, terms: Mapping[str, _Term]) -> VelocityCommand | None:
        """Returns the velocity command that these observation terms read, if any does."""
        readers = {
            term.params.command_name: key
            for key, term in terms.items()
            if short_name(term.func) == "generated_commands"
        }
        for name, key in readers.items():
            values = (self.commands or {}).get(name or "")
            kind = str(values.get("class_type")) if isinstance(values, Mapping) else ""
            if "VelocityCommand" not in kind or len(readers) > 1:
                raise InputError(
                    f"The term {key} reads the command {name}. A legged robot has one command, "
                    "which is a velocity."
                )
            return parsed(VelocityCommand, values, f"commands.{name}")
        return None


def describe(
    config: Mapping[str, Any],
    joint_names: Sequence[str],
    *,
    ordered: bool = True,
    group: str = "policy",
    clip_actions: float | None = None,
    base_body: str | None = None,
) -> Description:
    """Translates an environment's config, for the actor that reads the observation `group`.

    `joint_names` are the articulation's, in the simulator's order unless `ordered` is off.
    `clip_actions` is the learner's limit on raw actions, which the last-action term also sees.
    """
    env = parsed(EnvConfig, config)
    translator = _Translator(env, Articulation(tuple(joint_names), ordered), base_body)
    terms, order = env.group(group)
    # Before anything else, since no further setting would mend these.
    for key, term in terms.items():
        isaac_terms.quantity_of(key, term.func)
    readings = [translator.reading(key, term) for key, term in terms.items()]
    command = env.command(terms)
    return parts.description(
        parts.observation(readings, history_order=order),
        translator.joints(clip_actions),
        parsed(_Sim, env.sim, "sim").dt * env.decimation,
        commands=command.widest() if command else None,
        notes=[note for key, term in terms.items() for note in term.notes(key)],
    )


class _Translator:
    def __init__(self, env: EnvConfig, articulation: Articulation, base: str | None) -> None:
        self._env, self._articulation, self._asset = env, articulation, env.asset()
        self._bases = (base,) if base else BASES
        start, names = self._asset.init_state, articulation.names
        self._pose = by_joint(start.joint_pos, names, 0.0, "init_state.joint_pos")
        self._speed = by_joint(start.joint_vel, names, 0.0, "init_state.joint_vel")

    def _driven(self) -> dict[str, tuple[str, ...]]:
        return {
            key: self._articulation.select(term.joint_names, term.preserve_order, f"actions.{key}")
            for key, term in self._env.action_terms().items()
        }

    def joints(self, clip_actions: float | None) -> list[Joint]:
        gains, driven, joints = self._asset.gains(self._articulation.names), self._driven(), []
        for key, term in self._env.action_terms().items():
            names, where = driven[key], f"actions.{key}"
            offset = by_joint(term.offset, names, 0.0, f"{where}.offset")
            joints += parts.joints(
                names,
                pose=self._pose,
                stiffness={name: gains[name][0] for name in names},
                damping={name: gains[name][1] for name in names},
                scale=by_joint(term.scale, names, 1.0, f"{where}.scale"),
                offset=self._pose if term.use_default_offset else offset,
                action_clip=parts.within(clip_actions),
                target_clip=by_joint(term.clip, names, UNBOUNDED, f"{where}.clip"),
            )
        return joints

    def reading(self, key: str, term: _Term) -> Reading:
        function, params, env = short_name(term.func), term.params, self._env
        quantity, entity = isaac_terms.quantity_of(key, term.func), params.asset_cfg
        options: dict[str, Any] = {}
        if function.startswith(("imu_", "pva_")):
            name = entity.name if entity else function[:3]
            sensor = parsed(Sensor, env.scene.get(name), f"scene.{name}")
            options["mount"] = sensor.mount(key, self._bases, env.w_last)
        elif entity and entity.name != env.asset_name():
            raise InputError(f"The term {key} reads {entity.name}, which is not the robot.")
        if quantity == "orientation":
            options |= {"w_last": env.w_last, "w_positive": params.make_quat_unique}
        elif quantity in ("joint_position", "joint_velocity"):
            entity = entity or _Entity(name=env.asset_name())
            joints = options["joints"] = self._articulation.select(
                entity.joint_names, entity.preserve_order, f"The term {key}", entity.joint_ids
            )
            if function.endswith("_rel"):
                rest = self._pose if quantity == "joint_position" else self._speed
                options["offset"] = tuple(rest[name] for name in joints)
        elif quantity == "last_action":
            chosen = [v for k, v in self._driven().items() if params.action_name in (None, k)]
            options["joints"] = tuple(name for names in chosen for name in names)
        elif quantity == "height_scan":
            name = params.sensor_cfg.name if params.sensor_cfg else "height_scanner"
            scanner = parsed(Scanner, env.scene.get(name), f"scene.{name}")
            options["cells"] = scanner.cells(key, self._bases, env.w_last)
            options["offset"] = (params.offset,)
        elif quantity == "gait_phase":
            options["period"] = params.period
        return term.reading(key, quantity, **options)

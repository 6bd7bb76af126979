"""Translates an Isaac Lab environment's config: `params/env.yaml`, or `env.cfg.to_dict()`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from realward.importing import isaac_terms
from realward.importing.config_file import Foreign, OneOrMore, checked, parsed
from realward.importing.isaac_joints import Articulation, by_joint, matching
from realward.importing.isaac_sensors import BASES, Scanner, Sensor
from realward.importing.isaac_terms import History, Processing, VelocityCommand, short_name
from realward_hardware.errors import InputError
from realward_policies.imported.description import (
    UNBOUNDED,
    Description,
    HistoryOrder,
    Joint,
    Observation,
    Reading,
)

PerJoint = float | dict[str, float] | None


class _Entity(Foreign):
    name: str
    joint_names: OneOrMore[str] | None = None
    joint_ids: Any = None
    preserve_order: bool = False


class TermParams(Foreign):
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
    init_state: _Start
    actuators: dict[str, _Actuator]
    joint_ordering: tuple[str, ...] | str | None = None

    def gains(self, names: Sequence[str]) -> dict[str, tuple[float, float]]:
        """Stiffness and damping; 0 where they are left to the USD file or to a learned motor."""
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
    sim: dict[str, Any]
    decimation: PositiveInt
    scene: dict[str, Any]
    observations: dict[str, dict[str, Any] | None]
    actions: dict[str, Any]
    commands: dict[str, Any] | None = None

    @property
    def w_last(self) -> bool:
        """Version 3 brought both `sim.physics` and quaternions in the order x, y, z, w."""
        return "physics" in self.sim

    def action_terms(self) -> dict[str, _Action]:
        terms = {key: term for key, term in self.actions.items() if isinstance(term, Mapping)}
        if not terms:
            raise InputError("actions has no term.")
        for key, term in terms.items():
            isaac_terms.require_position_action(key, str(term.get("class_type")))
        return {key: parsed(_Action, term, f"actions.{key}") for key, term in terms.items()}

    def asset_name(self) -> str:
        names = {term.asset_name for term in self.action_terms().values()}
        if len(names) > 1:
            raise InputError(f"The actions drive several assets: {', '.join(sorted(names))}.")
        return names.pop()

    def asset(self) -> Asset:
        return parsed(Asset, self.scene.get(self.asset_name()), f"scene.{self.asset_name()}")

    def group(self, name: str) -> tuple[dict[str, _Term], HistoryOrder]:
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
    """`joint_names` are the articulation's, and in the simulator's order unless `ordered` is off.

    `clip_actions` is the learner's limit on raw actions, which the last-action term also sees.
    """
    env = parsed(EnvConfig, config)
    translator = _Translator(env, Articulation(tuple(joint_names), ordered), base_body)
    terms, order = env.group(group)
    # Before anything else, since no further setting would mend these.
    for key, term in terms.items():
        isaac_terms.quantity_of(key, short_name(term.func))
    readings = tuple(translator.reading(key, term) for key, term in terms.items())
    command, notes = env.command(terms), [n for key, t in terms.items() for n in t.notes(key)]
    with checked(""):
        return Description(
            observation=Observation(readings=readings, history_order=order),
            joints=translator.joints((-clip_actions, clip_actions) if clip_actions else UNBOUNDED),
            rate_hz=round(1 / (parsed(_Sim, env.sim, "sim").dt * env.decimation), 6),
            commands=command.widest() if command else None,
            notes=tuple(notes),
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

    def joints(self, action_clip: tuple[float, float]) -> tuple[Joint, ...]:
        gains, driven, joints = self._asset.gains(self._articulation.names), self._driven(), []
        for key, term in self._env.action_terms().items():
            names, where = driven[key], f"actions.{key}"
            scale = by_joint(term.scale, names, 1.0, f"{where}.scale")
            offset = by_joint(term.offset, names, 0.0, f"{where}.offset")
            clip = by_joint(term.clip, names, UNBOUNDED, f"{where}.clip")
            for name in names:
                with checked(name):
                    joint = Joint(
                        name=name,
                        pose=self._pose[name],
                        stiffness=gains[name][0],
                        damping=gains[name][1],
                        offset=(self._pose if term.use_default_offset else offset)[name],
                        scale=scale[name],
                        action_clip=action_clip,
                        target_clip=clip[name],
                    )
                joints.append(joint)
        return tuple(joints)

    def reading(self, key: str, term: _Term) -> Reading:
        function, params, env = short_name(term.func), term.params, self._env
        quantity, entity = isaac_terms.quantity_of(key, function), params.asset_cfg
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

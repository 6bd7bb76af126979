"""Tells the kinds of config apart by their keys, and finds the files that complete each one."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, field_validator

from realward.importing import isaac_descriptors, isaac_env, rl_sar, unitree_deploy, unitree_gym
from realward.importing.config_file import Foreign, parsed, read_yaml
from realward.importing.isaac_terms import short_name
from realward.importing.metadata import ClockAtRest, with_clock
from realward_hardware.errors import InputError
from realward_hardware.robots import go2
from realward_policies.imported.description import Description, HistoryOrder
from realward_sim.interfaces import Settings
from realward_sim.legged.robot import BUILT_IN, LeggedSettings


class Hints(Settings):
    """The keys of `import` that supply what a config may leave out."""

    joint_order: Any = None  # physx, newton, or names
    history_order: HistoryOrder | None = None
    base_body: str | None = None
    terms: list[unitree_gym.Term] | None = None
    gait_period: PositiveFloat | None = None
    clock_at_rest: ClockAtRest | None = None

    @field_validator("joint_order")
    @classmethod
    def _an_order(cls, order: Any) -> Any:
        names = isinstance(order, list) and order and all(isinstance(n, str) for n in order)
        if not (len(set(order)) == len(order) if names else order in (None, "physx", "newton")):
            raise ValueError("it should be physx, newton, or [NAME,...] with each joint once")
        return order


class _Agent(Foreign):
    """rsl_rl's settings, which Isaac Lab writes to `params/agent.yaml`."""

    clip_actions: PositiveFloat | None = None
    obs_groups: Any = Field(default_factory=dict)

    def group(self) -> str:
        sets = self.obs_groups if isinstance(self.obs_groups, Mapping) else {}
        groups = next((sets[k] for k in ("student", "actor", "policy") if k in sets), ["policy"])
        if not (isinstance(groups, list) and len(groups) == 1 and isinstance(groups[0], str)):
            raise InputError("agent.yaml does not give the actor exactly one observation group.")
        return groups[0]


@dataclass
class ConfigReader:
    """Reads a config of any known format, and notes its `kind` and the `files` that it took."""

    path: Path
    robot: LeggedSettings
    hints: Hints
    metadata: Mapping[str, str] = field(default_factory=dict)  # the network's
    product: str | None = None  # what robot= says that it is, whatever its model
    kind: str = ""
    files: list[Path] = field(default_factory=list)  # all that were read
    notes: list[str] = field(default_factory=list)

    def describe(self) -> Description:
        """Returns the observation, joints and rate of the policy that the config is for."""
        config = self._read(self.path)
        inner = next(iter(config.values())) if len(config) == 1 else None
        if "joint_ids_map" in config:
            self.kind, read, takes = "unitree_rl_lab", self._deploy, {"joint_order"}
        elif "default_angles" in config:
            self.kind, read = "unitree_rl_gym", self._gym
            takes = {"joint_order", "terms", "gait_period"}
        elif isinstance(config.get("scene"), Mapping) and "entities" in config["scene"]:
            raise InputError(f"{self.path} is mjlab's env.yaml. Give the policy's deploy.yaml.")
        elif "articulations" in config:
            self.kind, read, takes = "isaac_lab_descriptors", self._descriptors, {"history_order"}
        elif {"scene", "observations"} <= config.keys():
            self.kind, read, takes = "isaac_lab_env", self._env, {"joint_order", "base_body"}
        elif isinstance(inner, Mapping) and "observations" in inner:
            self.kind, read, takes = "rl_sar", self._rl_sar, set()
        else:
            raise InputError(
                f"{self.path} is none of the configs that can be imported: a manager-based Isaac "
                "Lab task's IO_descriptors.yaml or env.yaml, the deploy.yaml of unitree_rl_lab or "
                "unitree_rl_mjlab, a config under unitree_rl_gym's deploy/, or the config.yaml "
                "beside an rl_sar policy."
            )
        for key, value in self.hints:
            if value is not None and key not in {*takes, "clock_at_rest"}:
                raise InputError(f"{key}= does not apply to {self.path}. Leave it out.")
        with _about(self.path):
            description = read(config)
            if self.kind in ("unitree_rl_lab", "isaac_lab_env"):
                _require_unsorted(config, description)
        known = self.kind != "unitree_rl_lab"
        return with_clock(description, self.metadata, self.hints.clock_at_rest, known=known)

    def _read(self, path: Path) -> dict[str, Any]:
        self.files.append(path)
        return read_yaml(path)

    def _in_run(self, relative: str) -> dict[str, Any] | None:
        """Another file of the same Isaac Lab run, in the run's layout or in the same folder."""
        folder = self.path.absolute().parent
        places = [folder / Path(relative).name]
        if folder.name in ("params", "io_descriptors"):
            places.append(folder.parent / relative)
        # Isaac Lab leaves an empty file when it fails to write descriptors.
        return next((self._read(p) for p in places if p.is_file() and p.stat().st_size), None)

    def _agent(self) -> _Agent:
        values = self._in_run("params/agent.yaml")
        if values is None:
            self.notes.append("There is no params/agent.yaml, so raw actions are not clipped.")
        elif "clip_actions" not in values:
            self.notes.append(
                "Warning: agent.yaml has no clip_actions, as rsl_rl's has. If its learner clips or "
                "normalises outside the network, the bundle does not."
            )
        return parsed(_Agent, values or {}, "agent.yaml")

    def _joints(self, order: str) -> list[str]:
        """The robot's joints: leg by leg from the front left, or level by level for PhysX."""
        names = [joint.name for joint in self.robot.skeleton().joints]
        if order == "any":
            return names
        if self.robot.model not in BUILT_IN:
            raise InputError(
                f"The order of {self.robot.robot_name}'s joints is not known. List their names in "
                "joint_order=[NAME,...]."
            )
        if order == "motors":
            return list(go2.JOINTS) if self.robot.model == "go2" else names
        per_leg = len(names) // self.robot.legs
        legs = sorted(names[start : start + per_leg] for start in range(0, len(names), per_leg))
        rows = zip(*legs, strict=True) if order == "physx" else legs
        return [name for row in rows for name in row]

    def _deploy(self, config: dict[str, Any]) -> Description:
        order = self.hints.joint_order
        if isinstance(order, str):
            raise InputError(f"joint_order={order} does not apply: joint_ids_map gives the order.")
        order = order or self._named_motors(config)
        if not order and self.product == "g1" and self.robot.model not in BUILT_IN:
            return unitree_deploy.describe(config, unitree_deploy.G1_MOTORS, spare=True)
        return unitree_deploy.describe(config, order or self._joints("motors"))

    def _named_motors(self, config: dict[str, Any]) -> list[str]:
        """For the user's own robot: the network's joints, put in the order of their motors."""
        names, numbers = self.metadata.get("joint_names", "").split(","), config["joint_ids_map"]
        if self.robot.model in BUILT_IN or not isinstance(numbers, list):
            return []
        if len(numbers) != len(names) or any(n not in numbers for n in range(len(names))):
            return []
        return [names[numbers.index(motor)] for motor in range(len(names))]

    def _gym(self, config: dict[str, Any]) -> Description:
        hints = self.hints
        order = hints.joint_order
        return unitree_gym.describe(
            config,
            joint_order=self._joints(order) if isinstance(order, str) else order,
            motors=self._joints("motors") if self.robot.model in BUILT_IN else None,
            model_order=self._joints("any"),
            terms=hints.terms,
            period=hints.gait_period,
        )

    def _rl_sar(self, config: dict[str, Any]) -> Description:
        ((key, own),) = config.items()
        robot, *folders = str(key).split("/")  # the config's own path below rl_sar's policy folder
        above = self.path.parent.resolve().parents[: max(len(folders), 1)]
        places = [folder / "base.yaml" for folder in above or [self.path.parent]]
        path = next((place for place in places if place.is_file()), places[-1])
        if not path.is_file():
            raise InputError(
                f"It needs its robot's rate and joint names from {path}: no such file."
            )
        base = self._read(path).get(robot)
        if not isinstance(base, Mapping):
            raise InputError(f"It is for the robot {robot}, which {path} does not describe.")
        if robot != self.robot.robot_name:
            self.notes.append(f"Warning: the config is for {robot}, not {self.robot.robot_name}.")
        return rl_sar.describe(rl_sar.merged(base, own))

    def _env(self, config: dict[str, Any]) -> Description:
        order: Any = self.hints.joint_order
        if descriptors := not order and self._in_run("io_descriptors/IO_descriptors.yaml"):
            file = parsed(isaac_descriptors.Descriptors, descriptors, "IO_descriptors.yaml")
            order = file.articulation().joint_names
        order = order or parsed(isaac_env.EnvConfig, config).asset().joint_ordering
        if isinstance(order, str):
            known = {"physx": "physx", "newton": "newton", "mjwarp": "newton"}
            order = self._joints(known[order]) if order in known else None
        agent = self._agent()
        return isaac_env.describe(
            config,
            order or self._joints("any"),
            ordered=bool(order),
            group=agent.group(),
            clip_actions=agent.clip_actions,
            base_body=self.hints.base_body,
        )

    def _descriptors(self, config: dict[str, Any]) -> Description:
        """The run's env.yaml, if it is there, supplies what descriptors lack."""
        agent, values, order = self._agent(), self._in_run("params/env.yaml"), None
        if agent.group() != "policy":
            raise InputError(f"It lacks the actor's group, {agent.group()}. Use params/env.yaml.")
        if values:
            env = parsed(isaac_env.EnvConfig, values, "env.yaml")
            terms, order = env.group("policy")
            listed = [
                short_name(t.full_path) for t in parsed(isaac_descriptors.Descriptors, config).terms
            ]
            if lacking := [
                key for key, term in terms.items() if short_name(term.func) not in listed
            ]:
                raise InputError(f"It leaves out the term {lacking[0]}. Use params/env.yaml.")
        description = isaac_descriptors.describe(
            config, history_order=self.hints.history_order or order, clip_actions=agent.clip_actions
        )
        if not values:
            return description
        # Isaac Lab 3 lists the simulator's gains: zero for an explicit actuator, and otherwise
        # those that the first world drew at start-up.
        gains, command = env.asset().gains(description.joint_names), env.command(terms)
        joints = tuple(
            j.with_gains(gains[j.name][0] or j.stiffness, gains[j.name][1] or j.damping)
            for j in description.joints
        )
        commands = command.widest() if command else None
        return description.model_copy(update={"joints": joints, "commands": commands})


def _require_unsorted(config: Mapping[str, Any], description: Description) -> None:
    """The terms are a mapping whose order matters, and PyYAML sorts keys unless told not to."""
    keys, terms = list(map(str, config)), [r.name for r in description.observation.readings]
    if len(terms) > 1 and keys == sorted(keys) and terms == sorted(terms):
        raise InputError(
            "Its keys have been sorted, so the order of the network's input is lost. Use the file "
            "as the trainer wrote it, or save it with sort_keys=False."
        )


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

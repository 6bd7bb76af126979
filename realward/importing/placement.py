"""Puts a described policy on one of our legged robots, in our walking task.

Its bundle then stores an experiment as a trained one does, so every other verb takes it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from realward import __version__
from realward.artifacts import migrations, sources
from realward.experiment import composition
from realward.experiment.settings import Experiment, typed
from realward.importing import metadata
from realward.importing.config_file import MORE_JOINTS
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_policies.imported.description import Description, Joint
from realward_policies.imported.policy import ImportedPolicy, feature_settings, joints_of
from realward_sim.legged.account import account_of
from realward_sim.legged.robot import BUILT_IN, LeggedSettings, covers

LONGEST_PHYSICS_STEP = 0.01  # s
_AXES = ("forward", "sideways", "yaw_rate")
_FROM_CONFIG = ("robot.pose", "task.rate_hz")


def placement_words(overrides: Sequence[str]) -> list[str]:
    """The overrides that choose and adjust the robot and the task."""
    keys = [word.partition("=")[0].lstrip("+~") for word in overrides]
    for key in keys:
        if key.startswith(_FROM_CONFIG):
            raise InputError(f"{key} cannot be set: the policy is right only at its own.")
    chosen = zip(overrides, keys, strict=True)
    return [word for word, key in chosen if key == "robot" or key.startswith(("robot.", "task."))]


def _composed(words: Sequence[str]) -> dict[str, Any]:
    values = composition.compose("train", ["experiment=go2", "name=imported", *words])
    if values["robot"]["kind"] != "legged":
        name = composition.value_of("robot", words)
        raise InputError(f"robot={name} has no legs. Choose from: go2, g1, quadruped.")
    return {key: value for key, value in values.items() if key in Experiment.model_fields}


def chosen_robot(words: Sequence[str]) -> LeggedSettings:
    return typed(LeggedSettings, _composed(words)["robot"], "robot")


@dataclass(frozen=True)
class Placement:
    description: Description  # with the gains that the bundle will have
    robot: Robot
    experiment: Experiment
    notes: list[str]

    def policy(self, network: nn.Module) -> ImportedPolicy:
        return ImportedPolicy(self.description, network, self.robot)

    def source(
        self, name: str, network: nn.Module, provenance: Mapping[str, Any]
    ) -> sources.Source:
        policy = self.policy(network)
        stored = {"version": __version__, "config": self.experiment.to_json(), **provenance}
        stored |= migrations.CURRENT
        return sources.Source(name, self.experiment, policy.manifest(stored), policy)


def place(
    description: Description, words: Sequence[str], written: Mapping[str, str] | None = None
) -> Placement:
    """`words` may replace the config's gains and command ranges. `written` is the network's
    metadata, which the rest of the config must agree with."""
    settings = _with_upper_body(chosen_robot(words), description.joint_names)
    body, notes = settings.load(), list(description.notes)
    joints = joints_of(description, body.describe())
    asked = {
        key: getattr(settings, key)
        for key in ("stiffness", "damping")
        if any(word.lstrip("+").startswith(f"robot.{key}") for word in words)
    }
    upper = [joint.name for joint in joints[body.skeleton.leg_joint_count :]]

    def replaced(key: str, name: str) -> bool:
        given = asked.get(key)
        for_legs = isinstance(given, list) and 1 < len(given) < len(joints)
        return covers(given, name) and not (for_legs and name in upper)

    notes += metadata.check(description, written or {}, replaced)
    gains = {}
    for key in ("stiffness", "damping"):
        gains[key] = [
            own if replaced(key, joint.name) else _config_gain(joint, key)
            for joint, own in zip(joints, getattr(body, key).tolist(), strict=True)
        ]
        if asked.get(key) is not None:
            notes.append(f"robot.{key} replaces the config's {key}.")
    by_name = {
        joint.name: joint.with_gains(stiffness, damping)
        for joint, stiffness, damping in zip(joints, *gains.values(), strict=True)
    }
    description = description.model_copy(
        update={"joints": tuple(by_name[name] for name in description.joint_names)}
    )
    values = _composed([*_task_words(description), *_limit_words(settings), *words])
    values["robot"] |= gains | {"pose": [joint.pose for joint in joints], "joints": settings.joints}
    values["features"] = feature_settings(description).model_dump()
    if not description.commands and not any("task.commands" in word for word in words):
        notes.append(
            "The config has no command ranges, so the bundle takes up to 1 m/s and 1 rad/s. To "
            "change that, set task.commands.forward=, sideways=, yaw_rate= and max_speed=."
        )
    held = values["task"]["commands"]
    experiment = typed(Experiment, values)
    if max(abs(end) for axis in _AXES[:2] for end in held[axis]) > held["max_speed"]:
        notes.append(f"task.commands.max_speed holds commands to {held['max_speed']:g} m/s.")
    if account := account_of(typed(LeggedSettings, values["robot"], "robot").load()):
        notes.append(account)
    return Placement(description, body.describe(), experiment, notes)


def _with_upper_body(settings: LeggedSettings, driven: Sequence[str]) -> LeggedSettings:
    """Unlocks the joints outside the legs that the policy drives, unless robot.joints is set."""
    skeleton = settings.skeleton()
    names = [joint.name for joint in skeleton.joints]
    if settings.model in BUILT_IN and set(names) < set(driven):
        raise InputError(
            f"The policy drives {len(driven)} joints, but the robot has {len(names)}. {MORE_JOINTS}"
        )
    if settings.joints is None and (upper := [n for n in skeleton.locked if n in driven]):
        return settings.model_copy(update={"joints": [*names, *upper]})
    return settings


def _config_gain(joint: Joint, key: str) -> float:
    if not (gain := float(getattr(joint, key))):
        raise InputError(
            f"The config has no {key} for {joint.name}. Give the gains of training, as "
            "robot.stiffness= and robot.damping=."
        )
    return gain


def _limit_words(settings: LeggedSettings) -> list[str]:
    """A humanoid's torques and forces are counted against a humanoid's limits."""
    if settings.legs != 2:
        return []
    limits = composition.compose("train", ["experiment=g1"])["task"]["limits"]
    return [f"task.limits.{name}={limit}" for name, limit in limits.items()]


def _task_words(description: Description) -> list[str]:
    period = 1 / description.rate_hz
    physics = period / math.ceil(period / LONGEST_PHYSICS_STEP - 1e-6)
    words = [f"task.rate_hz={description.rate_hz}", f"task.physics_seconds={physics}"]
    if description.commands:
        for axis, (low, high) in zip(_AXES, description.commands, strict=True):
            words.append(f"task.commands.{axis}=[{low},{high}]")
        fastest = math.hypot(*(max(map(abs, bounds)) for bounds in description.commands[:2]))
        words.append(f"task.commands.max_speed={fastest}")
    return words

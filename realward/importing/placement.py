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
from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment, typed
from realward.importing import metadata
from realward.importing.parts import MORE_JOINTS
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_policies.imported.description import Description, Joint
from realward_policies.imported.policy import ImportedPolicy, feature_settings, joints_of
from realward_sim.legged.account import account_of
from realward_sim.legged.robot import BUILT_IN, LeggedSettings, covers

LONGEST_PHYSICS_STEP = 0.01  # s
_GAINS = ("stiffness", "damping")
_AXES = ("forward", "sideways", "yaw_rate")
ROBOTS = "go2, g1, or quadruped with robot.model=FILE"
KEYS = ("robot", "robot.*", "task.*")
"""Patterns of the keys that choose and adjust the robot and the task."""


def placement_keys(keys: Keys) -> Keys:
    """Returns the keys that match `KEYS`, refusing any that the policy's own config decides."""
    if fixed := keys.only("robot.pose*", "task.rate_hz").names:
        raise InputError(f"{fixed[0]} cannot be set: the policy is right only at its own.")
    return keys.only(*KEYS)


def _composed(keys: Keys) -> dict[str, Any]:
    keys = keys.with_defaults({"experiment": "go2", "name": "imported"})
    values = composition.compose("train", keys)
    if values["robot"]["kind"] != "legged":
        name = keys.text("robot")
        raise InputError(f"robot={name} has no legs. Choose from: go2, g1, quadruped.")
    return {key: value for key, value in values.items() if key in Experiment.model_fields}


def chosen_robot(keys: Keys) -> LeggedSettings:
    """Returns the settings of the legged robot that these keys choose."""
    return typed(LeggedSettings, _composed(keys)["robot"], "robot")


@dataclass(frozen=True)
class Placement:
    """A described policy with the robot that it drives, and the experiment that scores it."""

    description: Description  # with the gains that the bundle will have
    robot: Robot
    experiment: Experiment
    notes: list[str]

    def policy(self, network: nn.Module) -> ImportedPolicy:
        """Returns the whole policy around a network from (features, hidden) to (action, hidden)."""
        return ImportedPolicy(self.description, network, self.robot)

    def source(
        self, name: str, network: nn.Module, provenance: Mapping[str, Any]
    ) -> sources.Source:
        """Returns the policy around `network` as `export` takes one, with this provenance."""
        policy = self.policy(network)
        config = self.experiment.to_json()
        stored = {"version": __version__, "config": config, **migrations.CURRENT, **provenance}
        return sources.Source(name, self.experiment, policy.manifest(stored), policy)


def place(
    description: Description, keys: Keys, written: Mapping[str, str] | None = None
) -> Placement:
    """Puts a described policy on the robot that `keys` choose.

    The keys may replace the config's gains and command ranges. `written` is the network's
    metadata, which the rest of the config must agree with.
    """
    settings = _with_upper_body(chosen_robot(keys), description.joint_names)
    body, notes = settings.load(), list(description.notes)
    joints = joints_of(description, body.describe())
    asked = {key: getattr(settings, key) for key in _GAINS if f"robot.{key}*" in keys}
    upper = [joint.name for joint in joints[body.skeleton.leg_joint_count :]]

    def replaced(key: str, name: str) -> bool:
        given = asked.get(key)
        for_legs = isinstance(given, list) and 1 < len(given) < len(joints)
        return covers(given, name) and not (for_legs and name in upper)

    notes += metadata.check(description, written or {}, replaced)
    gains = {}
    for key in _GAINS:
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
    values = _composed(keys.with_defaults({"task": _task_values(description, settings)}))
    values["robot"] |= gains | {"pose": [joint.pose for joint in joints], "joints": settings.joints}
    values["features"] = feature_settings(description).model_dump()
    if not description.commands and "task.commands*" not in keys:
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


def _task_values(description: Description, robot: LeggedSettings) -> dict[str, Any]:
    period = 1 / description.rate_hz
    physics = period / math.ceil(period / LONGEST_PHYSICS_STEP - 1e-6)
    task: dict[str, Any] = {"rate_hz": description.rate_hz, "physics_seconds": physics}
    if ranges := description.commands:
        fastest = math.hypot(*(max(map(abs, bounds)) for bounds in ranges[:2]))
        task["commands"] = dict(zip(_AXES, ranges, strict=True)) | {"max_speed": fastest}
    if robot.legs == 2:  # its torques and forces are counted against a humanoid's limits
        humanoid = composition.compose("train", Keys.of({"experiment": "g1"}))
        task["limits"] = humanoid["task"]["limits"]
    return task

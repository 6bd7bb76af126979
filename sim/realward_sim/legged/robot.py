"""A legged robot's settings, and the robot that they describe once defaults are derived."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, field_validator

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_hardware.robots.legged import legged
from realward_hardware.robots.quadrotor import GRAVITY
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Component, Mirror
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.legged import model_file, stance
from realward_sim.legged.anatomy import read_skeleton
from realward_sim.legged.skeleton import Skeleton

BUILT_IN = ("go2", "g1")
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
# Gains and limits follow from weight times standing height (46 N m for a Go2).
STIFFNESS_PER_LOAD, TORQUE_PER_LOAD, ARMATURE_PER_LOAD = 0.65, 0.7, 2.2e-4
DAMPING_PER_STIFFNESS = 0.027  # s
PLACEHOLDER_PER_LOAD = 3.5  # a torque limit above this stands for none: a Go2's knee has 1
FREE_JOINT_RANGE = 1.5  # rad either side of the pose, for a joint without limits


@dataclass(frozen=True)
class LeggedRobot:
    """A skeleton with its standing pose and motors; arrays have an entry for each joint."""

    name: str
    skeleton: Skeleton
    pose: Array
    limits: Array  # (joints, 2)
    stiffness: Array
    damping: Array
    torque_limit: Array
    armature: Array
    height: float  # of the base when standing, before the legs give under the weight
    mirror: Mirror | None
    built_in: bool
    notes: list[str]  # where it differs from its file, or goes beyond it

    @property
    def weight(self) -> float:
        """The robot's weight in N."""
        return self.skeleton.mass * GRAVITY

    def describe(self) -> Robot:
        """Return the robot's channels and limits, as a bundle records them."""
        names = [joint.name for joint in self.skeleton.joints]
        return legged(self.name, names, self.pose, self.limits, self.stiffness, self.damping)


class LeggedSettings(Component):
    """A legged robot's model file, and overrides for what is derived from it."""

    name: str | None
    model: Annotated[str, InputPath(names=BUILT_IN, pack=model_file.packed)]
    legs: Literal[2, 4]
    base: str | None
    joints: list[str] | None
    feet: list[str] | None
    up: Axis | None
    forward: Axis | None
    pose: dict[str, float] | list[float] | None
    stiffness: PositiveFloat | dict[str, PositiveFloat] | list[PositiveFloat] | None
    damping: NonNegativeFloat | dict[str, NonNegativeFloat] | list[NonNegativeFloat] | None
    torque_limit: PositiveFloat | dict[str, PositiveFloat] | list[PositiveFloat] | None

    @field_validator("model")
    @classmethod
    def _from_any_folder(cls, model: str) -> str:
        return model if model in BUILT_IN else str(user_path(model).absolute())

    @property
    def robot_name(self) -> str:
        """The robot's `name`, or else that of its model file."""
        return self.name or Path(self.model).stem

    @property
    def path(self) -> Path:
        """The model file, built in or the user's."""
        if self.model not in BUILT_IN:
            return Path(self.model)
        return Path(str(resources.files("realward_sim.legged") / "models" / f"{self.model}.xml"))

    def skeleton(self) -> Skeleton:
        """Read the model file as a skeleton."""
        found = {key: getattr(self, key) for key in ("base", "joints", "feet", "up", "forward")}
        return read_skeleton(self.path, self.legs, **found)

    def load(self) -> LeggedRobot:
        """Read the model, and derive the pose, gains and limits that the settings leave out."""
        skeleton = self.skeleton()
        joints, names = skeleton.joints, [joint.name for joint in skeleton.joints]
        in_legs = np.arange(len(names)) < skeleton.leg_joint_count

        start = np.where(in_legs, np.nan, stance.starting_pose(skeleton))
        pose = _per_joint("pose", self.pose, skeleton, start)
        if (unset := np.isnan(pose)).any():
            pose[unset] = stance.standing_pose(skeleton)[unset[in_legs]]
        free = pose[:, None] + [-FREE_JOINT_RANGE, FREE_JOINT_RANGE]
        limits = np.array([joint.limits or free[i] for i, joint in enumerate(joints)])
        for name, angle, (low, high) in zip(names, pose, limits, strict=True):
            if not low <= angle <= high:
                raise InputError(
                    f"robot.pose has {name} at {angle:g}, outside [{low:g}, {high:g}]."
                )
        height = stance.standing_height(skeleton, pose)
        if not 0.03 < height < 5:
            raise InputError(
                f"{self.path} would stand {height:.3g} m high. Check robot.pose and robot.up, and "
                "that the model is in metres."
            )

        load = np.full(len(names), skeleton.mass * GRAVITY * height)
        rated = np.array([joint.torque_limit or TORQUE_PER_LOAD * load[0] for joint in joints])
        torque_limit = _per_joint("torque_limit", self.torque_limit, skeleton, rated)
        # An arm carries no weight, so its gains follow from its motor.
        borne = np.where(in_legs, load, np.minimum(load, torque_limit / TORQUE_PER_LOAD))
        usual = (STIFFNESS_PER_LOAD * borne).round(2)
        stiffness = _per_joint("stiffness", self.stiffness, skeleton, usual)
        damping = _per_joint("damping", self.damping, skeleton, DAMPING_PER_STIFFNESS * stiffness)
        armature = np.array([joint.armature or ARMATURE_PER_LOAD * load[0] for joint in joints])
        mirror = stance.joint_mirror(skeleton, pose)
        notes = [*skeleton.notes, *self._guesses(skeleton, torque_limit / load)]
        if mirror is None:
            notes.append("It is not left-right symmetric, so symmetry is off.")
        drives = (stiffness, damping, torque_limit, armature)
        found_in = (self.model in BUILT_IN, notes)
        return LeggedRobot(
            self.robot_name, skeleton, pose, limits, *drives, height, mirror, *found_in
        )

    def _guesses(self, skeleton: Skeleton, strengths: Array) -> Iterator[str]:
        joints = skeleton.joints
        unrated = [not (j.torque_limit or covers(self.torque_limit, j.name)) for j in joints]
        notes = {
            "have no limits in the file, so they get {range} rad either side of the pose": [
                not joint.limits for joint in joints
            ],
            "have no torque limit in the file, so it is guessed. Set robot.torque_limit": unrated,
            "have torque limits far above any such motor's. Set robot.torque_limit": list(
                strengths > PLACEHOLDER_PER_LOAD
            ),
            "have no rotor inertia in the file, so it is guessed from the weight": [
                not joint.armature for joint in joints
            ],
            "keep the file's springs": [joint.spring > 0 for joint in joints],
            "take their passive damping from the task, not from the file": [
                joint.damping > 0 for joint in joints
            ],
        }
        for text, marked in notes.items():
            if names := [joint.name for joint, mark in zip(joints, marked, strict=True) if mark]:
                which = "All joints" if all(marked) else f"The joints {', '.join(names)}"
                yield f"{which} {text.format(range=FREE_JOINT_RANGE)}."
        yield "Each motor is a PD servo with a torque limit, and no speed limit."


def covers(given: object, joint: str) -> bool:
    """Return whether a setting such as `robot.stiffness` gives a value for this joint."""
    if isinstance(given, dict):
        return any(fnmatch.fnmatchcase(joint, pattern) for pattern in given)
    return given is not None


def _per_joint(
    key: str,
    given: float | dict[str, float] | list[float] | None,
    skeleton: Skeleton,
    default: Array,
) -> Array:
    """One value for all joints, one for each joint of a leg or of the robot, or values by name.

    A list for the legs leaves the other joints at their defaults.
    """
    names, in_legs = [joint.name for joint in skeleton.joints], skeleton.leg_joint_count
    if not isinstance(given, dict):
        values = np.atleast_1d(default if given is None else given).astype(float)
        if len(values) in (1, len(names)):
            return np.resize(values, len(names))
        if not len(values) or in_legs % len(values):
            raise InputError(f"robot.{key} has {len(values)} values, for {len(names)} joints.")
        return np.concatenate([np.resize(values, in_legs), default[in_legs:]])
    values = default.copy()
    for pattern, value in given.items():
        matches = [fnmatch.fnmatchcase(name, pattern) for name in names]
        if not any(matches):
            raise InputError(f"robot.{key}: {pattern!r} matches none of {', '.join(names)}.")
        values[matches] = value
    return values

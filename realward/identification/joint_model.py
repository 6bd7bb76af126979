"""Position-controlled joints on a fixed base, all with one kind of motor."""

from collections.abc import Mapping

import numpy as np
from typing_extensions import override

from realward.identification.log import Log, Signal
from realward.identification.model import (
    Candidates,
    Centres,
    Comparison,
    Config,
    Model,
    Output,
    Parameter,
    Trial,
    delay_parameter,
)
from realward.identification.signals import GRAVITY
from realward.identification.windows import Windows, usable_spans
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.engines.joint_prediction import STEP, HeldJoints

LEAD, LENGTH = 0.25, 1.0  # s
MOTOR_PARAMETERS = ("stiffness_gain", "damping_gain", "friction", "armature")
MOVED = 0.02  # rad
SAMPLED_LOOP = 0.0015  # s: a servo's own sampling passes for this much damping or armature
SPEED_SPAN = 0.01  # s either side of a window's start, over which its speed is taken


class JointModel(Model):
    """Fits stiffness, damping, friction, armature and delay, each one value for all joints."""

    most_seconds = 20.0

    def __init__(self, joints: HeldJoints, nominal: Mapping[str, float], rate_hz: float) -> None:
        self._joints, self._step = joints, 1 / rate_hz
        stiffness, damping = joints.stiffness.mean(), joints.damping.mean()
        armature, friction = float(joints.model.dof_armature.mean()), stiffness / 150
        self.parameters = {
            "stiffness_gain": Parameter("1", 1.0, (0.1, 5), 1.0, 0.04),
            "damping_gain": Parameter(
                "1", nominal["damping"], (0.05, 8), 1.0, 0.04,
                SAMPLED_LOOP * stiffness / damping / 2,
            ),
            "friction": Parameter(
                "N m", nominal["friction"], (0, 20 * friction), friction, 0.05, friction / 30,
                friction / 8,
            ),
            "armature": Parameter(
                "kg m^2", armature, (armature / 20, 20 * armature), armature, 0.04,
                SAMPLED_LOOP * damping / 2,
            ),
            "delay": delay_parameter(nominal["delay"], self._step, 0.15),
        }  # fmt: skip

    @override
    def trial(self, log: Log) -> Trial:
        angles, targets = (
            log.of_joints(name, self._joints.names) for name in ("joint_position", "joint_target")
        )
        spans = usable_spans(log, angles.time, np.ones(len(angles.time), bool), [angles, targets])
        windows = Windows.within(spans, LEAD, LENGTH, STEP)
        if np.ptp(angles.values, axis=0).max() < MOVED:
            raise InputError(f"In {log.name} the robot never moved: no joint turns {MOVED:g} rad.")
        moving = np.ptp(targets.at(windows.grid[:, windows.lead :: 5]), axis=1).max(axis=1) > MOVED
        if len(windows) and not moving.any():
            raise InputError(f"In {log.name} the robot never moved on command: its targets stay.")
        windows, notes = windows[moving], list[str]()
        gravity = self._gravity(log, windows, notes) if len(windows) else np.zeros(3)
        targets = self._as_sent(log, targets)

        def predict(candidates: Candidates, chosen: Windows) -> dict[str, Array]:
            # A step's force acts around its start, since MuJoCo's speeds lie between its angles.
            commands = chosen.commands(targets, candidates["delay"] + STEP / 2)
            first = chosen.grid[:, 0]
            change = angles.at(first + SPEED_SPAN) - angles.at(first - SPEED_SPAN)
            start = np.stack([angles.at(first), change / (2 * SPEED_SPAN)])
            strength = self._strength(log, chosen.grid[:, :-1])
            followed = self._joints.follow(candidates, commands, start, gravity, strength)
            return {"joint_position": followed}

        output = Output(angles, "rad", self._joints.names, pooled=True)
        return Trial(log, {"joint_position": output}, windows, predict, notes)

    def _as_sent(self, log: Log, targets: Signal) -> Signal:
        return targets

    def _strength(self, log: Log, times: Array) -> Array:
        return np.ones((*times.shape, 1))

    def _gravity(self, log: Log, windows: Windows, notes: list[str]) -> Array:
        return np.array([0, 0, -GRAVITY])

    @override
    def headline(self, trial: Trial, comparisons: Mapping[str, Comparison]) -> Comparison:
        return comparisons["joint_position"]

    def _twin_keys(self, fit: Centres) -> Config:
        joints = {f"twin.joints.{name}": fit.value(name) for name in MOTOR_PARAMETERS}
        return joints | {"twin.delay": fit.value("delay")}

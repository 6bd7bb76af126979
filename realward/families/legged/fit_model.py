"""A legged robot that hangs still, with its feet in the air: its motors and their delay."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from typing_extensions import override

from realward.experiment import composition
from realward.experiment.keys import Keys
from realward.identification.joint_model import JointModel
from realward.identification.log import Log
from realward.identification.model import Centres, Config, Trial, middle
from realward.identification.settings import IdentifySettings
from realward.identification.signals import GRAVITY
from realward.identification.windows import Windows
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.rotations import rotated
from realward_sim.engines.joint_prediction import HeldJoints
from realward_sim.legged.robot import LeggedSettings

STILL = 0.25  # rad/s, RMS, of a trunk that counts as held


class LeggedModel(JointModel):
    """A hanging robot's joints. The middles of training's ranges, `defaults`, are nominal."""

    signals = ("orientation", "angular_velocity", "joint_position", "joint_target")

    def __init__(self, robot: LeggedSettings, log: Log, defaults: Config, rate_hz: float) -> None:
        body, commanded = robot.load(), log.joint_target
        names = tuple(joint.name for joint in body.skeleton.joints)
        gains = body.stiffness, body.damping
        if commanded and commanded.stiffness and commanded.damping:
            log.of_joints("joint_target", names)
            order = [commanded.labels.index(name) for name in names]
            gains = np.array(commanded.stiffness)[order], np.array(commanded.damping)[order]
        else:
            log.notes.append(
                "The log does not say which gains were commanded, so those of robot.stiffness and "
                f"robot.damping were taken: {gains[0].mean():.3g} and {gains[1].mean():.3g}."
            )
        if not gains[1].all():
            raise InputError("A joint's damping is fitted as a share of robot.damping, which is 0.")
        nominal = {"friction": 0.0, "delay": middle(defaults["delay"])}
        nominal["damping"] = middle(defaults["damping"]) + middle(defaults["joint_damping"])
        super().__init__(HeldJoints.of_legged(body, *gains), nominal, rate_hz)
        self._commanded = commanded

    @classmethod
    @override
    def of(cls, settings: IdentifySettings, log: Log) -> Self:
        assert isinstance(settings.robot, LeggedSettings)
        task = composition.compose("train", Keys.of({"experiment": "go2"}))["task"]
        return cls(settings.robot, log, task["randomisation"], task["rate_hz"])

    @classmethod
    @override
    def idle_keys(cls, logs: Sequence[Log]) -> dict[str, str]:
        target = logs[0].joint_target
        keys = ("robot.stiffness", "robot.damping") if target and target.stiffness else ()
        return dict.fromkeys(keys, "the log has its own gains")

    @override
    def trial(self, log: Log) -> Trial:
        ours, theirs = self._commanded, log.joint_target
        if ours and theirs and (ours.stiffness, ours.damping) != (theirs.stiffness, theirs.damping):
            raise InputError(f"{log.name} was recorded with other gains than the log to fit.")
        return super().trial(log)

    def _gravity(self, log: Log, windows: Windows, notes: list[str]) -> Array:
        if gyro := log.signals.get("angular_velocity"):
            spin = np.sqrt(np.square(windows.samples_of(gyro).values).sum(axis=1).mean())
            if spin > STILL:
                raise InputError(
                    f"In {log.name} the trunk turns at {spin:.2f} rad/s, over the limit of "
                    f"{STILL:g}. This fit needs a robot that hangs still with its feet in the air, "
                    "and not one that walks or swings. Record it with realward-excite."
                )
        else:
            notes.append("The log has no gyro, so the trunk was taken to hang still.")
        if not (orientation := log.signals.get("orientation")):
            return super()._gravity(log, windows, notes)
        inverse = windows.samples_of(orientation).values * [1, -1, -1, -1]
        return np.asarray(rotated(inverse, np.array([0, 0, -GRAVITY])).mean(axis=0))

    @override
    def configs(self, fit: Centres) -> tuple[Config, Config]:
        ranges: Config = {
            "stiffness": fit.around("stiffness_gain"),
            "damping": fit.around("damping_gain"),
            "joint_friction": fit.around("friction", self.parameters["friction"].size / 4),
            "armature": fit.around("armature"),
            "delay": fit.around("delay", self._step / 4),
        }
        twin = self._twin_keys(fit)
        if ranges["damping"] is not None:  # the passive part is in it
            ranges["joint_damping"], twin["twin.joint_damping"] = np.zeros(2), 0.0
        training = {f"task.randomisation.{key}": value for key, value in ranges.items()}
        gains = {"robot.stiffness": self._joints.stiffness, "robot.damping": self._joints.damping}
        return training | gains, twin

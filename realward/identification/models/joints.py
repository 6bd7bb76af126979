"""Position-controlled joints, all with one kind of motor: a hanging legged robot, or an arm."""

from collections.abc import Mapping

import numpy as np

from realward.identification.fit_file import SAG
from realward.identification.log import Log, Signal
from realward.identification.models import (
    Candidates,
    Centres,
    Comparison,
    Keys,
    Model,
    Output,
    Parameter,
    Trial,
    delay_parameter,
    middle,
)
from realward.identification.windows import Windows, usable_spans
from realward_hardware.channels import Array
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.errors import InputError
from realward_hardware.robots import arm
from realward_hardware.robots.quadrotor import GRAVITY
from realward_hardware.rotations import rotated
from realward_sim.engines.joint_prediction import STEP, HeldJoints
from realward_sim.legged.robot import LeggedSettings

LEAD, LENGTH = 0.25, 1.0  # s
MOVED = 0.02  # rad
STILL = 0.25  # rad/s, RMS, of a trunk that counts as held
SAMPLED_LOOP = 0.0015  # s: a servo's own sampling passes for this much damping or armature
SPEED_SPAN = 0.01  # s either side of a window's start, over which its speed is taken
DRIVER_PERIOD = 1 / So101Driver.rate_hz  # s; the arm's readings are this old when they arrive


class JointModel(Model):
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

    def headline(self, trial: Trial, comparisons: Mapping[str, Comparison]) -> Comparison:
        return comparisons["joint_position"]

    def _twin_keys(self, fit: Centres) -> Keys:
        names = ("stiffness_gain", "damping_gain", "friction", "armature")
        return {f"twin.joints.{n}": fit.value(n) for n in names} | {
            "twin.delay": fit.value("delay")
        }


class LeggedModel(JointModel):
    """`defaults` are training's ranges, whose middles make the nominal robot."""

    def __init__(self, robot: LeggedSettings, log: Log, defaults: Keys, rate_hz: float) -> None:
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

    def configs(self, fit: Centres) -> tuple[Keys, Keys]:
        ranges: Keys = {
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


class ArmModel(JointModel):
    """`volts` is its supply's, if the log has none. Its stiffness is fitted at that voltage."""

    def __init__(self, log: Log, volts: float) -> None:
        measured = log.signals.get("supply_voltage")
        self._volts = float(np.quantile(measured.values, 0.99)) if measured else volts  # unloaded
        if not measured:
            log.notes.append(
                f"The log has no supply voltage, so supply_voltage={volts:g} was taken."
            )
        joints = HeldJoints.of_arm(self._volts)
        nominal = {"damping": 1.0, "friction": joints.model.dof_frictionloss.mean(), "delay": 0.0}
        super().__init__(joints, nominal, arm.RATE_HZ)

    def _strength(self, log: Log, times: Array) -> Array:
        """A supply sags as the arm speeds up, which would pass for armature."""
        supply = log.signals.get("supply_voltage")
        return supply.at(times) / self._volts if supply else super()._strength(log, times)

    def _as_sent(self, log: Log, targets: Signal) -> Signal:
        """Our driver spreads a large step over its ticks, which would pass for armature."""
        if not log.in_control:
            return targets
        goal, times, goals = targets.values[0], [], []
        most = arm.SPEED_LIMIT * DRIVER_PERIOD
        ends = np.append(targets.time[1:], targets.time[-1] + targets.period)
        for start, end, target in zip(targets.time, ends, targets.values, strict=True):
            for tick in range(max(1, round(min(end - start, 1.0) / DRIVER_PERIOD))):
                goal = goal + (target - goal).clip(-most, most)
                times.append(start + tick * DRIVER_PERIOD)
                goals.append(goal)
        return Signal(np.array(times), np.array(goals), targets.labels)

    def configs(self, fit: Centres) -> tuple[Keys, Keys]:
        names = ("stiffness_gain", "damping_gain", "friction", "armature")
        ranges: Keys = {name: fit.around(name) for name in names}
        ranges["delay"] = fit.around("delay", self._step / 4)
        training = {f"task.randomise.servos.{key}": value for key, value in ranges.items()}
        training["task.randomise.supply"] = np.array([SAG, 1]) * self._volts
        twin = self._twin_keys(fit) | {"twin.voltage": self._volts}
        if twin["twin.delay"] is not None:  # a rehearsal has the driver, and so its part already
            twin["twin.delay"] = max(twin["twin.delay"] - DRIVER_PERIOD, 0.0)
        return training, twin

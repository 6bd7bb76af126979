"""An SO-101: its servos and their delay."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from typing_extensions import override

from realward.families.arm.supply import SAG
from realward.identification.joint_model import MOTOR_PARAMETERS, JointModel
from realward.identification.log import Log, Signal
from realward.identification.model import Centres, Config
from realward.identification.settings import IdentifySettings
from realward_hardware.channels import Array
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.robots import arm
from realward_sim.engines.joint_prediction import HeldJoints

DRIVER_PERIOD = 1 / So101Driver.rate_hz  # s; the arm's readings are this old when they arrive


class ArmFitSettings(IdentifySettings):
    """The keys of `identify` for an arm."""

    unread = ("cameras",)

    supply_voltage: Annotated[float, Field(ge=3, le=14)]


class ArmModel(JointModel):
    """An arm's servos, with stiffness fitted at the supply's voltage: the log's, or `volts`."""

    settings_class = ArmFitSettings
    signals = ("joint_position", "joint_target", "supply_voltage")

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

    @classmethod
    @override
    def of(cls, settings: ArmFitSettings, log: Log) -> Self:
        return cls(log, settings.supply_voltage)

    @classmethod
    @override
    def idle_keys(cls, logs: Sequence[Log]) -> dict[str, str]:
        measured = all("supply_voltage" in log.signals for log in logs)
        return {"supply_voltage": "the log has the measured voltage"} if measured else {}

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

    @override
    def configs(self, fit: Centres) -> tuple[Config, Config]:
        ranges: Config = {name: fit.around(name) for name in MOTOR_PARAMETERS}
        ranges["delay"] = fit.around("delay", self._step / 4)
        training = {f"task.randomise.servos.{key}": value for key, value in ranges.items()}
        training["task.randomise.supply"] = np.array([SAG, 1]) * self._volts
        twin = self._twin_keys(fit) | {"twin.voltage": self._volts}
        if twin["twin.delay"] is not None:  # a rehearsal has the driver, and so its part already
            twin["twin.delay"] = max(twin["twin.delay"] - DRIVER_PERIOD, 0.0)
        return training, twin

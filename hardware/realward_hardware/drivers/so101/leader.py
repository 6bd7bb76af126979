"""A leader arm, which a hand moves and which is only ever read."""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101 import protocol
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import UNCHECKED, Calibration
from realward_hardware.drivers.so101.servos import Servos
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.freshness import Fault


class Leader:
    def __init__(self, bus: Bus, calibration: Calibration, limits: ArmLimits | None = None) -> None:
        self._limits = limits or ArmLimits()
        self._servos = Servos(bus, calibration, self._limits)
        self._counts, self._read_at = np.zeros(6), -math.inf

    def step(self) -> Array | None:
        """The pose in the model's radians, or None if there are `problems`. It never waits."""
        counts = self.counts()
        calibration = self._servos.calibration
        return calibration.radians(counts) if counts is not None and calibration.checked else None

    def counts(self) -> Array | None:
        """As `step`, but needing no zeros and signs: this is how they are found."""
        servos = self._servos
        if (counts := servos.listen()) is not None:
            self._counts, self._read_at = counts, servos.bus.clock()
        if servos.idle:
            servos.ask()
        return None if self.reading_problems() else self._counts

    def problems(self) -> list[Fault]:
        unchecked = [Fault("unchecked", UNCHECKED)] * (not self._servos.calibration.checked)
        return self.reading_problems() + unchecked

    def reading_problems(self) -> list[Fault]:
        servos = self._servos
        if objections := servos.objections():
            return objections
        if (torque := servos.value(protocol.TORQUE_ENABLE)).any():
            name = servos.calibration.name(int(torque.argmax()))
            return [Fault("torque", f"{name} has its torque on; realward-arm release cuts it")]
        late = servos.bus.clock() - self._read_at > self._limits.max_silence
        return [Fault("stale", "the servos' positions are late")] * late

    def close(self) -> None:
        self._servos.bus.close()

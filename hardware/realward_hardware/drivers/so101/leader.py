"""A leader arm, which a hand moves and which is only ever read."""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101 import protocol
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import UNCHECKED, Calibration
from realward_hardware.drivers.so101.servos import Servos
from realward_hardware.robots.arm import HIGH, JOINTS, LOW
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.freshness import Fault

# The roll's counts can wrap around, which would send a follower the long way round. With this
# margin, in rad, its span is still under a turn, so a wrapped reading always lies outside it.
ROLL, ROLL_MARGIN = JOINTS.index("wrist_roll"), 0.25


class Leader:
    """Reads the pose of a leader arm, whose torque must be off."""

    def __init__(self, bus: Bus, calibration: Calibration, limits: ArmLimits | None = None) -> None:
        self._limits = limits or ArmLimits()
        self._servos = Servos(bus, calibration, self._limits)
        self._counts, self._read_at = np.zeros(6), -math.inf

    def step(self) -> Array | None:
        """The pose in the model's radians, or None if there are `problems`. It never blocks."""
        counts = self.counts()
        if counts is None or self._pose_problems():
            return None
        return self._servos.calibration.radians(counts)

    def counts(self) -> Array | None:
        """The servos' raw counts, or None if there are `reading_problems`. It needs no zeros."""
        servos = self._servos
        if (counts := servos.listen()) is not None:
            self._counts, self._read_at = counts, servos.bus.clock()
        if servos.idle:
            servos.ask()
        return None if self.reading_problems() else self._counts

    def problems(self) -> list[Fault]:
        """Why `step` gives no pose."""
        unread = self.reading_problems()
        return unread + self._pose_problems(read=not unread)

    def _pose_problems(self, read: bool = True) -> list[Fault]:
        calibration = self._servos.calibration
        if not calibration.checked:
            return [Fault("unchecked", UNCHECKED)]
        roll = calibration.radians(self._counts)[ROLL]
        if read and not LOW[ROLL] - ROLL_MARGIN <= roll <= HIGH[ROLL] + ROLL_MARGIN:
            return [Fault("range", f"{calibration.name(ROLL)} is rolled too far; turn it back")]
        return []

    def reading_problems(self) -> list[Fault]:
        """Why `counts` gives none: servo faults, torque that is on, or stale positions."""
        servos = self._servos
        if blockers := servos.blockers():
            return blockers
        if (torque := servos.value(protocol.TORQUE_ENABLE)).any():
            name = servos.calibration.name(int(torque.argmax()))
            return [Fault("torque", f"{name} has its torque on; realward-arm release cuts it")]
        late = servos.bus.clock() - self._read_at > self._limits.max_silence
        return [Fault("stale", "the servos' positions are late")] if late else []

    def close(self) -> None:
        """Close the port."""
        self._servos.bus.close()

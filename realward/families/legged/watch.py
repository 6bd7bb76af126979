"""A legged robot's supervisor, as the viewer runs it."""

from typing_extensions import override

from realward.viewer.watch import Watch
from realward_hardware.safety.legged import TIMING, LeggedLimits, LeggedSafeguards
from realward_hardware.safety.supervisor import Safeguards, Timing


class WalkWatch(Watch):
    """Judges the tilt and the joints by a rehearsal's default limits."""

    @override
    def supervision(self) -> tuple[Safeguards, Timing]:
        return LeggedSafeguards(self.robot.outputs[0], LeggedLimits()), TIMING

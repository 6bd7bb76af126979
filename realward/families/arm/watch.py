"""An arm's supervisor, and its check of each instruction, as the viewer runs them."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from typing_extensions import override

from realward.viewer.watch import Watch
from realward_hardware.channels import Array, Values
from realward_hardware.instructions import Repertoire
from realward_hardware.robots import arm
from realward_hardware.safety.arm import ArmLimits, ArmSafeguards
from realward_hardware.safety.supervisor import Safeguards, Timing
from realward_sim.arm.env import ArmEnv


class ArmWatch(Watch):
    """Judges the joints against the simulated servos' goals, and says why a sentence is refused."""

    @override
    def supervision(self) -> tuple[Safeguards, Timing]:
        env = self._arms = cast(ArmEnv, self.env)
        limits, target = ArmLimits(), arm.JOINT_TARGET
        self._safeguards = ArmSafeguards(
            limits,
            np.array([target.low, target.high]),
            target.labels,
            lambda: env.state.joint_position[0].cpu().numpy(),
            lambda: self.seconds,
        )
        return self._safeguards, limits.timing

    @override
    def readings(self, sensed: dict[str, Array]) -> Values:
        self._safeguards.goal = self._arms.goal[0].cpu().numpy().copy()
        return sensed

    @override
    def remarks(self) -> Mapping[str, str]:
        text = arm.text_of(self._arms.rows[arm.INSTRUCTION_TEXT.name][0].cpu().numpy())
        reads = self.manifest and {arm.INSTRUCTION, arm.INSTRUCTION_TEXT} & {*self.manifest.inputs}
        refusal = self.manifest and reads and Repertoire.of(self.manifest).refusal(text)
        return {"Holding still": refusal} if refusal else {}

"""The SO-101's real driver and its wired twin, for `mission=chirp`."""

import contextlib

from typing_extensions import override

from realward.families.arm.lockstep import ArmLockstep
from realward.rehearsal.chirp import ChirpRig
from realward.rehearsal.mission import require_kind
from realward_hardware.channels import Channel
from realward_hardware.manifest import Manifest
from realward_hardware.robots.arm import JOINT_POSITION, JOINT_TARGET, JOINTS
from realward_hardware.tools.chirp import so101_chirp
from realward_sim.arm.twin.so101 import ArmTwin
from realward_sim.interfaces import Twin


class So101Rig(ChirpRig):
    """The two talk through a pseudo-terminal."""

    plotted = JOINTS

    def __init__(
        self, twin: Twin, manifest: Manifest, scale: float, closing: contextlib.ExitStack
    ) -> None:
        self._lockstep = closing.enter_context(ArmLockstep(require_kind(twin, ArmTwin)))
        self.driver, self.chirp = self._lockstep.driver, so101_chirp(scale)

    @staticmethod
    @override
    def channels(manifest: Manifest) -> tuple[Channel, ...]:
        return JOINT_POSITION, JOINT_TARGET

    @override
    def wait(self) -> None:
        self._lockstep.wait()

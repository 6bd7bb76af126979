"""The Go2's real driver and its wired twin, for `mission=chirp`."""

import contextlib

from typing_extensions import override

from realward.rehearsal.chirp import ChirpRig
from realward.rehearsal.mission import require_kind
from realward.rehearsal.ros.loopback import spare_domains
from realward_hardware.channels import Channel
from realward_hardware.errors import missing_extra
from realward_hardware.manifest import Manifest
from realward_hardware.robots.go2 import JOINTS
from realward_hardware.tools.chirp import go2_chirp
from realward_sim.interfaces import Twin
from realward_sim.legged.twin.base import LeggedTwin

try:
    from realward_hardware.drivers.go2.driver import Go2Driver, policy_target
    from realward_hardware.drivers.go2.network import LOOPBACK, Network
    from realward_sim.legged.twin.go2_dds import Go2DdsTwin
except ImportError as error:
    raise missing_extra("The Go2's chirp", "go2", error) from None


class Go2Rig(ChirpRig):
    """The two talk by DDS, in a spare domain on loopback."""

    plotted = JOINTS[:3]

    def __init__(
        self, twin: Twin, manifest: Manifest, scale: float, closing: contextlib.ExitStack
    ) -> None:
        domain = spare_domains()[0]
        self._wired = Go2DdsTwin(require_kind(twin, LeggedTwin), domain)
        closing.callback(self._wired.close)
        self.driver = Go2Driver(manifest, Network(LOOPBACK, domain), clock=lambda: twin.time)
        closing.callback(self.driver.close)
        self.chirp = go2_chirp(scale)

    @staticmethod
    @override
    def channels(manifest: Manifest) -> tuple[Channel, ...]:
        return (*Go2Driver.sensors, policy_target(manifest))

    @override
    def wait(self) -> None:
        for _ in range(int(1 / self.driver.rate_hz / self._wired.period)):
            self._wired.step()

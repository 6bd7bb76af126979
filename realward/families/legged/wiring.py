"""The Go2's twin, behind Unitree's DDS topics."""

from pathlib import Path

from typing_extensions import override

from realward.artifacts.sources import Source
from realward.rehearsal.mission import require_kind
from realward.rehearsal.ros import require_ros
from realward.rehearsal.ros.wiring import Wiring
from realward_hardware.errors import missing_extra
from realward_sim.interfaces import WiredTwin
from realward_sim.legged.twin.base import LeggedTwin


class Go2Wiring(Wiring):
    """Cyclone DDS on loopback, in `domain`. With a `namespace`, it also publishes `points`."""

    domain: int
    namespace: str | None

    @classmethod
    @override
    def private_address(cls, scratch: Path, domain: int) -> dict[str, object]:
        return {"twin_domain": domain}

    @override
    def connect(self, source: Source | None) -> WiredTwin:
        try:
            from realward.families.legged.wired_twin import Go2RosTwin
            from realward_sim.legged.twin.go2_dds import Go2DdsTwin
        except ImportError as error:
            raise missing_extra("The Go2's twin", "go2", error) from None
        physics = require_kind(self.twin.build(self.robot, self.seed), LeggedTwin)
        if self.namespace is None:
            return Go2DdsTwin(physics, self.domain, self.seed)
        require_ros()
        return Go2RosTwin(physics, self.domain, self.seed, self.namespace)

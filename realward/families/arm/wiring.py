"""The SO-101's twin, behind its servos' serial protocol."""

from pathlib import Path

from typing_extensions import override

from realward.artifacts.sources import Source
from realward.rehearsal.mission import require_kind
from realward.rehearsal.ros import require_ros
from realward.rehearsal.ros.wiring import NAMESPACE, Wiring
from realward_sim.arm.twin.so101 import ArmTwin
from realward_sim.interfaces import WiredTwin


class So101Wiring(Wiring):
    """A pseudo-terminal. The cameras and the table's layouts are those of the policy's training."""

    default_policy = "so101"

    policy: str
    moved: str | None
    namespace: str | None
    serial_port: str | None

    @classmethod
    @override
    def private_address(cls, scratch: Path, domain: int) -> dict[str, object]:
        return {"twin_port": scratch / "port"}

    @override
    def connect(self, source: Source | None) -> WiredTwin:
        require_ros()
        from realward.families.arm.wired_twin import ArmRosTwin
        from realward_ros.robots.arm_link import is_live, twin_port

        physics = require_kind(self.twin.build(self.robot, self.seed), ArmTwin)
        port = twin_port(self.serial_port)
        if port.is_symlink() and not (self.serial_port or is_live(port)):
            port.unlink()
        print(f"Its serial port is {port}.")
        return ArmRosTwin(physics, port, self.namespace or NAMESPACE, self.seed)

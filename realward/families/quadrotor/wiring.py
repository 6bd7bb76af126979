"""The Crazyflie's twin, which flies the bundle's own firmware behind its radio's protocol."""

from typing_extensions import override

from realward.artifacts.sources import Source
from realward.families.quadrotor import firmware
from realward.rehearsal.mission import require_kind
from realward.rehearsal.ros.wiring import PlainWiring
from realward.workflows.rehearse import bundle_of
from realward_sim.interfaces import WiredTwin
from realward_sim.quadrotor.twin.crazyflie import CrazyflieTwinSettings
from realward_sim.quadrotor.twin.radio import CrazyflieRadioTwin


class CrazyflieWiring(PlainWiring):
    """CRTP packets, by UDP on loopback."""

    @override
    def connect(self, source: Source | None) -> WiredTwin:
        assert source
        twin = require_kind(self.twin, CrazyflieTwinSettings)
        with bundle_of(source, self.seed, c=True) as bundle:
            app = firmware.compiled_app(bundle)
        return CrazyflieRadioTwin(twin, app, self.port, self.seed)

"""The car's twin, as a ROS 2 base in the town of one of the mission's routes."""

from typing import Annotated

from pydantic import Field, SerializeAsAny
from typing_extensions import override

from realward.artifacts.sources import Source
from realward.experiment.settings import seed_for
from realward.families.car.mission import DriveMission
from realward.rehearsal.mission import Mission, require_kind
from realward.rehearsal.ros import require_ros
from realward.rehearsal.ros.wiring import NAMESPACE, Wiring
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_sim.interfaces import WiredTwin


class CarWiring(Wiring):
    """ROS 2 topics. The car, and the traffic around it, are those that the policy trained with."""

    policy: str
    moved: str | None
    mission: SerializeAsAny[Mission]
    namespace: str | None
    episode: Annotated[int, Field(ge=0)]
    centre_ahead: Annotated[float, Field(gt=-20, lt=20)] | None

    @override
    def connect(self, source: Source | None) -> WiredTwin:
        require_ros()
        from realward.families.car.wired_twin import CarRosTwin

        mission, episode = require_kind(self.mission, DriveMission), self.episode
        seed = seed_for("mission", self.seed)
        if episode >= len(trips := mission.trips(seed)):
            raise InputError(f"episode={episode} counts from 0, and there are {len(trips)} routes.")
        physics = self.twin.build(self.robot, seed_for(f"twin {episode}", self.seed))
        streets, ahead = mission.streets(physics, trips, episode, seed), self.centre_ahead
        return CarRosTwin(
            streets,
            self.namespace or NAMESPACE,
            streets.twin.settings.wheelbase / 2 if ahead is None else ahead,
            lidar=mission.obstacles == "points",
            folder=user_path(self.control) if self.control else None,
        )

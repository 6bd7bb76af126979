"""Runs a bundle under the CARLA leaderboard's own evaluator, 1.0 or 2.x, as a privileged planner.

Give this file as --agent, a bundle's folder as --agent-config, and --track MAP.
"""

from typing import Any

from leaderboard.autoagents.autonomous_agent import AutonomousAgent, Track
from srunner.scenariomanager.carla_data_provider import CarlaDataProvider

from realward_hardware.carla.pilot import Pilot, open_bundle


def get_entry_point() -> str:
    return "RealwardAgent"


class RealwardAgent(AutonomousAgent):  # type: ignore[misc]
    """1.0 calls `setup` first, before there is a world, and 2.x calls `set_global_plan` first."""

    def setup(self, path_to_conf_file: str) -> None:
        self.track = Track.MAP
        self._runner = open_bundle(path_to_conf_file)
        self._pilot: Pilot | None = None

    def set_global_plan(self, global_plan_gps: Any, global_plan_world_coord: Any) -> None:
        super().set_global_plan(global_plan_gps, global_plan_world_coord)
        # The base class keeps a point in 50 m or more, too few to tell the lanes.
        self._dense_plan = [transform for transform, _ in global_plan_world_coord]

    def sensors(self) -> list[dict[str, Any]]:
        """It reads the world itself, but the evaluator calls results with no sensor invalid."""
        return [{"type": "sensor.speedometer", "id": "speed", "reading_frequency": 20}]

    def run_step(self, input_data: Any, timestamp: float) -> Any:
        if self._pilot is None:
            world, car = CarlaDataProvider.get_world(), CarlaDataProvider.get_hero_actor()
            self._pilot = Pilot(self._runner, world, car, self._dense_plan)
        return self._pilot.control(timestamp)

    def destroy(self) -> None:
        self._pilot = None

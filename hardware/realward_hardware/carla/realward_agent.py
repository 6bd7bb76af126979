"""Runs a bundle as a privileged planner, under the CARLA leaderboard's evaluator or Bench2Drive's.

Give this file as --agent, a bundle's folder as --agent-config, and --track MAP.
"""

import argparse
import json
import os
import sys
import types
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from leaderboard.autoagents.autonomous_agent import AutonomousAgent, Track
from srunner.scenariomanager.carla_data_provider import CarlaDataProvider

from realward_hardware.carla.pilot import Pilot, open_bundle
from realward_hardware.user_files import user_path


def get_entry_point() -> str:
    """The name of the agent's class, which the evaluator looks up."""
    return "RealwardAgent"


class RealwardAgent(AutonomousAgent):  # type: ignore[misc]
    """The leaderboard's agent interface around a `Pilot`.

    Leaderboard 1.0 calls `setup` first, before there is a world. 2.x calls `set_global_plan` first.
    """

    _metric_file: Path | None = None

    def setup(self, path_to_conf_file: str) -> None:
        """Load the bundle that --agent-config names."""
        self.track = getattr(Track, _chosen_track())
        folder, route_name = _folder_and_route(path_to_conf_file)
        self._runner = open_bundle(folder)
        self._pilot: Pilot | None = None
        self._metrics: list[Any] = []  # for Bench2Drive's measure of smoothness
        if route_name and hasattr(self, "get_metric_info") and os.environ.get("SAVE_PATH"):
            self._metric_file = Path(os.environ["SAVE_PATH"], route_name, "metric_info.json")

    def set_global_plan(self, global_plan_gps: Any, global_plan_world_coord: Any) -> None:
        """Keep the route at its full density."""
        super().set_global_plan(global_plan_gps, global_plan_world_coord)
        # The base class keeps a point in 50 m or more, too few to tell the lanes.
        self._dense_plan = [transform for transform, _ in global_plan_world_coord]

    def sensors(self) -> list[dict[str, Any]]:
        """A speedometer, which is unused: the evaluator rejects an agent with no sensor."""
        return [{"type": "sensor.speedometer", "id": "speed", "reading_frequency": 20}]

    def run_step(self, input_data: Any, timestamp: float) -> Any:
        """The vehicle's control for this tick."""
        if self._pilot is None:
            world, car = CarlaDataProvider.get_world(), CarlaDataProvider.get_hero_actor()
            self._pilot = Pilot(self._runner, world, car, self._dense_plan)
        if self._metric_file:
            self._metrics.append(self.get_metric_info())
        return self._pilot.control(timestamp)

    def destroy(self) -> None:
        """End the route, and write Bench2Drive's metrics if it asked for them."""
        self._pilot = None
        if self._metric_file:
            self._metric_file.parent.mkdir(parents=True, exist_ok=True)
            self._metric_file.write_text(json.dumps(dict(enumerate(self._metrics))), "utf-8")


def _chosen_track() -> str:
    """The track that the evaluator was started with, since it rejects an agent of any other."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--track", default=os.environ.get("CHALLENGE_TRACK_CODENAME", "MAP"))
    track: str = parser.parse_known_args()[0].track
    if not track.startswith("MAP"):
        print(
            f"Realward's agent reads the world itself, so this is no result of the {track} track."
        )
    return track


def _folder_and_route(config: str) -> tuple[str, str]:
    """Split the config into a folder and a route. Bench2Drive appends +NAME for each route."""
    parts = config.split("+")
    for count in range(len(parts), 0, -1):
        # Unlike pathlib, os.path does not raise once the name has grown too long.
        if os.path.isdir(user_path(folder := "+".join(parts[:count]))):  # noqa: PTH112
            return folder, parts[-1] if count < len(parts) else ""
    return parts[0], ""


class _RouteElement(ElementTree.Element):
    def getchildren(self) -> list[ElementTree.Element]:
        return list(self)


def _parse_routes(file: str) -> Any:
    builder = ElementTree.TreeBuilder(element_factory=_RouteElement)
    return ElementTree.parse(file, ElementTree.XMLParser(target=builder))


# The 2.0, 2.1 and Bench2Drive route parsers call getchildren, which Python 3.9 removed. Evaluators
# import their agent before they read the routes.
if route_parser := sys.modules.get("leaderboard.utils.route_parser"):
    vars(route_parser)["ET"] = types.SimpleNamespace(**vars(ElementTree) | {"parse": _parse_routes})

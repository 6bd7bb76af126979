"""The maps and routes of a task: from its files, or generated towns with random routes."""

import functools
from pathlib import Path

import numpy as np

from realward_hardware.errors import InputError
from realward_hardware.roads.opendrive import parse_map, read_map
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.steering import TIGHTEST, without_tight_ways
from realward_hardware.user_files import user_path
from realward_sim.driving.records import Trip
from realward_sim.driving.route_file import RouteEntry, read_routes
from realward_sim.driving.settings import Driving
from realward_sim.driving.towns import generate_town

DEFAULT_COUNT = 32  # of random routes to score
ROUTES_PER_SCORED_TOWN = 2


@functools.lru_cache(maxsize=64)
def generated_town(seed: int) -> RoadMap:
    """Return the generated town of a seed as a road map."""
    return parse_map(generate_town(seed), f"town-{seed}", synthesise_lights=True)


def map_files(text: str) -> list[Path]:
    """Return the OpenDRIVE files that `task.map` names: one file, or all those in a folder."""
    path = user_path(text)
    if not path.exists():
        raise InputError(f"task.map={text}: there is no such file or folder.")
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.suffix.lower() == ".xodr")
    if not files:
        raise InputError(f"task.map={text}: the folder has no .xodr file.")
    return files


def town_key(name: str) -> str:
    """Normalise a town's name for matching; CARLA's Town01_Opt has the roads of Town01."""
    return name.casefold().removesuffix("_opt")


class RouteList:
    """The routes of `task.routes`, without those whose town a given `task.map` lacks."""

    def __init__(self, driving: Driving) -> None:
        files = [] if driving.map is None else map_files(driving.map)
        self.files = {town_key(file.stem): file for file in files}
        self.path = user_path(str(driving.routes))
        self._all = read_routes(self.path)
        self.entries = [e for e in self._all if not files or town_key(e.town) in self.files]
        self.skipped = len(self._all) - len(self.entries)
        if not self.entries:
            names = ", ".join(file.stem for file in files)
            raise self.mismatch(f"task.map has only {names}. A map's file name is its town")

    def first(self, count: int) -> list[RouteEntry]:
        """Return the first `count` routes, repeating them if there are fewer."""
        return [self.entries[i % len(self.entries)] for i in range(count)]

    def mismatch(self, reason: str) -> InputError:
        """Return the error for a file none of whose towns is available."""
        towns = ", ".join(sorted({entry.town for entry in self._all}))
        return InputError(f"{self.path} has routes for {towns}, but {reason}.")


class Trips:
    """The routes that a task trains and is scored on.

    Files are read, and their routes planned, on construction. `listed` holds the route file's
    trips. `radius` is the car's least turning radius in metres.
    """

    def __init__(self, driving: Driving, radius: float = TIGHTEST) -> None:
        self._radius = radius
        self._driving, self.skipped, self.scenarios = driving, 0, 0
        self.listed: list[Trip] = []
        self._maps: list[RoadMap] = []
        if driving.map is None:
            if driving.routes is not None:
                raise InputError("task.routes needs the map that they are on: add task.map=FILE.")
        elif driving.routes is None:
            self._maps = [self._read(file) for file in map_files(driving.map)]
        else:
            self._plan_listed(RouteList(driving))

    def _read(self, file: Path) -> RoadMap:
        """Read a map without the turns that are too tight for the car, and so for the traffic."""
        return without_tight_ways(read_map(file, synthesise_lights=True), self._radius)

    def _plan_listed(self, routes: RouteList) -> None:
        planners: dict[str, tuple[RoadMap, Planner]] = {}
        for entry in routes.entries:
            if (town := town_key(entry.town)) not in planners:
                road_map = self._read(routes.files[town])
                planners[town] = road_map, Planner(road_map, self._radius)
            road_map, planner = planners[town]
            route = planner.plan(entry.keypoints, f'{routes.path}: <route id="{entry.id}">')
            self.listed.append(Trip(entry.id, road_map, route))
            self.scenarios += len(entry.scenarios)
        self.skipped = routes.skipped

    def for_training(self, seed: int, worlds: int) -> list[Trip]:
        """Return the trips to train on, generating at most one town for each of `worlds`."""
        if self.listed:
            return self.listed
        rng, driving = np.random.default_rng(seed), self._driving
        # Even seeds are training's, and odd ones scoring's.
        towns = min(driving.towns, worlds)
        maps = self._maps or [generated_town(2 * s) for s in _seeds(rng, towns)]
        return self._random(maps, max(towns, len(maps)) * driving.routes_per_town, rng)

    def for_scoring(self, count: int | None, seed: int) -> list[Trip]:
        """Return `count` trips to score: a route file's first, repeated as needed, or random."""
        if self.listed:
            return [self.listed[i % len(self.listed)] for i in range(count or len(self.listed))]
        rng, count = np.random.default_rng(seed), count or DEFAULT_COUNT
        towns = min(-(-count // ROUTES_PER_SCORED_TOWN), self._driving.towns)
        maps = self._maps or [generated_town(2 * s + 1) for s in _seeds(rng, towns)]
        return self._random(maps, count, rng)

    def _random(self, maps: list[RoadMap], count: int, rng: np.random.Generator) -> list[Trip]:
        planners = [Planner(road_map, self._radius) for road_map in maps]
        length = self._driving.route_length
        return [
            Trip(str(i), maps[town], planners[town].random_route(rng, length))
            for i, town in enumerate(np.arange(count) * len(maps) // count)
        ]


def _seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(2**30, size=count).tolist()

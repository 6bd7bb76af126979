"""Which maps and routes a task drives: its files, or generated towns and random routes."""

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
from realward_sim.driving.route_file import read_routes
from realward_sim.driving.settings import Driving
from realward_sim.driving.towns import generate_town

DEFAULT_COUNT = 32  # of random routes to score
ROUTES_PER_SCORED_TOWN = 2


@functools.lru_cache(maxsize=64)
def generated_town(seed: int) -> RoadMap:
    return parse_map(generate_town(seed), f"town-{seed}", synthesise_lights=True)


def map_files(text: str) -> list[Path]:
    path = user_path(text)
    if not path.exists():
        raise InputError(f"task.map={text}: there is no such file or folder.")
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.suffix.lower() == ".xodr")
    if not files:
        raise InputError(f"task.map={text}: the folder has no .xodr file.")
    return files


def _town_key(name: str) -> str:
    """CARLA's Town01_Opt is Town01 in layers."""
    return name.casefold().removesuffix("_opt")


class Trips:
    """Files are read, and their routes planned, at once. `listed` has the route file's trips.

    `radius` is the least, in m, that the car can steer.
    """

    def __init__(self, driving: Driving, radius: float = TIGHTEST) -> None:
        self._radius = radius
        self._driving, self.skipped, self.scenarios = driving, 0, 0
        self.listed: list[Trip] = []
        self._maps: list[RoadMap] = []
        files = [] if driving.map is None else map_files(driving.map)
        if driving.routes is None:
            self._maps = [self._read(file) for file in files]
        elif not files:
            raise InputError("task.routes needs the map that they are on: add task.map=FILE.")
        else:
            self._plan_listed(user_path(driving.routes), files)

    def _read(self, file: Path) -> RoadMap:
        """Traffic follows the links, and cannot steer what the car cannot."""
        return without_tight_ways(read_map(file, synthesise_lights=True), self._radius)

    def _plan_listed(self, path: Path, files: list[Path]) -> None:
        entries, by_town = read_routes(path), {_town_key(file.stem): file for file in files}
        planners: dict[str, tuple[RoadMap, Planner]] = {}
        for entry in entries:
            if (town := _town_key(entry.town)) not in by_town:
                self.skipped += 1
                continue
            if town not in planners:
                road_map = self._read(by_town[town])
                planners[town] = road_map, Planner(road_map, self._radius)
            road_map, planner = planners[town]
            route = planner.plan(entry.keypoints, f'{path}: <route id="{entry.id}">')
            self.listed.append(Trip(entry.id, road_map, route))
            self.scenarios += len(entry.scenarios)
        if not self.listed:
            towns = ", ".join(sorted({entry.town for entry in entries}))
            raise InputError(
                f"{path} has routes for {towns}, but task.map has only "
                f"{', '.join(file.stem for file in files)}. A map's file name is its town."
            )

    def for_training(self, seed: int, worlds: int) -> list[Trip]:
        """No more towns are made than there are `worlds`."""
        if self.listed:
            return self.listed
        rng, driving = np.random.default_rng(seed), self._driving
        # Even seeds are training's, and odd ones scoring's.
        towns = min(driving.towns, worlds)
        maps = self._maps or [generated_town(2 * s) for s in _seeds(rng, towns)]
        return self._random(maps, max(towns, len(maps)) * driving.routes_per_town, rng)

    def for_scoring(self, count: int | None, seed: int) -> list[Trip]:
        """With a route file, its first `count` routes, going round again if it has fewer."""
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

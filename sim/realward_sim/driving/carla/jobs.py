"""Which routes CARLA drives, and how it comes by the town of each."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.opendrive import read_map
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.user_files import user_path
from realward_sim.driving.records import Trip
from realward_sim.driving.route_file import RouteEntry, read_routes
from realward_sim.driving.settings import Driving
from realward_sim.driving.trips import Trips, map_files

Weather = Sequence[tuple[float, dict[str, float]]]  # by percent of the route
_KEYPOINT_GAP = 10  # m


class UnplannableError(InputError):
    """The server's map has no such route, so another try would not help."""


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    town: str
    opendrive: str | None = field(repr=False)  # None for one of the server's own towns
    keypoints: Array
    seed: int = 0
    weather: Weather = ()
    scenarios: tuple[str, ...] = ()

    def trip_on(self, road_map: RoadMap) -> Trip:
        """It is planned on the server's map, whose signals are not those of any file."""
        try:
            route = Planner(road_map).plan(self.keypoints, f"Route {self.name}")
        except InputError as error:
            raise UnplannableError(str(error)) from None
        return Trip(self.name, road_map, route)


def weather_at(weather: Weather, percent: float) -> dict[str, float]:
    rows = sorted(weather, key=lambda row: row[0])
    found = {}
    for name in {name for _, values in rows for name in values}:
        places, levels = zip(*[(at, v[name]) for at, v in rows if name in v], strict=True)
        found[name] = float(np.interp(percent, places, levels))
    return found


def _key(town: str) -> str:
    return town.casefold().removesuffix("_opt")


class RouteList:
    """A route file. With task.map it has the routes that Realward's own simulator would drive."""

    def __init__(self, driving: Driving) -> None:
        self._path = user_path(str(driving.routes))
        files = [] if driving.map is None else map_files(driving.map)
        self._files = {_key(file.stem): file for file in files}
        self._all = read_routes(self._path)
        self.entries = [e for e in self._all if not files or _key(e.town) in self._files]
        self.skipped = len(self._all) - len(self.entries)
        if not self.entries:
            raise self._nothing_fits(f"task.map has only {', '.join(f.stem for f in files)}")

    def jobs(self, entries: Sequence[RouteEntry], towns: Sequence[str]) -> list[Job]:
        """Those whose town the servers have, or else task.map."""
        own = {town.casefold(): town for town in towns}
        wanted = {_key(entry.town) for entry in entries if entry.town.casefold() not in own}
        texts = {key: read_map(self._files[key]).opendrive for key in wanted & self._files.keys()}
        jobs = []
        for entry in entries:
            town = own.get(entry.town.casefold())
            opendrive = None if town else texts.get(_key(entry.town))
            if town or opendrive:
                details = entry.keypoints, 0, entry.weather, entry.scenarios
                jobs.append(Job(entry.id, town or entry.town, opendrive, *details))
        if not jobs:
            raise self._nothing_fits(f"CARLA has only {', '.join(towns) or 'none'}")
        return jobs

    def _nothing_fits(self, reason: str) -> InputError:
        towns = ", ".join(sorted({entry.town for entry in self._all}))
        return InputError(f"{self._path} has routes for {towns}, but {reason}.")


def of_trip(trip: Trip) -> Job:
    line = trip.route.position
    keypoints = np.vstack([line[:-1:_KEYPOINT_GAP], line[-1]])
    return Job(trip.name, trip.road_map.name, trip.road_map.opendrive, keypoints)


def seeded(jobs: Sequence[Job], seed: int) -> list[Job]:
    """A route's traffic then depends on neither its server nor the routes before it."""
    seeds = np.random.default_rng(seed).integers(2**31, size=len(jobs)).tolist()
    return [dataclasses.replace(job, seed=own) for job, own in zip(jobs, seeds, strict=True)]


def for_training(
    driving: Driving, towns: Sequence[str], seed: int, worlds: int
) -> list[Iterator[Job]]:
    """An endless supply for each world."""
    if driving.routes is None:
        jobs = [of_trip(trip) for trip in Trips(driving).for_training(seed, driving.towns)]
    else:
        routes = RouteList(driving)
        jobs = routes.jobs(routes.entries, towns)
    by_name = sorted(jobs, key=lambda job: job.town)
    groups = [list(group) for _, group in itertools.groupby(by_name, lambda job: job.town)]
    return [_supply(groups, np.random.default_rng([seed, world])) for world in range(worlds)]


def _supply(groups: list[list[Job]], rng: np.random.Generator) -> Iterator[Job]:
    """Loading a town is slow, so all its routes are driven before the next."""
    while True:
        for group in rng.permutation(len(groups)):
            for index in rng.permutation(len(groups[group])):
                yield dataclasses.replace(groups[group][index], seed=int(rng.integers(2**31)))

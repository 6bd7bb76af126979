"""The routes that CARLA drives, each with its town."""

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
from realward_sim.driving.records import Trip
from realward_sim.driving.route_file import RouteEntry
from realward_sim.driving.settings import Driving
from realward_sim.driving.trips import RouteList, Trips, town_key

Weather = Sequence[tuple[float, dict[str, float]]]  # by percent of the route
_KEYPOINT_GAP = 10  # m


class UnplannableError(InputError):
    """The route does not exist on the server's map, so retrying would not help."""


@dataclass(frozen=True, eq=False)
class Job:
    """One route to drive in CARLA, as keypoints in a town."""

    name: str
    town: str
    opendrive: str | None = field(repr=False)  # None for one of the server's own towns
    keypoints: Array
    seed: int = 0
    weather: Weather = ()
    scenarios: tuple[str, ...] = ()

    def trip_on(self, road_map: RoadMap) -> Trip:
        """Plan the route on the server's own map, whose signals may differ from any file's."""
        try:
            route = Planner(road_map).plan(self.keypoints, f"Route {self.name}")
        except InputError as error:
            raise UnplannableError(str(error)) from None
        return Trip(self.name, road_map, route)


def weather_at(weather: Weather, percent: float) -> dict[str, float]:
    """Interpolate a route's weather parameters at a percentage of its length."""
    rows = sorted(weather, key=lambda row: row[0])
    found = {}
    for name in {name for _, values in rows for name in values}:
        places, levels = zip(*[(at, v[name]) for at, v in rows if name in v], strict=True)
        found[name] = float(np.interp(percent, places, levels))
    return found


def jobs_for_routes(
    routes: RouteList, entries: Sequence[RouteEntry], towns: Sequence[str]
) -> list[Job]:
    """Return jobs for the entries whose town is among the servers' `towns`, or in `task.map`."""
    own = {town.casefold(): town for town in towns}
    wanted = {town_key(entry.town) for entry in entries if entry.town.casefold() not in own}
    texts = {key: read_map(routes.files[key]).opendrive for key in wanted & routes.files.keys()}
    jobs = []
    for entry in entries:
        town = own.get(entry.town.casefold())
        opendrive = None if town else texts.get(town_key(entry.town))
        if town or opendrive:
            details = entry.keypoints, 0, entry.weather, entry.scenarios
            jobs.append(Job(entry.id, town or entry.town, opendrive, *details))
    if not jobs:
        raise routes.mismatch(f"CARLA has only {', '.join(towns) or 'none'}")
    return jobs


def job_for_trip(trip: Trip) -> Job:
    """Return the job that drives a planned trip on its own OpenDRIVE map."""
    line = trip.route.position
    keypoints = np.vstack([line[:-1:_KEYPOINT_GAP], line[-1]])
    return Job(trip.name, trip.road_map.name, trip.road_map.opendrive, keypoints)


def seeded(jobs: Sequence[Job], seed: int) -> list[Job]:
    """Give each job its own seed, so that its traffic depends on no server or earlier route."""
    seeds = np.random.default_rng(seed).integers(2**31, size=len(jobs)).tolist()
    return [dataclasses.replace(job, seed=own) for job, own in zip(jobs, seeds, strict=True)]


def for_training(
    driving: Driving, towns: Sequence[str], seed: int, worlds: int
) -> list[Iterator[Job]]:
    """Return an endless, shuffled supply of jobs for each world."""
    if driving.routes is None:
        jobs = [job_for_trip(trip) for trip in Trips(driving).for_training(seed, driving.towns)]
    else:
        routes = RouteList(driving)
        jobs = jobs_for_routes(routes, routes.entries, towns)
    by_name = sorted(jobs, key=lambda job: job.town)
    groups = [list(group) for _, group in itertools.groupby(by_name, lambda job: job.town)]
    return [_supply(groups, np.random.default_rng([seed, world])) for world in range(worlds)]


def _supply(groups: list[list[Job]], rng: np.random.Generator) -> Iterator[Job]:
    """Yield jobs town by town, since loading a town is slow."""
    while True:
        for group in rng.permutation(len(groups)):
            for index in rng.permutation(len(groups[group])):
                yield dataclasses.replace(groups[group][index], seed=int(rng.integers(2**31)))

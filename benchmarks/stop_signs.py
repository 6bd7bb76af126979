"""Has the CARLA leaderboard's own stop-sign test watch drives in Realward's simulator.

    python benchmarks/stop_signs.py SCENARIO_RUNNER [--policy carl] [--episodes 64] [KEY=VALUE...]

SCENARIO_RUNNER is a checkout of carla-simulator/scenario_runner, on master or leaderboard-2.x. It
needs the carla extra, and `pip install py_trees==0.8.3 shapely six`. Each stop line becomes a sign
with the trigger box that CARLA makes for a lane of that width. KEY=VALUE are keys of `eval`.
"""

import argparse
import functools
import sys
from collections import Counter
from types import SimpleNamespace
from typing import Any
from unittest import mock

import carla
import numpy as np
import torch

from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for
from realward.workflows import evaluate
from realward_hardware.carla.frames import transform_at
from realward_hardware.roads.road_map import RoadMap
from realward_sim.driving import scoring
from realward_sim.driving.records import Drive
from realward_sim.driving.task import DrivingTask

WATCHED = 10.0  # m around a sign; the test ignores a car that is over 4 m away
BOX_SHARE = 0.9  # of the lane's width


class Sign:
    id, type_id = 1, "traffic.stop"

    def __init__(self, pose: Any, half: float) -> None:
        self._pose, self._half = pose, half

    def get_transform(self) -> Any:
        return self._pose

    @property
    def trigger_volume(self) -> Any:
        """A new one each time, since the test moves the one that it is given."""
        return carla.BoundingBox(carla.Location(), carla.Vector3D(self._half, self._half, 1.0))


@functools.cache
def carla_map(road_map: RoadMap) -> Any:
    return carla.Map(road_map.name, road_map.opendrive)


def is_fined(criteria: Any, drive: Drive, index: int, steps: range) -> bool:
    """The test's verdict on these steps of the drive, with a sign at this stop line."""
    road_map, route = drive.trip.road_map, drive.trip.route
    distance, along = route.stop_distance[index], np.arange(len(route.position))
    centre = [np.interp(distance, along, column) for column in route.position.T]
    half = BOX_SHARE * road_map.points.width[route.point[int(distance)]] / 2
    sign = Sign(transform_at(centre, 0.0), half)
    car, heading = SimpleNamespace(), float(route.heading[int(distance)])
    provider = SimpleNamespace(
        get_world=lambda: None,
        get_map=lambda: carla_map(road_map),
        get_all_actors=lambda: [sign],
        get_velocity=lambda actor: actor.speed,
    )
    with mock.patch.object(criteria, "CarlaDataProvider", provider):
        test = criteria.RunningStopTest(car)
        for step in steps:
            x, y, car.speed = drive.trace[step]
            pose = transform_at((x, y, centre[2]), heading)
            car.get_transform, car.get_location = lambda p=pose: p, lambda p=pose: p.location
            car.get_velocity = lambda p=pose: p.get_forward_vector() * car.speed
            test.update()
    return bool(test.actual_value)


def passes(drive: Drive) -> list[tuple[int, range]]:
    """Each stop sign that the car left behind, with the steps in which it was near."""
    route, found = drive.trip.route, []
    trace = np.array(drive.trace)[:, :2]
    # A route may come by one place twice, so the car is followed along it.
    progress, at = [], 0
    for place in trace:
        at += int(np.hypot(*(route.position[at : at + 8, :2] - place).T).argmin())
        progress.append(at)
    for index, (distance, signal) in enumerate(
        zip(route.stop_distance, route.stop_signal, strict=True)
    ):
        if not drive.trip.road_map.signals[signal].is_light and progress[-1] > distance + 4:
            first, last = np.searchsorted(progress, [distance - WATCHED, distance + 5])
            found.append((index, range(first, last)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario_runner")
    parser.add_argument("--policy", default="carl")
    parser.add_argument("--episodes", type=int, default=64)
    options, keys = parser.parse_known_args()
    sys.path.insert(0, options.scenario_runner)
    # CARLA's route planner is no part of its wheel, and this test does not use it.
    unused = ("", ".navigation", ".navigation.global_route_planner", ".tools", ".tools.misc")
    sys.modules.update({f"agents{name}": mock.Mock() for name in unused})
    from srunner.scenariomanager.scenarioatomics import atomic_criteria

    job = evaluate.parse(Keys.parse([f"policy={options.policy}", *keys]))
    settings, device = job.settings, torch.device("cpu")
    task = settings.task.build(settings.robot, settings.sim, device)
    assert isinstance(task, DrivingTask)
    controller = job.controller(task.spec, device, None)
    seed = seed_for("evaluation", settings.seed)
    drives = task.drive(task.trips_to_score(options.episodes, seed), controller, seed)

    verdicts: Counter[tuple[bool, bool]] = Counter()
    for drive in drives:
        fines = [e.seconds for e in drive.record.infractions if e.kind == "stop_infraction"]
        for index, steps in passes(drive):
            ours = any(round(seconds * task.driving.rate_hz) - 1 in steps for seconds in fines)
            verdicts[ours, is_fined(atomic_criteria, drive, index, steps)] += 1
    rules = scoring.RULES[task.driving.rules]
    metrics = scoring.metrics([drive.record for drive in drives], rules)
    print(*(f"{name} {value:.4g}" for name, value in metrics.items() if value), sep=", ")
    print(
        f"{verdicts.total()} signs. Fined by both: {verdicts[True, True]}; by Realward alone: "
        f"{verdicts[True, False]}; by the leaderboard alone: {verdicts[False, True]}."
    )


if __name__ == "__main__":
    main()

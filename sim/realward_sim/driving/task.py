"""Following routes through towns, and how a driving policy is scored."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from typing_extensions import override

from realward_hardware.errors import CheckError, InputError
from realward_sim.driving.env import DrivingEnv, driving_spec
from realward_sim.driving.infractions import InfractionLog
from realward_sim.driving.records import Drive, Trip
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.summary import summarise
from realward_sim.driving.trips import Trips
from realward_sim.interfaces import (
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    SimSettings,
    Task,
    TaskSettings,
)
from realward_sim.interfaces.graphs import HOST

MAX_SCORED_METRES = 5e6


def require_car(robot: Component, driving: Driving) -> CarSettings:
    """Return `robot` as a car, or raise InputError if it is none or its delay is too long."""
    if not isinstance(robot, CarSettings):
        raise InputError(f"The driving task cannot drive a {robot.kind}. Use robot=car.")
    if robot.delay[1] * driving.rate_hz > 1 + 1e-9:
        raise InputError(
            f"robot.delay reaches {robot.delay[1]:g} s, which is more than one step at "
            f"task.rate_hz={driving.rate_hz:g}. Move the rest into the lags."
        )
    return robot


class DrivingTaskSettings(TaskSettings, Driving):
    """The config of the task `driving`."""

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> Task:
        robot = require_car(robot, self)
        if self.traffic is not None:  # refuse before the slow part
            from realward_sim.driving.learned_traffic.planner_file import open_planner
            from realward_sim.driving.learned_traffic.recordings import open_recordings

            open_planner(self.traffic)
            if self.recordings is not None:
                open_recordings(self.recordings)
        elif self.recordings is not None:
            raise InputError(
                "task.recordings is only compared with traffic. Add task.traffic=rules."
            )
        if sim.kind == "carla":
            from realward_sim.driving.carla.task import CarlaTask

            self.require_kernel_terms("sim=carla", "events", "commands", "sensors")
            return CarlaTask(self, robot, sim, device)
        if sim.kind not in ("auto", "warp"):
            raise InputError(f"The driving task does not run on sim={sim.kind}. Use warp or carla.")
        return DrivingTask(self, robot, device)


class DrivingTask(Task):
    """Trains on stretches of routes, and scores whole routes by the leaderboard's rules."""

    def __init__(self, driving: Driving, car: CarSettings, device: torch.device) -> None:
        self.driving, self.car, self.device = driving, car, device
        self.open_bundle: Callable[[Path], Controller] | None = None

    @property
    @override
    def spec(self) -> EnvSpec:
        return driving_spec(self.car, self.driving)

    @functools.cached_property
    def trips(self) -> Trips:
        """The maps and routes that the settings give."""
        return Trips(self.driving, self.car.turning_radius)

    @property
    def default_episodes(self) -> int | None:
        """The number of routes in `task.routes`, if there is such a file."""
        return len(self.trips.listed) or None

    @override
    def make_env(self, num_envs: int, seed: int) -> DrivingEnv:
        trips = self.trips.for_training(seed, num_envs)
        where, planner = (num_envs, seed, self.device), None
        if self.driving.traffic is not None and self.open_bundle and self.device != HOST:
            from realward_sim.driving.learned_traffic.planner_file import open_planner

            if bundled := open_planner(self.driving.traffic):
                planner = self.open_bundle(bundled.folder)
        return DrivingEnv(trips, self.car, self.driving, *where, planner=planner)

    def make_scoring_env(self, num_envs: int, seed: int) -> DrivingEnv:
        """Make training's worlds with no curriculum, for scores that are returns."""
        trips, driving = self.trips.for_training(seed, num_envs), self.driving.without("curriculum")
        return DrivingEnv(trips, self.car, driving, num_envs, seed, self.device)

    def trips_to_score(self, episodes: int, seed: int) -> list[Trip]:
        """Return the routes of an evaluation, or raise InputError if they are too long in all."""
        lengths = [trip.route.length for trip in self.trips.listed] or [self.driving.route_length]
        if episodes * sum(lengths) / len(lengths) > MAX_SCORED_METRES:
            raise InputError(
                f"{episodes:,} such routes are more than the limit of "
                f"{MAX_SCORED_METRES / 1000:,.0f} km for one evaluation. Lower episodes."
            )
        return self.trips.for_scoring(episodes, seed)

    @override
    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        drives = self.drive(self.trips_to_score(episodes, seed), controller, seed)
        notes = ["These scores are from Realward's simulator. They are not CARLA scores."]
        warnings = []
        for road_map in dict.fromkeys(drive.trip.road_map for drive in drives):
            warnings += [f"The map {road_map.name}: {note}" for note in road_map.notes]
        if self.trips.scenarios:
            warnings.append(
                f"The route file's {self.trips.scenarios} scenarios were skipped. The hazards "
                "are those of task.hazards."
            )
        if self.driving.recordings is not None:
            from realward_sim.driving.learned_traffic.recordings import left_out

            notes += left_out(self.driving.recordings)
        evaluation = summarise(drives, self.driving, notes, self.car)
        evaluation.warnings.extend(warnings)
        if self.driving.routes is not None:
            evaluation.metrics["routes_skipped"] = self.trips.skipped
        return evaluation

    def drive(
        self,
        trips: Sequence[Trip],
        controller: Controller,
        seed: int,
        planner: Controller | None = None,
    ) -> list[Drive]:
        """Drive each trip once, in a world of its own, and return what happened."""
        where = len(trips), seed, self.device
        env = DrivingEnv(trips, self.car, self.driving, *where, scoring=True, planner=planner)
        infraction_log, observation = InfractionLog(env.worlds), env.reset()
        controller.start(len(trips))
        while infraction_log.running.any():
            step = env.step(controller.act(observation))
            env.check()
            if step.invalid.any():
                name = trips[int(step.invalid.int().argmax())].name
                raise CheckError(f"On route {name} the policy gave a command that is not finite.")
            infraction_log.update()
            observation = step.observation
        return infraction_log.drives

"""Learning to be traffic, and how a traffic planner is scored."""

import dataclasses

import numpy as np
import torch
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_sim.driving.env import DrivingEnv
from realward_sim.driving.expert import Expert
from realward_sim.driving.learned_traffic import envs, metrics
from realward_sim.driving.learned_traffic.critical_vehicles import TRAINING
from realward_sim.driving.learned_traffic.logs import log_traffic
from realward_sim.driving.learned_traffic.recordings import left_out, open_recordings
from realward_sim.driving.learned_traffic.samples import Samples
from realward_sim.driving.learned_traffic.settings import Traffic
from realward_sim.driving.settings import CarSettings
from realward_sim.driving.summary import summarise
from realward_sim.driving.task import DrivingTask, require_car
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import (
    Component,
    Controller,
    Env,
    EnvSpec,
    Evaluation,
    SimSettings,
    Task,
    TaskSettings,
)
from realward_sim.terms.registry import TABLES

MOMENTS_PER_ROW = 2000  # the most that are recorded, so that a small batch starts quickly
MOMENTS_PER_EPISODE = 400  # that are recorded for scoring


class TrafficTaskSettings(TaskSettings, Traffic):
    """The config of the task `traffic`."""

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> "TrafficTask":
        if sim.kind not in ("auto", "warp"):
            raise InputError(
                f"Traffic learns on sim=warp only. To use it with sim={sim.kind}, give its bundle "
                "to a driving policy as task.traffic=BUNDLE."
            )
        return TrafficTask(self, require_car(robot, self), device)


class TrafficTask(Task):
    """Trains a planner for background vehicles, by imitation or in closed loop."""

    def __init__(self, traffic: Traffic, car: CarSettings, device: torch.device) -> None:
        self.traffic, self.car, self.device = traffic, car, device
        self._driving = DrivingTask(traffic, car, device)

    @property
    @override
    def spec(self) -> EnvSpec:
        return envs.RECORDED if self.traffic.stage == "imitation" else envs.CLOSED_LOOP

    @property
    def default_episodes(self) -> int | None:
        """The number of routes in `task.routes`, if there is such a file."""
        return self._driving.default_episodes

    @override
    def make_env(self, num_envs: int, seed: int) -> Env:
        self.traffic.require_kernel_terms("Traffic, whose reward is task.styles,", *TABLES)
        self._check_recordings()
        traffic, trips = self.traffic, self._driving.trips
        if traffic.stage == "closed_loop":
            count = -(-num_envs // TRAINING[0])
            routes = trips.for_training(seed, count)
            worlds = Worlds(routes, self.car, traffic, count, seed, self.device, scoring=False)
            style = traffic.styles[traffic.style]
            return envs.ClosedLoopEnv(worlds, self.car, style, traffic.horizon, num_envs)
        if traffic.recordings is None:
            moments = min(traffic.moments, MOMENTS_PER_ROW * num_envs)
            samples = log_traffic(
                trips.for_training(seed, num_envs), self.car, traffic, moments, seed
            )
        else:
            samples = self._recordings(held_out=False)
        samples = envs.thinned(samples, traffic.standing_share, seed)
        return envs.RecordedEnv(samples, num_envs, seed, self.device)

    def watched(self, controller: Controller, seed: int) -> tuple[Env, Controller]:
        """Return a world whose traffic this planner drives, and the expert to drive its car."""
        trips, where = self._driving.trips.for_training(seed, 1), (1, seed, self.device)
        env = DrivingEnv(trips, self.car, self.traffic, *where, planner=controller)
        return env, Expert(self.car)

    @override
    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score the planner around the expert's car, and against held-out recordings."""
        self._check_recordings()
        trips = self._driving.trips_to_score(episodes, seed)
        drives = self._driving.drive(trips, Expert(self.car), seed, planner=controller)
        note = "The driving scores are the expert's, among vehicles that this policy drives."
        notes = [note, *left_out(self.traffic.recordings)]
        evaluation = summarise(drives, self.traffic, notes, self.car)
        if self.traffic.recordings is None:
            samples = log_traffic(
                trips, self.car, self.traffic, MOMENTS_PER_EPISODE * episodes, seed
            )
        else:
            samples = self._recordings(held_out=True)
        errors = metrics.open_loop(controller, samples, self.device) if len(samples.track) else {}
        if not errors:
            evaluation.warnings.append(
                "No recorded vehicle was held out, so there are no open-loop metrics. "
                "task.held_out=1 scores them all."
            )
        return dataclasses.replace(
            evaluation,
            metrics=evaluation.metrics | errors,
            shortfalls=metrics.shortfalls(evaluation.metrics),
        )

    def _check_recordings(self) -> None:
        """Refuse before the slow part."""
        if self.traffic.recordings is not None:
            open_recordings(self.traffic.recordings)

    def _recordings(self, held_out: bool) -> Samples:
        """Whole vehicles are held out, and always the same ones."""
        samples = open_recordings(str(self.traffic.recordings))
        tracks = np.random.default_rng(0).permutation(np.unique(samples.track))
        count = int(np.ceil(self.traffic.held_out * len(tracks)))
        if self.traffic.held_out < 1:  # one stays to learn from
            count = min(count, len(tracks) - 1)
        kept_back = np.isin(samples.track, tracks[:count])
        if not held_out and kept_back.all():
            raise InputError(
                f"task.held_out={self.traffic.held_out:g} leaves none of the {len(tracks)} "
                f"vehicles in {self.traffic.recordings} to learn from."
            )
        return samples[np.flatnonzero(kept_back == held_out)]

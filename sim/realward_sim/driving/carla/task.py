"""The driving task with CARLA as its simulator."""

import contextlib
import dataclasses
import functools
import json
import os
import shlex
import weakref
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from realward_hardware.errors import CheckError, InputError, missing_extra, suggest
from realward_hardware.user_files import user_path
from realward_sim.driving.carla.settings import CarlaSettings
from realward_sim.driving.env import driving_spec
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.summary import RESULTS, summarise
from realward_sim.driving.trips import RouteList, Trips
from realward_sim.interfaces import Controller, EnvSpec, Evaluation, SimSettings

try:
    import carla
except ImportError as error:
    raise missing_extra("sim=carla", "carla", error) from None

from realward_sim.driving.carla import jobs, launcher
from realward_sim.driving.carla.env import CarlaEnv
from realward_sim.driving.carla.episode import Conditions
from realward_sim.driving.carla.evaluation import RouteRunner
from realward_sim.driving.carla.fleet import Fleet
from realward_sim.driving.carla.journal import (
    FAILURES,
    FOLDER,
    Identity,
    Journal,
    policy_fingerprint,
)


class CarlaTask:
    """The driving task on CARLA servers, scored by the training simulator's referee."""

    def __init__(
        self, driving: Driving, car: CarSettings, sim: SimSettings, device: torch.device
    ) -> None:
        assert isinstance(sim, CarlaSettings)
        if os.name != "posix":
            raise InputError("sim=carla runs on Linux. The server itself may be on Windows.")
        if not sim.servers:
            launcher.require_script()
        presets = [name for name in dir(carla.WeatherParameters) if name[0].isupper()]
        if sim.weather not in (None, *presets):
            raise InputError(
                f"There is no sim.weather={sim.weather}. {suggest(str(sim.weather), presets)}"
            )
        self._conditions, self._device = Conditions(driving, car, sim), device
        self._routes = None if driving.routes is None else RouteList(driving)
        self._envs: weakref.WeakSet[CarlaEnv] = weakref.WeakSet()
        self.output_folder: Path | None = None  # for routes as they finish, and videos

    @functools.cached_property
    def spec(self) -> EnvSpec:
        """The channels and the rate, which are those of the training simulator."""
        return driving_spec(self._conditions.car, self._conditions.driving)

    @property
    def default_episodes(self) -> int | None:
        """The number of routes in the route file, if there is one."""
        return len(self._routes.entries) if self._routes else None

    def make_env(self, num_envs: int, seed: int) -> CarlaEnv:
        """Return a training environment; `num_envs` must equal the number of servers."""
        if num_envs != (servers := self._conditions.sim.count):
            raise InputError(
                f"A CARLA server runs one world, and {num_envs} are wanted of {servers}. To train, "
                f"set algo.num_envs={servers}, or give more servers in sim.servers or sim.start."
            )
        self._free_servers()
        env = CarlaEnv(self._conditions, self.spec, seed, self._device)
        self._envs.add(env)
        return env

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Drive `episodes` routes across the servers, saving each as it finishes."""
        conditions, routes = self._conditions, self._routes
        if conditions.sim.video and self.output_folder is None:
            raise InputError("sim.video=true needs the task's output_folder to be set.")
        radius = conditions.car.turning_radius
        trips = [] if routes else Trips(conditions.driving, radius).for_scoring(episodes, seed)
        answers = policy_fingerprint(controller, self.spec, self._device)
        self._free_servers()
        with contextlib.closing(Fleet(conditions)) as fleet:
            towns, chosen = fleet.connect(), [jobs.job_for_trip(trip) for trip in trips]
            if routes:
                chosen = jobs.jobs_for_routes(routes, routes.first(episodes), towns)
            chosen = jobs.seeded(chosen, seed)
            journal = Journal(self.output_folder, chosen, Identity.of(conditions, chosen, answers))
            if conditions.sim.resume:
                journal.resume(user_path(conditions.sim.resume))
            for failure in fleet.failures:
                journal.add_failure(failure)
            runner = RouteRunner(fleet, chosen, conditions, journal, self._device)
            try:
                runner.run(controller)
            except KeyboardInterrupt:
                raise KeyboardInterrupt(f"Interrupted.{self._resume_hint()}") from None
        evaluation = self._summary(chosen, journal, runner)
        if routes:
            evaluation.metrics["routes_skipped"] = routes.skipped + episodes - len(chosen)
        return evaluation

    def _free_servers(self) -> None:
        """Close earlier environments, since a server can have only one client."""
        for env in self._envs:
            env.close()

    def _resume_hint(self) -> str:
        if self.output_folder is None:
            return ""
        word = shlex.quote(f"sim.resume={self.output_folder}")
        return f" To drive only the remaining routes, run eval with the same keys and {word}"

    def _summary(
        self, chosen: Sequence[jobs.Job], journal: Journal, runner: RouteRunner
    ) -> Evaluation:
        drives = [journal.drives[index] for index in sorted(journal.drives)]
        missing = [i for i in range(len(chosen)) if i not in journal.drives]
        failures = list(runner.unplannable.values())
        if crashed := [chosen[i].name for i in missing if i not in runner.unplannable]:
            failures.append(
                f"The simulator failed, so these routes have no score: {', '.join(crashed)}. "
                f"The last failure: {journal.failures[-1]}{self._resume_hint()}"
            )
        if not drives:
            raise CheckError("\n  ".join(["No route could be driven.", *failures]))
        scenarios = Counter(kind for job in chosen for kind in job.scenarios)
        notes = self._notes(scenarios, journal, runner)
        summary = summarise(drives, self._conditions.driving, notes, self._conditions.car)
        metrics = {k: v for k, v in summary.metrics.items() if not k.startswith("hazards_")} | {
            "routes_unscored": len(missing),
            "simulator_failures": len(journal.failures),
            "scenarios_skipped": scenarios.total(),
        }
        if self._conditions.sim.video:
            metrics["video_frames_dropped"] = runner.dropped_frames
        files = {RESULTS: (json.dumps(journal.results(), indent=2) + "\n").encode()}
        return dataclasses.replace(summary, metrics=metrics, failures=failures, files=files)

    def _notes(self, scenarios: Counter[str], journal: Journal, runner: RouteRunner) -> list[str]:
        driving = self._conditions.driving
        notes = ["Driven in CARLA and refereed by Realward, so not an official leaderboard result."]
        if scenarios:
            listed = ", ".join(f"{count} {kind}" for kind, count in sorted(scenarios.items()))
            notes.append(f"The route file's scenarios were skipped: {listed}.")
        if hazards := driving.hazard_spacing:
            notes.append(
                f"task.hazards do not run in CARLA, and were skipped: {', '.join(hazards)}."
            )
        if driving.pedestrians and runner.steps and not runner.pedestrian_steps:
            notes.append("There were no pedestrians, because no pavement lay near the routes.")
        if runner.unsignalled:
            notes.append(
                f"CARLA placed no light or stop sign in: {', '.join(sorted(runner.unsignalled))}."
            )
        if journal.failures:
            notes.append(
                f"The simulator failed {len(journal.failures)} times, as {FOLDER}/{FAILURES} "
                "lists. No broken-off drive is in the scores."
            )
        return notes

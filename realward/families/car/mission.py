"""A car's rehearsal: drive routes in traffic, and compare with the training simulator's score."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from typing_extensions import override

from realward.artifacts.sources import BundleController
from realward.experiment.settings import seed_for, typed
from realward.families.car.lockstep import CarLockstep
from realward.rehearsal.lockstep import recorded_step
from realward.rehearsal.mission import Mission, TwinMaker, only_injects_faults, require_kind
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Values
from realward_hardware.chunks import PolicyPlayer
from realward_hardware.errors import InputError
from realward_hardware.recording.writer import Recorder
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.car import CarLimits
from realward_hardware.safety.supervisor import Mode
from realward_sim.driving import scoring
from realward_sim.driving.records import Drive, Trip
from realward_sim.driving.settings import CarSettings, Driving, Hazards
from realward_sim.driving.summary import missed_score, route_metrics, summarise
from realward_sim.driving.task import DrivingTask
from realward_sim.driving.trips import Trips
from realward_sim.driving.twin.car import CarTwin
from realward_sim.driving.twin.streets import Streets
from realward_sim.interfaces import Command, Evaluation, IdleKeys, Settings

CPU = torch.device("cpu")
_OF_THE_TASK = {"route_length", "map", "routes", "rules", "vehicles", "pedestrians", "traffic"}
_NOTE = (
    "training_score is the same bundle's on the same routes and seeds in the training simulator, "
    "where it sees through other vehicles. The traffic reacts to each car, so the two drives soon "
    "differ. The twin is a simulation, not a physical car."
)


class Limits(Settings):
    """The supervisor's limits, in m/s, rad/s, m and m/s²."""

    max_speed: PositiveFloat
    max_steering_rate: PositiveFloat
    max_route_error: PositiveFloat
    braking: PositiveFloat


class DriveMission(Mission):
    """Drive routes in traffic, and compare with the training simulator on the same ones."""

    episodes: Annotated[int, Field(ge=1, le=1000)]
    route_length: float
    map: str | None
    routes: str | None
    rules: str | float
    vehicles: int
    pedestrians: int
    traffic: str | None
    hazards: bool
    task: dict[str, Any]
    robot: CarSettings
    obstacles: Literal["points", "boxes"]
    limits: Limits
    max_score_loss: NonNegativeFloat
    min_score: Annotated[float, Field(ge=0, le=100)]

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield [f"task.{key}" for key in _OF_THE_TASK], "the mission has its own key of that name"
        yield ["robot"], "it is the car of training. Change the twin with twin.KEY=VALUE"
        if self.routes is not None:
            yield ["route_length"], "mission.routes gives the routes"
        if only_injects_faults(command):
            scoring_keys = ["episodes", "min_score", "max_score_loss"]
            traffic_keys = ["vehicles", "pedestrians", "traffic", "hazards"]
            yield scoring_keys + traffic_keys, "fault trials run in empty streets, with no score"

    def driving(self) -> Driving:
        """Training's task, with the mission's own routes and traffic."""
        values = {key: value for key, value in self.task.items() if key in Driving.model_fields}
        values |= self.model_dump(include=_OF_THE_TASK) | {"routes_per_town": 1, "recordings": None}
        values |= {} if self.hazards else {"hazards": dict.fromkeys(Hazards.model_fields)}
        return typed(Driving, values, "mission")

    def trips(self, seed: int) -> list[Trip]:
        """The route of each episode."""
        try:
            return Trips(self.driving(), self.robot.turning_radius).for_scoring(self.episodes, seed)
        except InputError as error:
            raise InputError(re.sub(r"\btask\.(?=map|routes)", "mission.", str(error))) from None

    def streets(self, twin: object, trips: Sequence[Trip], episode: int, seed: int) -> Streets:
        """The twin in the town and traffic of one episode."""
        twin = require_kind(twin, CarTwin)
        return Streets(twin, trips[episode], self.driving(), _world_seed(episode, seed))

    @override
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        trips, drives, stops = self.trips(seed), [], []
        limits, policy = CarLimits(**self.limits.model_dump()), PolicyRunner(bundle)
        for episode in range(len(trips)):
            streets = self.streets(make_twin(episode), trips, episode, seed)
            lockstep = CarLockstep(bundle.manifest, streets, limits, self.obstacles == "points")
            stops.append(lockstep.drive(_pilot(policy, lockstep, recorder), recorder))
            drives.append(streets.ego_world.drive)
        return self.judge(bundle, streets.twin.car, drives, stops, seed)

    def judge(
        self, bundle: Bundle, car: CarSettings, drives: list[Drive], stops: list[str], seed: int
    ) -> Evaluation:
        """Score the drives. `stops` has, for each, why the supervisor ended it, if it did."""
        driving = self.driving()
        stopped = [
            f"Route {d.trip.name}: {why}." for d, why in zip(drives, stops, strict=True) if why
        ]
        evaluation = summarise(drives, driving, [_NOTE])
        task, controller = DrivingTask(driving, car, CPU), BundleController(bundle, CPU)
        records = [
            task.drive([drive.trip], controller, _world_seed(number, seed))[0].record
            for number, drive in enumerate(drives)
        ]
        reference = route_metrics(records, scoring.RULES[driving.rules])["driving_score"]
        score = evaluation.metrics["driving_score"]
        first = {
            "driving_score": score,
            "idle_driving_score": evaluation.metrics["idle_driving_score"],
            "training_score": reference,
            "stops": len(stopped),
        }
        failures = stopped + missed_score(first, self.min_score)
        if not score >= reference - self.max_score_loss:
            failures.append(
                f"driving_score is {score:.1f}, more than {self.max_score_loss:g} below the "
                f"training simulator's {reference:.1f}."
            )
        return dataclasses.replace(
            evaluation, metrics=first | evaluation.metrics, failures=failures, shortfalls=[]
        )


def _world_seed(episode: int, seed: int) -> int:
    return seed_for(f"traffic {episode}", seed) % 2**31


def _pilot(
    policy: PolicyRunner, lockstep: CarLockstep, recorder: Recorder | None
) -> Callable[[Values], Values | None]:
    """As in `policy_node`, its memory counts only from when it is in control."""
    player = PolicyPlayer(
        policy.manifest,
        lambda inputs: recorded_step(policy, inputs, recorder, lockstep.time, lockstep.mode),
    )

    def act(inputs: Values) -> Values | None:
        if lockstep.mode is not Mode.ACTIVE:
            policy.reset()
            player.clear()
        return player.step(inputs, lockstep.time, lockstep.time)

    return act

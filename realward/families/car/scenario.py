"""A car through ROS 2: one launch for each route, or for each fault, after which it brakes."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field
from typing_extensions import override

from realward.families.car import drive_file
from realward.families.car.mission import DriveMission
from realward.rehearsal.mission import ALL, STALL, faults_of
from realward.rehearsal.ros import HUNG, KILLED, SLOW
from realward.rehearsal.ros.scenario import Rehearsal, Scenario
from realward.rehearsal.ros.session import LOAD_SECONDS, Launch, Run, Session
from realward.rehearsal.ros.trial import Reaction, Trial
from realward.rehearsal.settings import RehearseSettings
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_sim.driving import records
from realward_sim.driving.twin.car import CarTwin
from realward_sim.interfaces import Command, Evaluation, IdleKeys

ADVISER_FAULTS = (SLOW, HUNG, KILLED)
MAX_REACTION = 0.5  # s: the longest age limit, that of the obstacles, and a little
MAX_ROUTE_SECONDS = 24 * 3600.0  # the referee's own time limit comes first
FAULT_SPEED, FAULT_SECONDS = 5.0, 90.0  # m/s to reach first, and the time for that at a red light
MAX_DRIFT = 0.75  # m across the route while braking: what a lane has to spare
# Traffic would make the policy brake by itself, which could not be told from the safe action.
EMPTY_STREETS = {"vehicles": 0, "pedestrians": 0, "hazards": False}
LONG_ROUTE = {"route_length": 1000.0}  # m, so that it outlasts the adviser's faults


class AdvisedSettings(RehearseSettings):
    """The keys of `rehearse ros=true` for a car, which a slow model may advise."""

    ridden_out = (*ADVISER_FAULTS, STALL)

    adviser: str | None
    adviser_model: str | None
    adviser_url: str | None
    fault_seconds: Annotated[float, Field(gt=0, le=60)]

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield from super().idle_keys(command)
        faults = faults_of(command)
        if not self.adviser:
            yield ["adviser_model", "adviser_url"], "they need adviser=vlm or adviser=remote"
        if not faults & {ALL, *ADVISER_FAULTS}:
            yield ["fault_seconds"], "it acts only with a fault= of a car's adviser"
            if faults and STALL not in faults:
                yield ["adviser", "adviser_model", "adviser_url"], "these faults run without one"


class Drive(Scenario):
    """Drives the mission's routes. After a fault it must brake to rest, within its lane."""

    settings_class, mission_class, twin_class = AdvisedSettings, DriveMission, CarTwin
    faults = (*Scenario.faults, "obstacles_lost")
    stalls_metric, traced = "stalls", ("Speed", "m/s")
    settings: AdvisedSettings
    mission: DriveMission
    twin: CarTwin

    def __init__(self, rehearsal: Rehearsal, bundle: Bundle | None, folder: Path) -> None:
        from realward_ros.robots.advising import model_of  # it needs ROS 2

        super().__init__(rehearsal, bundle, folder)
        adviser = self.settings.adviser
        name, url = self.settings.adviser_model or "", self.settings.adviser_url or ""
        self._model = model_of(adviser, name, url) if adviser else None
        self._adviser = {"adviser": adviser or "none", "model": name, "url": url}
        self._trips = self.mission.trips(self.seed)  # a bad map is bad input, and no failed twin
        self._drives: list[records.Drive] = []

    @override
    def arguments(self) -> dict[str, str]:
        twin, car = self.twin.settings, self.twin.car
        sizes = {"wheelbase": twin.wheelbase, "length": car.length, "width": car.width}
        arguments = {name: str(metres) for name, metres in sizes.items()}
        return arguments | {"obstacles": self.mission.obstacles, "twin_takes": twin.takes}

    @override
    def mission_launches(self, prefix: str) -> list[Launch]:
        names = ["recording", *(f"recording-{n + 1}" for n in range(1, len(self._trips)))]
        return [
            self.launch(f"{prefix}{name}.mcap").changed(self._adviser, episode=number)
            for number, name in enumerate(names)
        ]

    @override
    def perform(self, session: Session, number: int) -> Run:
        reports, record = session.operator.diagnostics, session.scratch / drive_file.NAME
        if self._model:
            session.expect(
                "the adviser answered",
                LOAD_SECONDS,
                lambda: int(reports["inference_node"].get("answers", 0)),
            )
        self.arm(session)
        began = time.monotonic()
        session.expect(
            "the route ended", MAX_ROUTE_SECONDS, lambda: record.exists() or not session.active()
        )
        session.operator.await_report()
        run = session.finish(began)
        if not (run.log["safe"][-1] and run.log["on_floor"][-1]):
            raise CheckError("After Ctrl-C it did not end at rest, with its brakes on.")
        self._drives.append(drive_file.read(session.scratch, self._trips[number]))
        return run

    @override
    def judge(self, runs: Sequence[Run]) -> Evaluation:
        from realward.families.car.adviser_faults import advice_metrics

        assert self.bundle
        faults = [run.reports["driver_node"]["faults"] for run in runs]
        stops = [found and f"the supervisor stopped it: {found}" for found in faults]
        evaluation = self.mission.judge(self.bundle, self.twin.car, self._drives, stops, self.seed)
        if self._model:
            advice = [advice_metrics(run.reports["inference_node"]) for run in runs]
            evaluation.metrics.update({key: max(each[key] for each in advice) for key in advice[0]})
        evaluation.notes.append("The nodes' metrics are those of the worst route.")
        return evaluation

    @override
    def fault_launch(self, recording: str) -> Launch:
        return self.launch(recording).changed(mission=self.mission.model_copy(update=EMPTY_STREETS))

    @override
    def get_moving(self, session: Session) -> None:
        def is_fast() -> bool:
            return float(session.operator.diagnostics["driver_node"]["speed (m/s)"]) > FAULT_SPEED

        session.expect(f"it reached {FAULT_SPEED:g} m/s", FAULT_SECONDS, is_fast)

    @override
    def max_reaction(self, fault: str) -> float:
        return MAX_REACTION

    @override
    def reaction(self, trial: Trial) -> Reaction:
        seconds, failures = super().reaction(trial)
        return seconds, failures + judge_stop(trial)[1]

    @override
    def trial_metrics(self, trial: Trial) -> dict[str, float]:
        return {f"{trial.fault}_metres": judge_stop(trial)[0]}

    @override
    def trace(self, log: dict[str, Array]) -> Array:
        return log["speed"]

    @override
    def ride_out(self, faults: Sequence[str]) -> Evaluation:
        from realward.families.car import adviser_faults

        route = {} if "mission.route_length" in self.rehearsal.given else LONG_ROUTE
        mission = self.mission.model_copy(update=EMPTY_STREETS | route)
        launch = self.launch(f"{faults[0]}.mcap").changed(mission=mission)
        seconds = self.settings.fault_seconds
        return adviser_faults.run_fault_trials(launch, faults, self._model, seconds)


def judge_stop(trial: Trial) -> tuple[float, list[str]]:
    """The metres that the car went after the fault, and what was wrong with its stop."""
    log = {name: rows[trial.log["time"] >= trial.injected_at] for name, rows in trial.log.items()}
    metres = float(np.linalg.norm(np.diff(log["position"], axis=0), axis=1).sum())
    failures = [] if log["on_floor"][-1] else ["it did not come to rest"]
    drift = np.abs(log["offset"] - log["offset"][0]).max()
    if drift > MAX_DRIFT and trial.fault != "link_lost":  # then nothing can steer it
        failures.append(f"it drifted {drift:.1f} m across the route while braking")
    return metres, failures

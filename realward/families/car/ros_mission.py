"""`rehearse ros=true` for a car: one launch for each route, or for each fault."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from realward.families.car import adviser_faults, drive_file
from realward.families.car.mission import DriveMission
from realward.rehearsal.ros import rehearsal
from realward.rehearsal.ros.faults import Trial
from realward.rehearsal.ros.scenarios import Scenario
from realward.rehearsal.ros.session import LOAD_SECONDS, Launch, Session, launched
from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError
from realward_hardware.safety.supervisor import Mode
from realward_ros.node import DIAGNOSTICS_SECONDS
from realward_sim.driving.settings import CarSettings
from realward_sim.interfaces import Evaluation

FAULTS = (*Scenario.faults, "policy_killed", "obstacles_lost")
MAX_REACTION = 0.5  # s: the longest age limit, that of the obstacles, and a little
MAX_ROUTE_SECONDS = 24 * 3600.0  # the referee's own time limit comes first
FAULT_SPEED, FAULT_SECONDS = 5.0, 90.0  # m/s to reach first, and the time for that at a red light
MAX_DRIFT = 0.75  # m across the route while braking: what a lane has to spare
# Traffic would make the policy brake by itself, which could not be told from the safe action.
EMPTY_STREETS = ("mission.vehicles=0", "mission.pedestrians=0", "mission.hazards=false")


def drive(
    launch: Callable[[str], Launch],
    mission: DriveMission,
    bundle: Bundle,
    car: CarSettings,
    seed: int,
) -> Evaluation:
    """`launch` takes the name of a recording."""
    drives, stops, figures = [], [], []
    for episode, trip in enumerate(mission.trips(seed)):
        name = f"recording-{episode + 1}.mcap" if episode else "recording.mcap"
        with launched(_with_keys(launch(name), [f"episode={episode}"])) as session:
            try:
                stop, figure = _drive_once(session)
            except CheckError as error:
                return Evaluation({}, failures=[f"Route {trip.name}: {error}"])
            drives.append(drive_file.read(session.scratch, trip))
        stops.append(stop)
        figures.append(figure)
    evaluation = mission.judge(bundle, car, drives, stops, seed)
    pace = min(figure.pop("real_time_factor") for figure in figures)
    evaluation.metrics["real_time_factor"] = pace
    evaluation.metrics.update({name: max(f[name] for f in figures) for name in figures[0]})
    evaluation.failures.extend(rehearsal.too_slow(pace))
    evaluation.notes.append("The nodes are real. Their figures are those of the worst route.")
    return evaluation


def _drive_once(session: Session) -> tuple[str, dict[str, float]]:
    operator, record = session.operator, session.scratch / drive_file.NAME
    if advised := "inference_node" in session.processes:
        session.expect(
            "the adviser answered",
            LOAD_SECONDS,
            lambda: int(operator.diagnostics["inference_node"].get("answers", 0)),
        )
    session.arm()
    session.expect(
        "the route ended",
        MAX_ROUTE_SECONDS,
        lambda: record.exists() or operator.mode != Mode.ACTIVE.value,
    )
    operator.wait(2 * DIAGNOSTICS_SECONDS)
    report = operator.diagnostics["driver_node"]
    advice = (
        adviser_faults.advice_figures(operator.diagnostics["inference_node"]) if advised else {}
    )
    stop = report["faults"] and f"the supervisor stopped it: {report['faults']}"
    began, log = (
        next(t for t, mode in operator.modes if mode == Mode.ACTIVE.value),
        session.interrupt(),
    )
    during = log["time"] >= began
    if not (log["safe"][-1] and log["on_floor"][-1]):
        raise CheckError("After Ctrl-C it did not end at rest, with its brakes on.")
    return stop, {
        "real_time_factor": rehearsal.pace_of(log, during),
        "latency_median_ms": float(report["latency p50 (ms)"]),
        "latency_p99_ms": float(report["latency p99 (ms)"]),
        "stalls": int(report["stalls"]),
        **advice,
    }


def run_fault_trials(launches: Sequence[tuple[str, Launch]], limit: float) -> Evaluation:
    quiet = [(fault, in_empty_streets(launch)) for fault, launch in launches]
    return rehearsal.run_fault_trials(quiet, limit, _get_moving, judge_stop)


def in_empty_streets(launch: Launch) -> Launch:
    return _with_keys(launch, EMPTY_STREETS)


def _get_moving(session: Session) -> None:
    def speed() -> float:
        return float(session.operator.diagnostics["driver_node"]["speed (m/s)"])

    session.expect(f"it reached {FAULT_SPEED:g} m/s", FAULT_SECONDS, lambda: speed() > FAULT_SPEED)


def judge_stop(trial: Trial) -> Evaluation:
    log = {name: rows[trial.log["time"] >= trial.injected_at] for name, rows in trial.log.items()}
    metres = float(np.linalg.norm(np.diff(log["position"], axis=0), axis=1).sum())
    failures = [] if log["on_floor"][-1] else ["it did not come to rest"]
    drift = np.abs(log["offset"] - log["offset"][0]).max()
    if drift > MAX_DRIFT and trial.fault != "link_lost":  # then nothing can steer it
        failures.append(f"it drifted {drift:.1f} m across the route while braking")
    return Evaluation(
        {f"{trial.fault}_metres": metres}, failures=[f"{trial.fault}: {f}." for f in failures]
    )


def _with_keys(launch: Launch, keys: Sequence[str]) -> Launch:
    return dataclasses.replace(launch, twin_keys=[*launch.twin_keys, *keys])

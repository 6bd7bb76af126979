"""`rehearse ros=true`: the launch file's own processes, in real time, with or without a fault."""

from collections.abc import Callable, Sequence

import numpy as np

from realward.rehearsal.ros import faults
from realward.rehearsal.ros.scenarios import Scenario
from realward.rehearsal.ros.session import Launch, Session, launched
from realward_hardware.channels import Array, Values
from realward_hardware.errors import CheckError
from realward_sim.interfaces import Evaluation, Plot, Series

MIN_PACE = 0.95  # simulated seconds per second
TWIN_NOTE = "The nodes and the wire protocol are real. The robot is a simulation."


def drive(launch: Launch, scenario: Scenario, seed: int) -> Evaluation:
    with launched(launch) as session:
        try:
            session.arm()
            scenario.perform(session, seed)
            report = session.operator.diagnostics["driver_node"]
            policy = session.operator.diagnostics["policy_node"]
            log = session.interrupt()
            last_faults = session.operator.diagnostics["driver_node"]["faults"]
        except CheckError as error:
            return Evaluation({}, failures=[str(error)])
    evaluation = scenario.judge(log, session.sent)
    during = (log["time"] >= scenario.began) & (log["time"] <= scenario.ended)
    pace = pace_of(log, during)
    stopped = report["mode"] != "active"
    evaluation.metrics.update(
        seconds=scenario.silent_at - scenario.began,
        stops=int(stopped),
        real_time_factor=pace,
        driver_overruns=int(report["overruns"]),
    )
    if "stalls" in report:
        evaluation.metrics["stalls_ridden_out"] = int(report["stalls"])
    if policy:
        evaluation.metrics.update(
            policy_overruns=int(policy["overruns"]),
            latency_median_ms=float(report["latency p50 (ms)"]),
            latency_p99_ms=float(report["latency p99 (ms)"]),
        )
    if stopped:
        evaluation.failures.insert(0, f"The supervisor stopped it: {report['faults']}.")
    elif last_faults:
        evaluation.failures.insert(0, f"On its way down, the supervisor stopped it: {last_faults}.")
    evaluation.failures.extend(too_slow(pace))
    evaluation.notes.append(TWIN_NOTE)
    return evaluation


def pace_of(log: Values, during: Array) -> float:
    return float(np.ptp(log["simulated"][during]) / np.ptp(log["time"][during]))


def too_slow(pace: float) -> list[str]:
    if pace < MIN_PACE:
        return [f"The twin ran at {pace:.0%} of real time: the machine is busy."]
    return []


def run_fault_trials(
    launches: Sequence[tuple[str, Launch]],
    limit: float,
    get_moving: Callable[[Session], None] = faults.follow_cmd_vel,
    judge_further: Callable[[faults.Trial], Evaluation] = lambda _: Evaluation({}),
    sudden_limit: float | None = None,
) -> Evaluation:
    """Each fault gets a launch of its own. `sudden_limit` is for an emergency stop or a NaN."""
    reactions, failures, notes, series = {}, [], [], []
    figures: dict[str, float] = {}
    title, unit = "Height", "m"
    for fault, launch in launches:
        with launched(launch) as session:
            try:
                trial = faults.inject_fault(session, fault, get_moving)
            except CheckError as error:
                failures.append(f"{fault}: {error}")
                continue
        allowed = sudden_limit if sudden_limit and fault in faults.SUDDEN else limit
        reactions[f"{fault}_seconds"], missed = trial.verdict(allowed)
        further = judge_further(trial)
        failures += missed + further.failures
        figures |= further.metrics
        notes.append(f"{fault}: the driver said '{trial.said}'.")
        since = trial.log["time"] - trial.injected_at
        shown = trial.log.get("base_position", trial.log.get("position"))[:, 2]  # type: ignore[index]
        if "speed" in trial.log:
            title, unit, shown = "Speed", "m/s", trial.log["speed"]
        series.append(Series(fault, since[since > -1], shown[since > -1]))
    metrics = {"reaction_seconds": max(reactions.values()), **reactions} if reactions else {}
    plots = [Plot(f"{title} around each fault", "time since the fault (s)", unit, series)]
    notes.append(TWIN_NOTE)
    return Evaluation(metrics | figures, plots if series else [], None, failures, notes)

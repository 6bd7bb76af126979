"""`rehearse ros=true`: the launch file's own processes, in real time, with or without faults."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from realward.experiment.settings import seed_for
from realward.rehearsal.mission import ALL, STALL
from realward.rehearsal.ros import faults
from realward.rehearsal.ros.scenario import Scenario
from realward.rehearsal.ros.session import Run, launched
from realward.rehearsal.ros.stalls import Stalls
from realward.rehearsal.settings import RehearseSettings
from realward_hardware.errors import CheckError, InputError, suggest
from realward_sim.interfaces import Evaluation

MIN_PACE = 0.95  # simulated seconds per second
NOTE = "The nodes and the wire protocol are real. The robot is a simulation."
NO_TF = "tf and tf_static were not published: tf2_msgs comes with ROS 2, but not with its wheels."


def chosen_faults(settings: RehearseSettings, scenario: type[Scenario], robot: str) -> list[str]:
    """The faults that `fault=` names. Raises InputError for one that this robot cannot have."""
    possible, fault = [*scenario.faults, *settings.ridden_out], settings.fault
    if fault is None or fault == ALL:
        return possible if fault else []
    chosen = [fault] if isinstance(fault, str) else list(dict.fromkeys(fault)) or [""]
    for name in (name for name in chosen if name not in possible):
        on_board = name == "policy_killed" and not scenario.policy_node
        cause = ", whose policy runs on board" if on_board else ""
        advice = suggest(name, [*possible, ALL])
        raise InputError(f"fault={name!r} is not possible for a {robot}{cause}. {advice}")
    return chosen


def rehearse(scenario: Scenario) -> Evaluation:
    """Run the mission, or else the faults that were asked for. Stalls need the mission to go on."""
    settings = scenario.rehearsal.settings
    chosen = chosen_faults(settings, type(scenario), str(scenario.rehearsal.robot))
    parts = [] if chosen else [run_mission(scenario)]
    if stopping := [fault for fault in chosen if fault in scenario.faults]:
        parts.append(faults.run_fault_trials(scenario, stopping))
    if own := [fault for fault in chosen if fault not in (*stopping, STALL)]:
        parts.append(scenario.ride_out(own))
    if STALL in chosen:
        stalls = Stalls(settings.stall_seconds, seed_for("stalls", settings.seed))
        parts.append(stalls.judge(run_mission(scenario, stalls, f"{STALL}-" if parts else "")))
    about = [NOTE] if importlib.util.find_spec("tf2_msgs") else [NO_TF, NOTE]
    return Evaluation(
        {name: value for part in parts for name, value in part.metrics.items()},
        [plot for part in parts for plot in part.plots],
        next((part.clips for part in parts if part.clips), []),
        [failure for part in parts for failure in part.failures],
        [*(note for part in parts for note in part.notes), *about],
        warnings=[warning for part in parts for warning in part.warnings],
    )


def run_mission(scenario: Scenario, stalls: Stalls | None = None, prefix: str = "") -> Evaluation:
    """The scenario's verdict, with the nodes' own metrics: those of its worst launch."""
    runs, launches = [], scenario.mission_launches(prefix)
    for number, launch in enumerate(launches):
        with launched(replace(launch, stalls=stalls)) as session:
            try:
                runs.append(scenario.perform(session, number))
            except CheckError as error:
                where = f"Episode {number + 1}: " if len(launches) > 1 else ""
                return Evaluation({}, failures=[f"{where}{error}"])
    evaluation = scenario.judge(runs)
    pace = evaluation.metrics["real_time_factor"] = min(map(_pace_of, runs))
    evaluation.metrics.update(_reported(runs, scenario.stalls_metric))
    if pace < MIN_PACE:
        evaluation.failures.append(f"The twin ran at {pace:.0%} of real time: the machine is busy.")
    return evaluation


def _pace_of(run: Run) -> float:
    return float(np.ptp(run.log["simulated"][run.during]) / np.ptp(run.log["time"][run.during]))


def _reported(runs: Sequence[Run], stalls_metric: str) -> dict[str, float]:
    sources: dict[str, tuple[str, str, type]] = {
        "driver_overruns": ("driver_node", "overruns", int),
        stalls_metric: ("driver_node", "stalls", int),
    }
    if runs[0].reports["policy_node"]:
        sources |= {
            "policy_overruns": ("policy_node", "overruns", int),
            "latency_median_ms": ("driver_node", "latency p50 (ms)", float),
            "latency_p99_ms": ("driver_node", "latency p99 (ms)", float),
        }
    return {
        metric: max(number(run.reports[node][key]) for run in runs)
        for metric, (node, key, number) in sources.items()
        if all(key in run.reports[node] for run in runs)
    }

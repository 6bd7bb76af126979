"""Injects faults into a moving robot, and judges how fast it went safe and whether it stayed."""

import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from realward.rehearsal.lockstep import timed_clip
from realward.rehearsal.ros import HUNG, KILLED, RECORDING, real_time
from realward.rehearsal.ros.scenario import Scenario
from realward.rehearsal.ros.session import LOAD_SECONDS, Session, launched
from realward.rehearsal.ros.trial import ARMED, Trial
from realward_hardware.errors import CheckError
from realward_sim.interfaces import Evaluation, Plot, Series, typical_and_worst

HOLD_SECONDS = 0.75  # for which a fault lasts at least, and for which the robot is watched after it
SHOWN_SECONDS = 1.0  # before each fault, in the plot


def run_fault_trials(scenario: Scenario, faults: Sequence[str]) -> Evaluation:
    """Inject each fault, in a launch of its own unless the robot can be armed again after one."""
    trials, failures = [], []
    for group in [faults] if scenario.rearms else [[fault] for fault in faults]:
        recording = RECORDING if scenario.rearms else f"{group[0]}.mcap"
        with launched(scenario.fault_launch(recording)) as session:
            done, fault = [], group[0]
            try:
                for fault in group:
                    done.append(inject_fault(scenario, session, fault))
                log = session.interrupt()
            except CheckError as error:
                failures.append(f"{fault}: {error}")
                continue
        trials += [replace(trial, log=log) for trial in done]
    evaluation = _judge(scenario, trials) if trials else Evaluation({})
    evaluation.failures[:0] = failures
    return evaluation


def inject_fault(scenario: Scenario, session: Session, fault: str) -> Trial:
    """Get the robot moving, inject the fault, lift it, and try to arm. The log is added later."""
    operator = session.operator
    scenario.arm(session)
    real_time.inject(session.scratch, real_time.WATCH)
    scenario.get_moving(session)
    if not session.active():
        operator.await_report()
        raise CheckError(f"It stopped before {fault} was injected: {operator.says()}")
    injected_at = time.monotonic()
    lift = _strike(scenario, session, fault)
    longest = _limit(scenario, fault) + HOLD_SECONDS
    scenario.keep_going(session, longest, lambda: operator.mode not in ARMED)
    if operator.mode in ARMED:
        raise CheckError(f"The driver did not stop the robot. It says: {operator.says()}")
    left = injected_at + HOLD_SECONDS - time.monotonic()
    scenario.keep_going(session, max(left, HOLD_SECONDS / 2))
    stopped, answer = operator.call("estop") if fault == "estop" else (True, "")
    # Only once the cause is gone can it show that nothing starts again by itself.
    lift()
    if fault in scenario.outages and (node := scenario.policy_node):
        operator.wait(HOLD_SECONDS)  # for a report from after the fault
        session.expect(
            "the policy ran again", LOAD_SECONDS, lambda: operator.says(node) == "running"
        )
    scenario.keep_going(session, HOLD_SECONDS)
    rearmed = operator.call("arm")[0]
    operator.wait(0.2)
    outcome = rearmed, operator.says(), "" if stopped else answer
    ended = time.monotonic() if scenario.rearms else math.inf
    trial = Trial(fault, injected_at, {}, operator.modes, *outcome, ended)
    if fault == "estop" and scenario.rearms:
        released, reason = operator.call("reset_estop")
        if not released:
            raise CheckError(f"The emergency stop could not be reset: {reason}.")
        operator.await_report()
    return trial


def _strike(scenario: Scenario, session: Session, fault: str) -> Callable[[], object]:
    """Cause the fault, and return what lifts it."""
    operator = session.operator
    if fault == "estop":
        operator.send_estop(True)
        return lambda: _release_button(session)
    if fault == "policy_killed" and (node := scenario.policy_node):
        session.processes[node].kill()
        return lambda: session.restart(node)
    if fault in (HUNG, KILLED):
        model = int(operator.diagnostics["inference_node"]["model pid"])
        if fault == KILLED:
            os.kill(model, signal.SIGKILL)
            return lambda: None  # its node starts another
        os.kill(model, signal.SIGSTOP)
        return lambda: os.kill(model, signal.SIGCONT)
    real_time.inject(session.scratch, fault)
    return lambda: real_time.inject(session.scratch, real_time.RECOVER)


def _release_button(session: Session) -> None:
    """Neither of these may end an emergency stop."""
    session.operator.send_estop(False)
    session.operator.call("disarm")


def _limit(scenario: Scenario, fault: str) -> float:
    return scenario.rehearsal.settings.max_reaction or scenario.max_reaction(fault)


def _judge(scenario: Scenario, trials: Sequence[Trial]) -> Evaluation:
    reactions, further, failures, series, clips = {}, dict[str, float](), [], [], []
    for trial in trials:
        fault, since = trial.fault, trial.log["time"] - trial.injected_at
        seconds, missed = trial.verdict(_limit(scenario, fault), scenario.reaction)
        reactions[f"{fault}_seconds"] = seconds
        further |= scenario.trial_metrics(trial)
        failures += [f"{fault}: {failure}." for failure in missed]
        shown = (since > -SHOWN_SECONDS) & (trial.log["time"] <= trial.ended)
        trace = scenario.trace({name: rows[shown] for name, rows in trial.log.items()})
        series.append(Series(fault, since[shown], trace))
        log = {name: rows[shown & trial.log["regular"]] for name, rows in trial.log.items()}
        if scene := scenario.scene(log):
            clips.append(replace(timed_clip(scene, log), start=-SHOWN_SECONDS))
    slowness = [-seconds for seconds in reactions.values()] if clips else []
    clips = typical_and_worst(slowness, clips.__getitem__, "fault", [t.fault for t in trials])
    title, unit = scenario.traced
    plot = Plot(f"{title} around each fault", "time since the fault (s)", unit, series)
    notes = [f"{trial.fault}: the driver said '{trial.said}'." for trial in trials]
    metrics = {"reaction_seconds": max(reactions.values()), **reactions, **further}
    return Evaluation(metrics, [plot], clips, failures, notes)

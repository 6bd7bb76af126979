"""Injects each fault into a moving arm, which should hold still until it is disarmed."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from realward.families.arm.ros_mission import ACTIVE, arm_when_ready
from realward.families.car.faulty_model import HUNG, KILLED
from realward.rehearsal.ros import faults, real_time, rehearsal
from realward.rehearsal.ros.scenarios import Scenario
from realward.rehearsal.ros.session import LOAD_SECONDS, Launch, Session, launched
from realward_hardware.channels import Values
from realward_hardware.errors import CheckError
from realward_hardware.safety.arm import HOLD_SLACK, LINKS
from realward_ros.node import DIAGNOSTICS_SECONDS
from realward_ros.topics.camera import MAX_IMAGE_AGE
from realward_sim.interfaces import Evaluation, Plot, Series

OF_CAMERAS, OF_THE_POLICY = ("stale_sensor", "frozen_camera"), ("policy_killed", HUNG, KILLED)
OF_THE_BUS = ("bad_checksum", "silent_servo", "unplugged")
FAULTS = (*Scenario.faults, "frozen_camera", *OF_THE_POLICY, *OF_THE_BUS)
MAX_REACTION = 0.25  # s, beyond the age limit or the chunk that a fault has to outlast
MOVING_SECONDS, HOLD_SECONDS = 0.8, 0.75
MOVED = 0.02  # rad, by which a goal other than the jaw's must have moved before the fault


@dataclass(frozen=True)
class Trial:
    fault: str
    injected_at: float
    stopped_at: float  # when the driver said so
    ended: float
    rearmed: bool
    said: str
    unconfirmed: str = ""  # the driver's answer to an emergency stop, unless it was a success

    def verdict(self, log: Values, limit: float) -> tuple[float, list[str]]:
        """The seconds until the driver had stopped and no goal moved again, and any failures."""
        times, goal = log["time"], log["joint_goal"]
        moves = times[1:][np.diff(goal, axis=0).any(axis=1) & (times[1:] <= self.ended)]
        seconds = float(moves.max(initial=self.stopped_at) - self.injected_at)
        held = (times > self.injected_at + seconds) & (times <= self.ended)
        before = goal[(times > self.injected_at - MOVING_SECONDS) & (times <= self.injected_at)]
        release = "reset" if self.fault == "estop" else "disarm"
        problems = {
            "it was not moving, so nothing was shown": np.ptp(before[:, LINKS], 0).max() < MOVED,
            f"the driver answered '{self.unconfirmed}'": self.unconfirmed,
            f"the reaction took {seconds:.3f} s, above the limit of {limit:g} s": seconds > limit,
            "it lost its torque": not log["torque_on"][held].all(),
            "it did not hold its pose": held.any()
            and np.abs(log["joint_position"] - goal)[held][-1, :-1].max() > 2 * HOLD_SLACK,
            f"it could be armed again without a {release}": self.rearmed,
        }
        return seconds, [
            f"{self.fault}: {problem}." for problem, found in problems.items() if found
        ]


def run_fault_trials(
    launch: Launch, chosen: Sequence[str], chunk_seconds: float, max_reaction: float | None
) -> Evaluation:
    """In one launch, which also shows that it can be armed again after each."""
    allowances = dict.fromkeys(OF_CAMERAS, MAX_IMAGE_AGE)
    allowances |= dict.fromkeys(OF_THE_POLICY, chunk_seconds)
    limits = {fault: max_reaction or MAX_REACTION + allowances.get(fault, 0) for fault in chosen}
    with launched(launch) as session:
        trials, fault = [], chosen[0]
        try:
            for fault in chosen:
                trials.append(_suffer(session, fault, limits[fault]))
            log = session.interrupt()
        except CheckError as error:
            return Evaluation({}, failures=[f"{fault}: {error}"])
    reactions, failures, series = {}, [], []
    for trial in trials:
        reactions[f"{trial.fault}_seconds"], missed = trial.verdict(log, limits[trial.fault])
        failures += missed
        since = log["time"] - trial.injected_at
        shown = (since > -MOVING_SECONDS) & (log["time"] <= trial.ended)
        goal = log["joint_goal"][shown]
        series.append(Series(trial.fault, since[shown], np.abs(goal - goal[-1]).max(axis=1)))
    plot = Plot(
        "How far the goals were from the held pose", "time since the fault (s)", "rad", series
    )
    notes = [f"{trial.fault}: the driver said '{trial.said}'." for trial in trials]
    metrics = {"reaction_seconds": max(reactions.values()), **reactions}
    return Evaluation(metrics, [plot], None, failures, [*notes, rehearsal.TWIN_NOTE])


def _suffer(session: Session, fault: str, limit: float) -> Trial:
    operator = session.operator
    arm_when_ready(session)
    real_time.inject(session.scratch, real_time.WATCH)
    operator.wait(MOVING_SECONDS)
    faults.require_active(operator, fault)
    injected_at, heard = time.monotonic(), len(operator.modes)
    lift = _strike(session, fault)
    if not operator.wait(limit + HOLD_SECONDS, lambda: operator.mode != ACTIVE):
        raise CheckError(f"The driver did not stop the arm. It says: {operator.says()}")
    operator.wait(HOLD_SECONDS / 2)
    stopped, answer = operator.call("estop") if fault == "estop" else (True, "")
    # Only once the cause is gone can it show that nothing starts again by itself.
    lift()
    operator.wait(HOLD_SECONDS)
    if fault in (*OF_CAMERAS, *OF_THE_POLICY):
        session.expect(
            "the policy ran again",
            LOAD_SECONDS,
            lambda: operator.says("inference_node") == "running",
        )
    rearmed = operator.call("arm")[0] or len(operator.modes) > heard + 1
    operator.wait(0.2)
    times = injected_at, operator.modes[heard][0], time.monotonic()
    trial = Trial(fault, *times, rearmed, operator.says(), "" if stopped else answer)
    if fault == "estop":
        released, reason = operator.call("reset_estop")
        if not released:
            raise CheckError(f"The emergency stop could not be reset: {reason}.")
        operator.wait(2 * DIAGNOSTICS_SECONDS)
    return trial


def _strike(session: Session, fault: str) -> Callable[[], None]:
    """Returns what lifts the fault."""
    model = int(session.operator.diagnostics["inference_node"]["model pid"])
    if fault == "estop":
        session.operator.send_estop(True)
        return lambda: _release_button(session)
    if fault == "policy_killed":
        session.processes["inference_node"].kill()
        return lambda: session.restart("inference_node")
    if fault == KILLED:
        os.kill(model, signal.SIGKILL)
    elif fault == HUNG:
        os.kill(model, signal.SIGSTOP)
        return lambda: os.kill(model, signal.SIGCONT)
    else:
        real_time.inject(session.scratch, fault)
    return lambda: real_time.inject(session.scratch, real_time.RECOVER)


def _release_button(session: Session) -> None:
    """Neither of these may end an emergency stop."""
    session.operator.send_estop(False)
    session.operator.call("disarm")

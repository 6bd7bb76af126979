"""Injects one fault into a moving robot, and judges how fast it went safe and if it stayed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from realward.rehearsal.ros import real_time
from realward.rehearsal.ros.operator import Operator
from realward.rehearsal.ros.session import COMMAND_HZ, START_SECONDS, Session
from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_hardware.safety.supervisor import HALTING, Mode

MOVING = np.array([0.4, 0.1, 0.0, 0.0])
MOVING_SECONDS, HOLD_SECONDS = 1.0, 0.75
ARMED = (Mode.RAMP.value, Mode.ACTIVE.value, HALTING)
SUDDEN = ("estop", "nan_sensor")  # there is nothing to ride out


@dataclass(frozen=True)
class Trial:
    fault: str
    injected_at: float
    log: dict[str, Array]  # the twin's
    modes: list[tuple[float, str]]  # the driver's
    rearmed: bool
    said: str
    unconfirmed: str = ""  # the driver's answer to an emergency stop, unless it was a success

    def verdict(self, limit: float) -> tuple[float, list[str]]:
        """The reaction in seconds, and the reasons for failing."""
        # With the link gone, the driver cannot reach the motors: it can only disarm.
        driver = (
            np.array([t for t, _ in self.modes]),
            np.array([m not in ARMED for _, m in self.modes]),
        )
        twin = self.log["time"], self.log["safe"]
        failures, reaction = [], {}
        watched = {"the driver": driver} | ({} if self.fault == "link_lost" else {"the twin": twin})
        for name, (times, safe) in watched.items():
            later = times >= self.injected_at
            reached = np.flatnonzero(later & safe)
            reaction[name] = times[reached[0]] - self.injected_at if len(reached) else np.inf
            if safe[~later][-1]:
                failures.append(f"{name} was already safe, so nothing was shown")
            elif not len(reached):
                failures.append(f"{name} never reached the safe state")
            elif not safe[reached[0] :].all():
                failures.append(f"{name} left the safe state")
        seconds = float(reaction.get("the twin", reaction["the driver"]))
        if limit < seconds < np.inf:
            failures.append(f"the reaction took {seconds:.3f} s, above the limit of {limit:g} s")
        if self.rearmed:
            release = "reset" if self.fault == "estop" else "disarm"
            failures.append(f"it could be armed again without a {release}")
        if self.unconfirmed:
            failures.append(f"the driver answered '{self.unconfirmed}'")
        return seconds, [f"{self.fault}: {failure}." for failure in failures]


def _keep_asking(session: Session) -> None:
    for _ in range(round(HOLD_SECONDS * COMMAND_HZ)):
        session.operator.send_velocity(MOVING[:3], MOVING[3])
        session.operator.wait(1 / COMMAND_HZ)


def follow_cmd_vel(session: Session) -> None:
    session.drive(MOVING_SECONDS, lambda _: MOVING)


def require_active(operator: Operator, fault: str) -> None:
    if operator.mode != Mode.ACTIVE.value:
        operator.wait(0.5)
        raise CheckError(f"It stopped before {fault} was injected: {operator.says()}")


def inject_fault(
    session: Session, fault: str, get_moving: Callable[[Session], None] = follow_cmd_vel
) -> Trial:
    operator = session.operator
    session.arm()
    real_time.inject(session.scratch, real_time.WATCH)
    get_moving(session)
    require_active(operator, fault)
    injected_at = time.monotonic()
    if fault == "estop":
        operator.send_estop(True)
    elif fault == "policy_killed":
        session.processes["policy_node"].kill()
    else:
        real_time.inject(session.scratch, fault)
    _keep_asking(session)
    unconfirmed = ""
    if fault == "estop":
        stopped, answer = operator.call("estop")
        unconfirmed = "" if stopped else answer
        operator.send_estop(False)
        operator.call("disarm")
    # Only once the cause is gone can it show that nothing starts again by itself.
    real_time.inject(session.scratch, real_time.RECOVER)
    if fault == "policy_killed":
        session.restart("policy_node")
        session.expect(
            "the policy ran again", START_SECONDS, lambda: operator.says("policy_node") == "running"
        )
    _keep_asking(session)
    rearmed, said = operator.call("arm")[0], operator.says()
    operator.wait(0.2)
    log = session.interrupt()
    return Trial(fault, injected_at, log, operator.modes, rearmed, said, unconfirmed)

"""What happened around one fault, and the verdict on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.safety.supervisor import HALTING, Mode

ARMED = (Mode.RAMP.value, Mode.ACTIVE.value, HALTING)
Reaction = tuple[float, list[str]]
"""The seconds from a fault to the safe action, and what was wrong with that action."""


@dataclass(frozen=True)
class Trial:
    """One fault in a moving robot. Times are those of the monotonic clock."""

    fault: str
    injected_at: float
    log: dict[str, Array]  # the twin's
    modes: list[tuple[float, str]]  # the driver's
    rearmed: bool
    said: str
    unconfirmed: str = ""  # the driver's answer to an emergency stop, unless it was a success
    ended: float = np.inf  # if the robot is armed again for another fault, the time before that

    def verdict(
        self, limit: float, expected: Callable[["Trial"], Reaction] | None = None
    ) -> Reaction:
        """The reaction, judged by the `expected` safe action, with every reason for failing."""
        seconds, failures = (expected or stays_safe)(self)
        if limit < seconds < np.inf:
            failures.append(f"the reaction took {seconds:.3f} s, above the limit of {limit:g} s")
        if self.rearmed:
            release = "reset" if self.fault == "estop" else "disarm"
            failures.append(f"it could be armed again without a {release}")
        if self.unconfirmed:
            failures.append(f"the driver answered '{self.unconfirmed}'")
        return seconds, failures


def stays_safe(trial: Trial) -> Reaction:
    """The usual safe action: the driver disarms and the twin turns `safe`, and both stay so."""
    changes, modes = zip(*trial.modes, strict=True)
    watched = {"the driver": (np.array(changes), ~np.isin(modes, ARMED))}
    if trial.fault != "link_lost":  # then the driver cannot reach the motors: it can only disarm
        watched["the twin"] = trial.log["time"], trial.log["safe"]
    failures, seconds = [], np.inf
    for name, (times, safe) in watched.items():
        times, safe = times[times <= trial.ended], safe[times <= trial.ended]
        later = times >= trial.injected_at
        reached = np.flatnonzero(later & safe)
        seconds = float(times[reached[0]] - trial.injected_at) if len(reached) else np.inf
        if safe[~later][-1]:
            failures.append(f"{name} was already safe, so nothing was shown")
        elif not len(reached):
            failures.append(f"{name} never reached the safe state")
        elif not safe[reached[0] :].all():
            failures.append(f"{name} left the safe state")
    return seconds, failures

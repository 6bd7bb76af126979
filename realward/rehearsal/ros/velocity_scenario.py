"""The scenario of a robot that is steered by `cmd_vel`, and stops when that falls silent."""

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from typing_extensions import override

from realward.rehearsal.ros.scenario import Scenario
from realward.rehearsal.ros.session import Run, Session
from realward.rehearsal.ros.trial import Reaction, Trial
from realward_hardware.channels import Array
from realward_hardware.rotations import tilt
from realward_sim.interfaces import Evaluation

COMMAND_HZ = 20
MOVING = np.array([0.4, 0.1, 0.0, 0.0])  # what it is asked for around a fault
SILENT_SECONDS = 3.0  # without cmd_vel, at the end
AT_REST = 0.1  # m/s, on average over the last half second of that silence
UPRIGHT = 0.3  # rad
Plan = Callable[[float], Array]
"""From the seconds since it began to the command: vx, vy, vz and yaw rate."""


class VelocityScenario(Scenario):
    """Follows a plan of velocities, must then stand still, and must end down and upright."""

    velocity: ClassVar[str]  # the name of the twin's velocity, in the frame of cmd_vel
    moving: ClassVar[Array] = MOVING

    @abstractmethod
    def plan(self, session: Session) -> tuple[float, Plan]:
        """The mission's length in seconds, and its commands."""

    @abstractmethod
    def score(self, log: dict[str, Array], run: Run) -> Evaluation:
        """Score the twin's log, which also has the `command` in force and whether `commanded`."""

    @override
    def perform(self, session: Session, number: int) -> Run:
        self.arm(session)
        seconds, plan = self.plan(session)
        began = time.monotonic()
        self._sent = _steer(session, seconds, plan, lambda: not session.active())
        self._silent_at = time.monotonic()
        session.operator.wait(SILENT_SECONDS)
        return session.finish(began)

    @override
    def judge(self, runs: Sequence[Run]) -> Evaluation:
        (run,) = runs
        log = {name: values[run.log["regular"]] for name, values in run.log.items()}
        still = np.zeros(4)
        times, commands = zip((0.0, still), *self._sent, (self._silent_at, still), strict=True)
        log["command"] = np.array(commands)[np.searchsorted(times, log["time"]) - 1]
        log["commanded"] = (log["time"] >= run.began) & (log["time"] <= self._silent_at)
        evaluation = self.score(log, run)
        evaluation.metrics.update(seconds=self._silent_at - run.began, stops=int(run.stopped))
        evaluation.failures[:0] = run.stops
        if not (speed := self._speed(log, run.ended - 0.5, run.ended)) < AT_REST:
            evaluation.failures.append(f"With cmd_vel silent, it still moved at {speed:.2f} m/s.")
        down = log["safe"][-1] and log.get("on_floor", [True])[-1]
        if not down or tilt(log["orientation"][-1]) > UPRIGHT:
            evaluation.failures.append("After Ctrl-C it did not end down and upright.")
        return evaluation

    @override
    def keep_going(
        self, session: Session, seconds: float, until: Callable[[], object] = lambda: False
    ) -> None:
        _steer(session, seconds, lambda _: self.moving, until)

    @override
    def reaction(self, trial: Trial) -> Reaction:
        seconds, failures = super().reaction(trial)
        speed = self._speed(trial.log, trial.injected_at - 0.4, trial.injected_at)
        if not speed > np.linalg.norm(self.moving) / 2:
            failures.append("it was not following cmd_vel, so nothing was shown")
        return seconds, failures

    def _speed(self, log: dict[str, Array], first: float, last: float) -> float:
        between = (log["time"] > first) & (log["time"] < last)
        return float(np.linalg.norm(log[self.velocity][between].mean(axis=0)))


def _steer(
    session: Session, seconds: float, plan: Plan, until: Callable[[], object]
) -> list[tuple[float, Array]]:
    """Send the plan's commands. Returns each, and when it was sent."""
    began, sent = time.monotonic(), []
    while (now := time.monotonic()) < began + seconds and not until():
        command = plan(now - began)
        session.operator.send_velocity(command[:3], command[3])
        sent.append((now, command))
        session.operator.wait(1 / COMMAND_HZ)
    return sent

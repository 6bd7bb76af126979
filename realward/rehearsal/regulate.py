"""The generic mission, for a robot whose twin senses all of the policy's inputs, targets too."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat
from typing_extensions import override

from realward.rehearsal.lockstep import GraphLockstep, stacked
from realward.rehearsal.mission import Mission, TwinMaker, only_injects_faults
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Values
from realward_hardware.drivers import simple
from realward_hardware.errors import InputError
from realward_hardware.plugins import load_plugin, plugin_names
from realward_hardware.recording.writer import Recorder
from realward_hardware.robots import Robot
from realward_hardware.safety.supervisor import Safeguards, Timing
from realward_sim.interfaces import (
    Command,
    Evaluation,
    IdleKeys,
    Plot,
    Series,
    Twin,
    estimates,
    marks,
)

ERROR = "error"
_DRIVERS = "realward.drivers"


class RegulateMission(Mission):
    """Keep the `error` of the twin's `truth()` small, over the second half of each episode."""

    episodes: Annotated[int, Field(ge=1, le=1000)]
    seconds: Annotated[float, Field(ge=1, le=3600)]
    max_error: PositiveFloat | None

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if only_injects_faults(command):
            yield ["episodes", "seconds", "max_error"], "fault trials take the mission's place"
        if command.value("ros"):
            yield ["episodes"], "through ROS 2 there is one episode"

    @override
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        logs, stops = [], []
        for episode in range(self.episodes):
            require_error(twin := make_twin(episode))
            run = GraphLockstep(bundle, twin, *_supervision(twin.robot, bundle), recorder)
            run.step({})
            refusals = run.arm()
            while twin.time < self.seconds and not (refusals or run.faults):
                run.step({})
            logs.append(stacked(run.rows))
            stops += [f"Episode {episode + 1}: {f.message}." for f in (refusals or run.faults)[:1]]
        return self.judge(logs, stops, make_twin, bundle.manifest.rate_hz)

    def judge(
        self, logs: Sequence[Values], stops: list[str], make_twin: TwinMaker, rate_hz: float
    ) -> Evaluation:
        """Score each episode's log beside the same twin at rest. Any of `stops` is a failure."""
        idle = [self._at_rest(make_twin(episode), rate_hz) for episode in range(len(logs))]
        metrics = {ERROR: _settled(logs), marks.IDLE + ERROR: _settled(idle), "stops": len(stops)}
        missed = marks.at_most(metrics, ERROR, self.max_error) if self.max_error else []
        series = [
            Series(label, log["time"] - log["time"][0], log[ERROR], dashed=log is idle[0])
            for label, log in (("policy", logs[0]), ("at rest", idle[0]))
        ]
        plot = Plot("The first episode", "time (s)", ERROR, series)
        failures = stops + (missed or marks.below_idle(metrics, ERROR))
        note = "error is the mean over each episode's second half. The twin is a simulation."
        return Evaluation(metrics, [plot], None, failures, [note])

    def _at_rest(self, twin: Twin, rate_hz: float) -> Values:
        rest, rows = simple.rest_commands(twin.robot.outputs), []
        while twin.time < self.seconds:
            rows.append({ERROR: twin.truth()[ERROR], "time": twin.time})
            twin.advance(rest, 1 / rate_hz)
        return stacked(rows)


def require_error(twin: Twin) -> None:
    """Raises InputError unless the twin gives the one number that this mission scores."""
    truth = twin.truth()
    if ERROR not in truth or np.ndim(truth[ERROR]):
        raise InputError(
            f"mission=regulate needs the twin's truth() to give {ERROR!r}, as one number. It "
            f"gives: {', '.join(f'{k} {np.shape(v)}' for k, v in truth.items())}."
        )


def _settled(logs: Sequence[Values]) -> float:
    return estimates.mean([log[ERROR][len(log[ERROR]) // 2 :].mean() for log in logs], low=0)


def _supervision(robot: Robot, bundle: Bundle) -> tuple[Safeguards, Timing]:
    """Those of the robot's driver. A robot that has none yet has no limits."""
    rate_hz = bundle.manifest.rate_hz
    names = [name for name in (robot.name, robot.family) if name in plugin_names(_DRIVERS)]
    if not names:
        return simple.SimpleSafeguards(robot, {}), simple.timing_for(rate_hz)
    driver = load_plugin(_DRIVERS, names[0])
    if not (isinstance(driver, type) and issubclass(driver, simple.SimpleDriver)):
        raise InputError(f"mission=regulate needs a SimpleDriver, which a {robot.name} lacks.")
    return driver.safeguards(driver.limits), driver.timing(rate_hz)

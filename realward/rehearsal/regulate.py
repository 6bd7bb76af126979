"""The generic mission, for a robot whose twin senses all of the policy's inputs, targets too."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat
from typing_extensions import override

from realward.rehearsal.checked_twin import CheckedTwin
from realward.rehearsal.lockstep import GraphLockstep, stacked, timed_clip
from realward.rehearsal.mission import Mission, TwinMaker, only_injects_faults
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Channel, Values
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
    scene_of,
    typical_and_worst,
)

ERROR = "error"
_DRIVERS = "realward.drivers"


class RegulateMission(Mission):
    """Keep the size of the twin's true `error` small, over the second half of each episode."""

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
        logs, stops, rate_hz = [], [], bundle.manifest.rate_hz
        for episode in range(self.episodes):
            twin = CheckedTwin(make_twin(episode), bundle.manifest.inputs)
            require_error(twin)
            run = GraphLockstep(bundle, twin, *supervision(twin.robot, rate_hz), recorder)
            run.step({})
            refusals = run.arm()
            while twin.time < self.seconds and not (refusals or run.faults):
                run.step({})
            logs.append(stacked(run.rows))
            stops += [f"Episode {episode + 1}: {f.message}." for f in (refusals or run.faults)[:1]]
        return self.judge(logs, stops, make_twin, rate_hz)

    def judge(
        self, logs: Sequence[Values], stops: list[str], make_twin: TwinMaker, rate_hz: float
    ) -> Evaluation:
        """Score each episode's log beside the same twin at rest. Any of `stops` is a failure."""
        twins = [CheckedTwin(make_twin(number)) for number in range(len(logs))]
        idle = [_at_rest(twin, self.seconds, rate_hz) for twin in twins]
        metrics = {ERROR: _settled(logs), marks.IDLE + ERROR: _settled(idle), "stops": len(stops)}
        missed = marks.at_most(metrics, ERROR, self.max_error) if self.max_error else []
        series = [
            Series(label, log["time"] - log["time"][0], error_sizes(log), dashed=log is idle[0])
            for label, log in (("policy", logs[0]), ("at rest", idle[0]))
        ]
        plot = Plot("The first episode", "time (s)", ERROR, series)
        broken = [
            f"Episode {number}: the twin's {ERROR} was NaN or infinite."
            for number, log in enumerate(logs, 1)
            if not np.isfinite(error_sizes(log)).all()
        ]
        failures = stops + (broken or missed or marks.below_idle(metrics, ERROR))
        note = "error is its mean size over each episode's second half. The twin is a simulation."
        scores = [-_settled([log]) for log in logs] if twins[0].scene() else []
        clips = typical_and_worst(scores, lambda n: timed_clip(scene_of(twins[n]), logs[n]))
        return Evaluation(metrics, [plot], clips, failures, [note])


def error_sizes(log: Values) -> Array:
    """The size of each row's `error`: a number without its sign, or a vector's length."""
    error = np.asarray(log[ERROR], float)
    sizes: Array = np.sqrt(np.square(error).sum(axis=tuple(range(1, error.ndim))))
    return sizes


def require_error(twin: Twin) -> None:
    """Raises InputError unless the twin gives the number or vector that this mission scores."""
    truth = twin.truth()
    error = np.asarray(truth.get(ERROR))
    if error.dtype.kind not in "biuf" or not error.size:
        raise InputError(
            f"mission=regulate needs the twin's truth() to give {ERROR!r}, as a number or a "
            f"vector. It gives: {', '.join(f'{k}={v}' for k, v in truth.items()) or 'nothing'}."
        )


def try_out(twin: Twin, inputs: Sequence[Channel], rate_hz: float) -> None:
    """Raises InputError for a mistake that shows in one second at rest, which the twin spends."""
    checked = CheckedTwin(twin, inputs)
    require_error(checked)
    checked.sense()
    _at_rest(checked, 1.0, rate_hz)
    checked.sense()


def _at_rest(twin: Twin, seconds: float, rate_hz: float) -> Values:
    rest, rows = simple.rest_commands(twin.robot.outputs), []
    while twin.time < seconds:
        rows.append({ERROR: twin.truth()[ERROR], "time": twin.time})
        twin.advance(rest, 1 / rate_hz)
    return stacked(rows)


def _settled(logs: Sequence[Values]) -> float:
    sizes = [error_sizes(log) for log in logs]
    return estimates.mean([each[len(each) // 2 :].mean() for each in sizes], low=0)


def supervision(robot: Robot, rate_hz: float) -> tuple[Safeguards, Timing]:
    """Return the safeguards and timing of the robot's driver. Without one, it has no limits."""
    names = [name for name in (robot.name, robot.family) if name in plugin_names(_DRIVERS)]
    if not names:
        return simple.SimpleSafeguards(robot, {}), simple.timing_for(rate_hz)
    driver = load_plugin(_DRIVERS, names[0])
    if not (isinstance(driver, type) and issubclass(driver, simple.SimpleDriver)):
        raise InputError(f"mission=regulate needs a SimpleDriver, which a {robot.name} lacks.")
    return driver.safeguards(driver.limits), driver.timing(rate_hz)

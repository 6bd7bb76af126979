"""Steps a policy and a twin in turn, on the twin's clock, and keeps a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from realward.rehearsal.checked_twin import require_clock
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values
from realward_hardware.control import ControlLoop
from realward_hardware.recording.writer import Recorder
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.supervisor import Fault, Mode, Safeguards, Timing
from realward_sim.interfaces import Clip, Scene, Twin


class Lockstep(ABC):
    """A twin under a supervised policy. Each row holds the true state, and what was then sent."""

    def __init__(self, twin: Twin, rate_hz: float) -> None:
        self.twin, self.rate_hz = twin, rate_hz
        self.rows: list[dict[str, Any]] = []
        self.notes: list[str] = []

    @property
    @abstractmethod
    def faults(self) -> list[Fault]:
        """Why the supervisor stopped the robot, if it did."""

    @abstractmethod
    def arm(self) -> list[Fault]:
        """Hand control to the policy. Returns any reasons for refusing."""

    @abstractmethod
    def disarm(self) -> None:
        """Take control from the policy, as gently as the robot needs."""

    @abstractmethod
    def _advance(self, targets: Values) -> tuple[Values, Values]:
        """Let one period of the policy pass. Returns the readings and the commands."""

    def step(self, targets: Values, **labels: Any) -> Values:
        """Take one step towards `targets`, log it with `labels`, and return the readings."""
        before = {**self.twin.truth(), "time": self.twin.time, **labels}
        sensed, commands = self._advance(targets)
        self.rows.append({**before, **targets, **commands})
        if self.twin.time == self.rows[0]["time"]:  # a mission would wait for it for ever
            require_clock(self.twin, 0.0, len(self.rows) / self.rate_hz)
        return sensed


class GraphLockstep(Lockstep):
    """Runs the bundle's ONNX graph in the robot side's own `ControlLoop`."""

    def __init__(
        self,
        bundle: Bundle,
        twin: Twin,
        safeguards: Safeguards,
        timing: Timing,
        recorder: Recorder | None = None,
        observation_hz: float | None = None,
    ) -> None:
        super().__init__(twin, bundle.manifest.rate_hz)
        self.loop = ControlLoop(
            bundle, twin.robot, safeguards, timing, lambda: twin.time, observation_hz, recorder
        )

    @property
    @override
    def faults(self) -> list[Fault]:
        return self.loop.supervisor.faults

    @override
    def arm(self) -> list[Fault]:
        return self.loop.arm()

    @override
    def disarm(self) -> None:
        self.loop.disarm()

    def _advance(self, targets: Values) -> tuple[Values, Values]:
        sensed = self.twin.sense()
        commands = self.loop.step({**sensed, **targets})
        self.twin.advance(commands, 1 / self.rate_hz)
        return sensed, commands


def stacked(rows: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """A log by name, with one row for each step."""
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def timed_clip(scene: Scene, log: Values) -> Clip:
    """A clip of a log whose rows are evenly spaced in its `time`."""
    seconds = float(np.ptp(log["time"]))
    return Clip(scene, log, (len(log["time"]) - 1) / seconds if seconds else 1.0)


def recorded_step(
    policy: PolicyRunner, inputs: Values, recorder: Recorder | None, now: float, mode: Mode
) -> dict[str, Array]:
    """One step of a policy that a real driver supervises, written to any recording."""
    state, outputs = policy.state, policy.step(inputs)
    if recorder:
        recorder.note_mode(now, mode.value)
        recorder.write_step(now, inputs, state, outputs, dict.fromkeys(inputs, now))
    return outputs

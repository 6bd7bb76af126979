"""A policy and its supervisor, stepped together in one process."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values, require_channels
from realward_hardware.chunks import EARLY, PolicyPlayer
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.supervisor import Fault, Safeguards, Supervisor, Timing
from realward_hardware.velocity_command import HALT_SECONDS, VELOCITY, CommandRamp

if TYPE_CHECKING:
    from realward_hardware.recording.writer import Recorder


class ControlLoop:
    """Steps a bundle's policy under a supervisor. It refuses a bundle made for other channels.

    A `velocity_command` is eased and held to the trained range. With `observation_hz`, the policy
    is shown new readings only that often. The supervisor still gets every reading, at its own age
    limit: a quadrotor's lander cannot fly on slow ones.
    """

    def __init__(
        self,
        bundle: Bundle,
        robot: Robot,
        safeguards: Safeguards,
        timing: Timing,
        clock: Callable[[], float],
        observation_hz: float | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        manifest = self.manifest = bundle.manifest
        if manifest.robot != robot.name:
            raise InputError(f"The bundle is for the robot {manifest.robot!r}, not {robot.name!r}.")
        require_channels(manifest.inputs, robot.inputs, robot.name)
        require_channels(manifest.commands, robot.outputs, robot.name)
        if observation_hz is not None and not 0 < observation_hz <= manifest.rate_hz:
            raise InputError(
                f"observation_hz={observation_hz:g} is not possible: it should be above 0, and at "
                f"most the policy's {manifest.rate_hz:g} Hz."
            )
        self._policy = PolicyRunner(bundle)
        self._player = PolicyPlayer(manifest, self._infer)
        self._recorder = recorder
        self._clock, self._period = clock, 1 / observation_hz if observation_hz else 0.0
        self._arrived = {channel.name: -math.inf for channel in manifest.inputs}
        self._shown: Values = {}
        self._observed_at = self._next_showing = -math.inf
        self._ramp = CommandRamp(manifest) if VELOCITY in self._arrived else None
        self._stall = timing.stall or math.inf
        halt_seconds = HALT_SECONDS if self._ramp else 0.0
        self.supervisor = Supervisor(
            manifest.inputs, robot.outputs, safeguards, timing, clock, halt_seconds
        )

    def arm(self) -> list[Fault]:
        """Arm on the latest readings, with a fresh policy state. Returns any reasons to refuse."""
        refusals = self.supervisor.arm()
        if not refusals:
            self._policy.reset()
            self._player.clear()
            self._next_showing = -math.inf
            if self._ramp:
                self._ramp.reset()
        return refusals

    def disarm(self) -> None:
        """Land, or halt and sink, and then go passive. Go on calling `step` until it has."""
        self.supervisor.disarm()

    def estop(self) -> None:
        """Cut or damp the motors from the next `step` on, until `reset_estop`."""
        self.supervisor.estop()

    def reset_estop(self) -> None:
        """Release the emergency stop. Nothing moves until the next `arm`."""
        self.supervisor.reset_estop()

    def step(self, readings: Values) -> dict[str, Array]:
        """Take whichever readings are new, and return the command for the motors."""
        supervisor, now = self.supervisor, self._clock()
        supervisor.observe(readings)
        self._arrived.update(dict.fromkeys(self._arrived.keys() & readings.keys(), now))
        usable = supervisor.readings()
        # In a stall the last command is held: a policy would wind up on readings that stand still.
        fresh = now - min(self._arrived.values(), default=now) <= self._stall
        if supervisor.armed and fresh and usable.keys() >= self._arrived.keys():
            self._show(usable, now)
            try:
                commands = self._player.step(self._eased(self._shown), self._observed_at, now)
                if commands is None:
                    supervisor.report(Fault("dry", "the action chunk ran out before the next came"))
                else:
                    supervisor.command(commands)
            except Exception as error:  # whatever broke, the motors need their safe command
                supervisor.report(Fault("policy", f"the policy failed: {error}"))
        return supervisor.tick()

    def _eased(self, inputs: Values) -> Values:
        if self._ramp is None:
            return inputs
        halting = self.supervisor.halting
        return {
            **inputs,
            VELOCITY: self._ramp.halt() if halting else self._ramp.step(inputs[VELOCITY]),
        }

    def _infer(self, inputs: Values) -> dict[str, Array]:
        state, outputs = self._policy.state, self._policy.step(inputs)
        if self._recorder:
            now, arrived = self._clock(), dict.fromkeys(self._arrived, self._observed_at)
            self._recorder.note_mode(now, self.supervisor.mode.value)
            self._recorder.write_step(now, inputs, state, outputs, arrived)
        return outputs

    def _show(self, usable: Values, now: float) -> None:
        if now + EARLY / self.manifest.rate_hz < self._next_showing:
            return
        self._shown, self._observed_at = usable, min(self._arrived.values(), default=now)
        on_schedule = now - self._next_showing < self._period
        self._next_showing = (self._next_showing if on_schedule else now) + self._period

"""Flies a twin in lockstep with the on-board app, under the app's own supervisor."""

from typing_extensions import override

from realward.families.quadrotor import firmware
from realward.rehearsal.lockstep import Lockstep
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Values
from realward_hardware.drivers.crazyflie.firmware import limit_parameters
from realward_hardware.drivers.crazyflie.telemetry import on_board
from realward_hardware.errors import InputError
from realward_hardware.recording.writer import Recorder
from realward_hardware.safety.quadrotor import FlightLimits
from realward_hardware.safety.supervisor import Fault
from realward_sim.interfaces import Twin
from realward_sim.quadrotor.twin.board import Board


class FirmwareLockstep(Lockstep):
    """The controller app, compiled for this machine, with a setpoint on every step."""

    def __init__(
        self,
        bundle: Bundle,
        twin: Twin,
        limits: FlightLimits,
        observation_hz: float | None,
        recorder: Recorder | None = None,
    ) -> None:
        if observation_hz is not None:
            raise InputError(
                "On board the policy sees every estimate, so mission.controller=firmware cannot "
                "take mission.observation_hz."
            )
        if recorder:
            raise InputError("To record the firmware, use ros=true: its driver does the recording.")
        super().__init__(twin, bundle.manifest.rate_hz)
        sources = firmware.Sources.of(bundle)
        self.notes = ["The compiled controller app flew, in a stand-in for the firmware."]
        if not sources.are_in(bundle):
            self.notes.append(
                "The bundle's firmware/ is missing, or is not the app that this Realward writes "
                "and flew. Export it again before flashing."
            )
        self._period_ms = sources.period_ms
        self._board, self._armed = Board(sources.compile()), False
        for name, value in (limit_parameters(limits) | {"realward.enable": 1}).items():
            self._board.set(name, value)

    @property
    @override
    def faults(self) -> list[Fault]:
        return [on_board(self._board.reason)] if self._board.reason else []

    def arm(self) -> list[Fault]:
        """Ask to arm. The app judges the start at the first setpoint, and stops if unsafe."""
        self._board.request_arming(True)
        self._armed = True
        return []

    @override
    def disarm(self) -> None:
        self._armed = False

    def _advance(self, targets: Values) -> tuple[Values, Values]:
        if self._armed:
            self._board.follow(targets)
        else:
            self._board.stop()
        sensed = self._board.fly(self.twin, self._period_ms)
        return sensed, {"rotor_thrust": self._board.thrust.copy()}

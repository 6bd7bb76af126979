"""The two things that can fly a quadrotor's rehearsal, each under its own supervisor."""

from typing import Protocol

from realward.families.quadrotor import firmware
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Values
from realward_hardware.control import ControlLoop
from realward_hardware.drivers.crazyflie.firmware import limit_parameters
from realward_hardware.drivers.crazyflie.telemetry import on_board
from realward_hardware.errors import InputError
from realward_hardware.recording.writer import Recorder
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Fault
from realward_sim.interfaces import Twin
from realward_sim.quadrotor.twin.board import Board


class Pilot(Protocol):
    notes: list[str]

    @property
    def faults(self) -> list[Fault]:
        """Why its supervisor stopped the flight, if it did."""

    def arm(self) -> list[Fault]: ...

    def disarm(self) -> None: ...

    def step(self, target: Values) -> tuple[Values, Values]:
        """Fly the twin for one step of the policy. Returns the readings and the commands."""


class GraphPilot:
    """The bundle's ONNX graph, in the Python control loop."""

    def __init__(
        self,
        bundle: Bundle,
        twin: Twin,
        limits: FlightLimits,
        observation_hz: float | None,
        recorder: Recorder | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._twin, safeguards = twin, QuadrotorSafeguards(limits)
        self._loop = ControlLoop(
            bundle, twin.robot, safeguards, TIMING, lambda: twin.time, observation_hz, recorder
        )

    @property
    def faults(self) -> list[Fault]:
        return self._loop.supervisor.faults

    def arm(self) -> list[Fault]:
        return self._loop.arm()

    def disarm(self) -> None:
        self._loop.disarm()

    def step(self, target: Values) -> tuple[Values, Values]:
        sensed = self._twin.sense()
        commands = self._loop.step({**sensed, **target})
        self._twin.advance(commands, 1 / self._loop.manifest.rate_hz)
        return sensed, commands


class FirmwarePilot:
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
        sources = firmware.Sources.of(bundle)
        self.notes = ["The compiled controller app flew, in a stand-in for the firmware."]
        if not sources.are_in(bundle):
            self.notes.append(
                "The bundle's firmware/ is missing, or is not the app that this Realward writes "
                "and flew. Export it again before flashing."
            )
        self._twin, self._period_ms = twin, sources.period_ms
        self._board, self._armed = Board(sources.compile()), False
        for name, value in (limit_parameters(limits) | {"realward.enable": 1}).items():
            self._board.set(name, value)

    @property
    def faults(self) -> list[Fault]:
        return [on_board(self._board.reason)] if self._board.reason else []

    def arm(self) -> list[Fault]:
        """The app judges a start when the first setpoint comes, and stops if it is unsafe."""
        self._board.request_arming(True)
        self._armed = True
        return []

    def disarm(self) -> None:
        self._armed = False

    def step(self, target: Values) -> tuple[Values, Values]:
        if self._armed:
            self._board.follow(target)
        else:
            self._board.stop()
        sensed = self._board.fly(self._twin, self._period_ms)
        return sensed, {"rotor_thrust": self._board.thrust.copy()}

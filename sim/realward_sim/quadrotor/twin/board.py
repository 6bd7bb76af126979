"""A Crazyflie's control board: the compiled controller app, in a stand-in for the firmware."""

import ctypes
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.drivers.crazyflie.firmware import AppMode, Reason
from realward_sim.interfaces import Twin

_PARAMETER_GROUPS = ("realward", "stabilizer")
_LOG_GROUPS = ("realward", "stateEstimate", "gyro", "motor", "kalman", "pm", "supervisor")
_PARAMETER_TYPES = {0x06: ctypes.c_float, 0x08: ctypes.c_uint8, 0x0A: ctypes.c_uint32}
_LOG_TYPES = {1: ctypes.c_uint8, 2: ctypes.c_uint16, 7: ctypes.c_float}
_DISABLE, _ABSOLUTE, _VELOCITY = range(3)  # a setpoint's modes
TARGETS = ("target_position", "target_velocity", "target_acceleration")


@dataclass(frozen=True)
class CompiledApp:
    """The controller app with its policy, compiled for the host."""

    library: bytes  # a shared library for this machine, from `realward.families.quadrotor.firmware`
    period_ms: int  # of its policy


@dataclass(frozen=True)
class Variable:
    """A parameter or log variable of the firmware."""

    type: int  # as the radio's table of contents gives it
    cell: Any  # a ctypes number, in the app's own memory


class _Entry(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("address", ctypes.c_void_p), ("type", ctypes.c_int))


class Board:
    """A board that has just been powered on; `parameters` and `logs` go by their radio names."""

    def __init__(self, app: CompiledApp) -> None:
        # Loaded from a file of its own, so that each board has its own static variables.
        with tempfile.TemporaryDirectory(prefix="realward-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "app.so")
            path.write_bytes(app.library)
            self._c = ctypes.CDLL(str(path))
        self.parameters = self._variables("param", _PARAMETER_GROUPS, _PARAMETER_TYPES)
        self.logs = self._variables("log", _LOG_GROUPS, _LOG_TYPES)
        self.clock = ctypes.c_uint32.in_dll(self._c, "board_now")  # ms
        # Sensors are sampled at least at 200 Hz, and always just before a step of the policy.
        self.sample_ms = max(ms for ms in range(1, 6) if app.period_ms % ms == 0)
        self.thrust: Array = np.zeros(4, np.float32)  # N wanted of each rotor
        self._thrust_pointer = self.thrust.ctypes
        self._c.controllerOutOfTreeInit()

    def _variables(
        self, kind: str, groups: tuple[str, ...], types: dict[int, Any]
    ) -> dict[str, Variable]:
        found = {}
        for group in groups:
            table = ctypes.pointer(_Entry.in_dll(self._c, f"{kind}_{group}"))
            for entry in itertools.takewhile(
                lambda entry: entry.name, map(table.__getitem__, itertools.count())
            ):
                cell = types[entry.type & 0x0F].from_address(entry.address)
                found[f"{group}.{entry.name.decode()}"] = Variable(entry.type, cell)
        return found

    @property
    def mode(self) -> AppMode:
        """The app's current mode."""
        return AppMode(self.logs["realward.mode"].cell.value)

    @property
    def reason(self) -> Reason:
        """The reason that the app reports for its current mode."""
        return Reason(self.logs["realward.reason"].cell.value)

    @property
    def locked(self) -> bool:
        """Whether the firmware has cut the motors until the next restart."""
        return bool(self.logs["supervisor.info"].cell.value & 0x40)

    def set(self, name: str, value: float) -> None:
        """Write a parameter by its name, such as `stabilizer.controller`."""
        self.parameters[name].cell.value = value

    def follow(self, target: Values) -> None:
        """Send a full-state setpoint, from the three `target_` channels."""
        self._setpoint(_ABSOLUTE, np.concatenate([target[name] for name in TARGETS]))

    def follow_velocity(self, velocity: Array) -> None:
        """Send a velocity setpoint, in m/s in the world frame."""
        self._setpoint(_VELOCITY, np.concatenate([np.zeros(3), velocity, np.zeros(3)]))

    def stop(self) -> None:
        """Send a setpoint that asks for no thrust."""
        self._setpoint(_DISABLE, np.zeros(9))

    def _setpoint(self, mode: int, values: Array) -> None:
        self._c.board_setpoint(mode, values.astype(np.float32).ctypes)

    def request_arming(self, wanted: bool) -> None:
        """Ask the supervisor to arm or disarm."""
        self._c.board_arm(int(wanted))

    def emergency_stop(self) -> None:
        """Cut the motors until the next restart."""
        self._c.board_emergency_stop()

    def feed_watchdog(self) -> None:
        """Reset the timer of the emergency-stop watchdog."""
        self._c.crtpSupervisorNotifyEmergencyStopWatchdog()

    def sense(self, readings: Values) -> None:
        """Give the firmware a state estimate, converted to its own order and units."""
        w, x, y, z = readings["orientation"]
        parts = (readings["position"], readings["linear_velocity"], (x, y, z, w))
        values = np.concatenate([*parts, np.degrees(readings["angular_velocity"])])
        self._c.board_sense(values.astype(np.float32).ctypes)

    def run(self, milliseconds: int) -> None:
        """Run the firmware for this long, and update `thrust`."""
        self._c.board_run(milliseconds, self._thrust_pointer)

    def fly(self, twin: Twin, milliseconds: int) -> Values:
        """Close the loop with `twin` for this long, and return the last readings."""
        for start in range(0, milliseconds, self.sample_ms):
            span = min(self.sample_ms, milliseconds - start)
            self.sense(readings := twin.sense())
            self.run(span)
            twin.advance({"rotor_thrust": self.thrust}, span / 1000)
        return readings

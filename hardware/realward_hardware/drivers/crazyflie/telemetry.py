"""What a Crazyflie reports over its link, in our units, and what that says about its health."""

import enum
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.drivers.crazyflie.firmware import AppMode, Reason
from realward_hardware.drivers.crazyflie.link import LogBlocks
from realward_hardware.drivers.crazyflie.outliers import OutlierFilter
from realward_hardware.robots.quadrotor import ROTORS
from realward_hardware.safety.supervisor import Fault

_Code = TypeVar("_Code", bound=enum.IntEnum)
_POSITION, _VELOCITY = (tuple(f"stateEstimate.{v}{axis}" for axis in "xyz") for v in ("", "v"))
_QUATERNION = tuple(f"stateEstimate.q{part}" for part in "wxyz")
_GYRO = tuple(f"gyro.{axis}" for axis in "xyz")  # deg/s
_VARIANCE = tuple(f"kalman.varP{axis}" for axis in "XYZ")  # of the velocity
_THRUST, _PWM = (tuple(f"{group}.m{n}" for n in "1234") for group in ("realward", "motor"))

# A block holds 26 bytes, and 10 ms is the shortest period.
BLOCKS: LogBlocks = {
    "motion": (
        10,
        dict.fromkeys(_POSITION + _VELOCITY, "float")
        | {"realward.mode": "uint8_t", "realward.reason": "uint8_t"},
    ),
    "attitude": (
        10,
        dict.fromkeys(_QUATERNION, "float")
        | dict.fromkeys(_GYRO, "FP16")
        | {"realward.objection": "uint8_t", "supervisor.info": "uint16_t"},
    ),
    "motors": (20, dict.fromkeys(_THRUST, "float") | dict.fromkeys(_PWM, "uint16_t")),
    "health": (
        100,
        dict.fromkeys(("pm.vbat", *_VARIANCE, "realward.floor"), "float")
        | {"realward.setpoints": "uint16_t"},
    ),
}
EXTRAS = (
    Channel("rotor_thrust", (4,), "N", labels=ROTORS),  # zero unless the policy is flying
    Channel("motor_pwm", (4,), "1", labels=ROTORS),  # 0 to 1
    Channel("battery_voltage", (1,), "V"),
)
_READINGS = {
    "position": (_POSITION, 1.0),
    "linear_velocity": (_VELOCITY, 1.0),
    "orientation": (_QUATERNION, 1.0),
    "angular_velocity": (_GYRO, math.pi / 180),
    "rotor_thrust": (_THRUST, 1.0),
    "motor_pwm": (_PWM, 1 / 65535),
    "battery_voltage": (("pm.vbat",), 1.0),
}

TAKE_OFF_VOLTS, LANDING_VOLTS = 3.7, 3.1  # at rest, and under load
LOW_VOLTS = 3.3  # under load: worth a warning
WINDOW = 20  # samples of health: 2 s
MAX_HEALTH_AGE = 1.0  # s
MAX_VARIANCE, MAX_VARIANCE_SPREAD = 0.1, 0.001  # m²/s²
STRAY_SETPOINTS = 3  # over the window: so many may have been under way when they were counted
AUTO_ARMS, CAN_FLY, LOCKED = 1 << 2, 1 << 3, 1 << 6  # bits of supervisor.info
_FIRMWARE_FAULTS = {
    1 << 5: "the firmware finds the vehicle tumbled",
    LOCKED: "the firmware is locked, by an emergency stop or its watchdog: restart the Crazyflie",
    1 << 7: "the firmware has detected a crash: restart the Crazyflie",
    1 << 11: "a deck reports a hardware fault",
}


class Telemetry:
    """The latest values that one connection has logged, and their recent history."""

    def __init__(self) -> None:
        self.heard_at = self.motors_at = self._health_at = -math.inf
        self._values: dict[str, float] = {}
        self._filters: dict[str, OutlierFilter] = defaultdict(OutlierFilter)
        self._volts: deque[float] = deque(maxlen=WINDOW)
        self._variances: deque[list[float]] = deque(maxlen=WINDOW)
        self._strays: deque[int] = deque(maxlen=WINDOW)

    def take(
        self, block: str, values: Mapping[str, float], now: float, sent: int = 0
    ) -> dict[str, Array]:
        """Store a sample and return its readings. `sent` counts this connection's setpoints."""
        if not self._filters[block].passes(values):
            return {}
        self.heard_at = now
        self._values.update(values)
        if block == "motors":
            self.motors_at = now
        if block == "health":
            self._health_at = now
            self._volts.append(values.get("pm.vbat", math.nan))
            self._variances.append([values.get(name, math.nan) for name in _VARIANCE])
            self._strays.append(int(values.get("realward.setpoints", sent)) - sent)
        return {
            channel: np.array([values[name] * scale for name in names], np.float32)
            for channel, (names, scale) in _READINGS.items()
            if names[0] in values
        }

    @property
    def mode(self) -> AppMode | None:
        """The app's mode, or None if it has reported none that is known."""
        return _member(AppMode, self._values.get("realward.mode"))

    @property
    def reason(self) -> Reason | None:
        """Why the app landed or stopped, or None if it has reported no known reason."""
        return _member(Reason, self._values.get("realward.reason"))

    @property
    def volts(self) -> float:
        """The battery's latest voltage, or NaN before the first."""
        return self._volts[-1] if self._volts else math.nan

    @property
    def floor(self) -> float:
        """The floor's z in m, as the app has measured it."""
        return self._values.get("realward.floor", math.nan)

    @property
    def motors_run(self) -> bool:
        """Whether any motor is driven, or has not yet been reported."""
        return any(self._values.get(name, 1) for name in _PWM)

    def warnings(self) -> Iterator[str]:
        """Yield a warning if the battery is nearly low enough for a landing."""
        if self._volts and max(self._volts) < LOW_VOLTS:
            yield f"the battery is at {self.volts:.2f} V; it lands at {LANDING_VOLTS}"

    def has(self, bit: int) -> bool:
        """Return whether a bit of the firmware's `supervisor.info` is set."""
        return bool(int(self._values.get("supervisor.info", 0)) & bit)

    def faults(self, now: float) -> Iterator[Fault]:
        """Yield each reason not to go on flying."""
        if objection := _member(Reason, self._values.get("realward.objection")):
            yield on_board(objection)
        yield from (
            Fault("firmware", text) for bit, text in _FIRMWARE_FAULTS.items() if self.has(bit)
        )
        if now - self._health_at > MAX_HEALTH_AGE:
            yield Fault("silent", "the battery's voltage is not arriving")
        elif not any(volts >= LANDING_VOLTS for volts in self._volts):  # a dip alone is normal
            yield Fault("battery", f"the battery is at {self.volts:.2f} V (limit {LANDING_VOLTS})")

    def not_ready(self) -> Iterator[Fault]:
        """Yield each reason not to take off, beyond `faults`."""
        if self.volts < TAKE_OFF_VOLTS:
            yield Fault(
                "battery", f"the battery is at {self.volts:.2f} V; take-off needs {TAKE_OFF_VOLTS}"
            )
        variances = np.array(self._variances)
        if not (
            len(variances) == WINDOW
            and variances.max() < MAX_VARIANCE
            and np.ptp(variances, axis=0).max() < MAX_VARIANCE_SPREAD
        ):
            yield Fault("estimator", "the estimator has not converged")
        if self.mode is not None and self.mode.flying:
            yield Fault("flying", f"the app is in its mode {self.mode.name.lower()}")
        if self._has_rival():
            yield Fault("commander", "another client or a gamepad is sending it setpoints")

    def _has_rival(self) -> bool:
        """Whether the app has lately counted more setpoints than were sent. Its count wraps."""
        if len(self._strays) < WINDOW:
            return False
        first = self._strays[0]
        gains = [(strays - first + 2**15) % 2**16 - 2**15 for strays in self._strays]
        # Medians, which a count that was garbled or read late does not move.
        quarter = WINDOW // 4
        return bool(np.median(gains[-quarter:]) - np.median(gains[:quarter]) > STRAY_SETPOINTS)


def _member(kind: type[_Code], value: float | None) -> _Code | None:
    """None also for a number that only another version of the app knows."""
    return next((member for member in kind if member == value), None)


def on_board(reason: Reason) -> Fault:
    """Return the fault for a landing or a stop that the app decided on."""
    return Fault(reason.name.lower(), f"on board, {reason.meaning}")

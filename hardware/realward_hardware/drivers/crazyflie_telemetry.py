"""What a Crazyflie reports over its link, in our units, and what that says about its health."""

import enum
import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.drivers.crazyflie_link import LogBlocks
from realward_hardware.firmware import PROTOCOL, AppMode, Reason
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
    "health": (100, dict.fromkeys(("pm.vbat", *_VARIANCE), "float")),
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
WINDOW = 20  # samples of health: 2 s
MAX_HEALTH_AGE = 1.0  # s
MAX_VARIANCE, MAX_VARIANCE_SPREAD = 0.1, 0.001  # m²/s²
KALMAN = "2"  # as stabilizer.estimator
AUTO_ARMS, CAN_FLY = 1 << 2, 1 << 3  # bits of supervisor.info
_TROUBLES = {
    1 << 5: "the firmware finds the vehicle tumbled",
    1 << 6: "the firmware is locked, by an emergency stop or its watchdog: restart the Crazyflie",
    1 << 7: "the firmware has detected a crash: restart the Crazyflie",
    1 << 11: "a deck reports a hardware fault",
}


class Telemetry:
    """Of one connection."""

    def __init__(self) -> None:
        self.heard_at = self._health_at = -math.inf
        self._values: dict[str, float] = {}
        self._volts: deque[float] = deque(maxlen=WINDOW)
        self._variances: deque[list[float]] = deque(maxlen=WINDOW)

    def take(self, block: str, values: Mapping[str, float], now: float) -> dict[str, Array]:
        """Returns the readings in this sample."""
        self.heard_at = now
        self._values.update(values)
        if block == "health":
            self._health_at = now
            self._volts.append(values.get("pm.vbat", math.nan))
            self._variances.append([values.get(name, math.nan) for name in _VARIANCE])
        return {
            channel: np.array([values[name] * scale for name in names], np.float32)
            for channel, (names, scale) in _READINGS.items()
            if names[0] in values
        }

    @property
    def mode(self) -> AppMode | None:
        return _member(AppMode, self._values.get("realward.mode"))

    @property
    def reason(self) -> Reason | None:
        return _member(Reason, self._values.get("realward.reason"))

    @property
    def volts(self) -> float:
        return self._volts[-1] if self._volts else math.nan

    def has(self, bit: int) -> bool:
        return bool(int(self._values.get("supervisor.info", 0)) & bit)

    def faults(self, now: float) -> Iterator[Fault]:
        """Reasons not to go on flying."""
        if objection := _member(Reason, self._values.get("realward.objection")):
            yield on_board(objection)
        yield from (Fault("firmware", text) for bit, text in _TROUBLES.items() if self.has(bit))
        if now - self._health_at > MAX_HEALTH_AGE:
            yield Fault("silent", "the battery's voltage is not arriving")
        elif not any(volts >= LANDING_VOLTS for volts in self._volts):  # a dip alone is normal
            yield Fault("battery", f"the battery is at {self.volts:.2f} V (limit {LANDING_VOLTS})")

    def not_ready(self) -> Iterator[Fault]:
        """Further reasons not to take off."""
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


def _member(kind: type[_Code], value: float | None) -> _Code | None:
    """None also for a number that only another version of the app knows."""
    return next((member for member in kind if member == value), None)


def on_board(reason: Reason) -> Fault:
    return Fault(reason.name.lower(), f"on board, {reason.meaning}")


def wrong_firmware(
    parameters: Mapping[str, str], policy: int, build: int | None
) -> Iterator[Fault]:
    """`policy` and `build` are the ids that the bundle's own app would report."""
    problem = None
    if "realward.protocol" not in parameters:
        problem = "the Crazyflie has no Realward app"
    elif parameters["realward.protocol"] != str(PROTOCOL):
        problem = "the app on board is from another version of Realward"
    elif parameters["realward.policy"] != str(policy):
        problem = "the app on board was made from another policy"
    elif build is not None and parameters["realward.build"] != str(build):
        problem = "the app on board was made for other propellers or another mass"
    if problem:
        yield Fault("app", f"{problem}: build and flash the firmware/ that realward export writes")
    elif parameters["stabilizer.controller"] != parameters["realward.controller"]:
        yield Fault("app", "stabilizer.controller does not select the app: restart the Crazyflie")
    if parameters.get("stabilizer.estimator") != KALMAN:
        yield Fault("estimator", "the Kalman filter is not in use: fit a positioning deck")

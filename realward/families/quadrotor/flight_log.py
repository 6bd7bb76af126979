"""What a quadrotor's log says was asked of its rotors, and when it was in the air."""

import numpy as np

from realward.identification.log import Log, Signal
from realward.identification.windows import usable_spans
from realward_hardware.channels import Array
from realward_hardware.drivers.crazyflie.firmware.app import PROPELLERS
from realward_hardware.errors import InputError
from realward_hardware.rotations import rotated

# The firmware's curves, from platform_defaults_*.h: N of one rotor, by power of its motor's volts.
THRUST_CURVES = {
    "2.1+": (-0.02476538, 0.06523794, -0.02679250, 0.00677679),
    "legacy": (-0.01483074, 0.04724465, -0.01847364, 0.00596092),
    "thrust_upgrade": (0.00672813, 0.01011558, 0.01026320, 0.00283586),
    "brushless": (-0.01405893, 0.04265273, 0.00183278, 0.00205770),
}
CLEAR = 0.15  # m above the floor, where its ground effect has faded
SPINNING = 0.01  # N a rotor, on average
UNSEEN_MARGIN = 2.0  # s after the rotors start and before they stop, where no height says more
UPRIGHT = 0.25  # the least cosine of the tilt


def is_of_pwm(log: Log) -> bool:
    """Whether its motors' commands are known only as PWM, and not in newtons."""
    thrust = log.signals.get("rotor_thrust")
    return "motor_pwm" in log.signals and not (thrust and thrust.values.any())


class FlightLog:
    """A log's rotor commands in newtons, and the `spans` of time in which it flew."""

    def __init__(self, log: Log, propellers: str, assumed_volts: float) -> None:
        self.name, self.notes, found = log.name, list[str](), log.signals
        self.spin, self.felt = log.need("angular_velocity"), found.get("linear_acceleration")
        if not self.felt:
            log.need("linear_acceleration", "linear_velocity")
            log.need("orientation")
        self.orientation = found.get("orientation")
        self.velocity = found.get("linear_velocity") if self.orientation else None
        self.voltage = found.get("battery_voltage")
        self.firmware_limit = PROPELLERS[propellers].max_thrust
        self.thrust = log.need("rotor_thrust", "motor_pwm")
        self.from_pwm = is_of_pwm(log)
        if self.from_pwm:
            self.thrust = self._thrust_of(found["motor_pwm"], propellers, assumed_volts)
        elif "motor_pwm" in found:  # telemetry, and not the commands themselves
            self.thrust = _as_sampled(self.thrust.time, self.thrust.values)
        needed = [self.thrust, self.spin, self.felt, self.orientation, self.velocity]
        time = self.spin.time
        self._clear = self._clear_of_floor(log)
        self.spans = usable_spans(log, time, self._upright_and_spinning(), [s for s in needed if s])
        if "position" not in found:
            self.spans = [(a + UNSEEN_MARGIN, b - UNSEEN_MARGIN) for a, b in self.spans]
            self.notes.append(
                f"The log has no height, so it counts as flying from {UNSEEN_MARGIN:g} s after the "
                "rotors start until as long before they stop."
            )
        flying = np.concatenate([[], *(time[(time >= a) & (time <= b)] for a, b in self.spans)])
        flying = flying[self.in_the_air(flying)]
        if not len(flying):
            raise InputError(f"{log.name} has no stretch of flight under control, without gaps.")
        if np.ptp(self.spin.at(flying), axis=0).max() < 1e-3:
            raise InputError(f"In {log.name} the robot never moved: its gyro does not change.")
        asked = self.thrust.at(flying)
        self.usual_thrust, self.highest_thrust = float(asked.mean()), np.quantile(asked, 0.995)
        self.unevenness = float(np.abs(asked.mean(axis=0) / self.usual_thrust - 1).max())
        self.usual_voltage = float(self.voltage.at(flying).mean()) if self.voltage else 0.0

    def in_the_air(self, times: Array) -> Array:
        """Whether it was clear of the floor at each of these times."""
        return np.asarray(self._clear.at(times)[..., 0] > 0.5)

    def require_like(self, other: "FlightLog") -> None:
        """Raises InputError unless both logs have PWM, or both newtons."""
        if self.from_pwm != other.from_pwm:
            raise InputError(
                f"Of {self.name} and {other.name}, one has PWM and the other newtons. A fit to one "
                "kind cannot be validated on the other."
            )

    def orientation_at(self, times: Array) -> Array:
        """Unit quaternions at these times. Without any in the log, it is taken to be level."""
        if not self.orientation:
            return np.broadcast_to([1.0, 0, 0, 0], (*times.shape, 4))
        between = self.orientation.at(times)
        return between / np.linalg.norm(between, axis=-1, keepdims=True)

    def _thrust_of(self, pwm: Signal, propellers: str, assumed_volts: float) -> Signal:
        """The newtons for which the firmware would have given this PWM."""
        volts = self.voltage.at(pwm.time) if self.voltage else assumed_volts
        if (highest := np.quantile(volts, 0.98)) > 4.6:
            raise InputError(f"{self.name} has {highest:.3g} V, which is no Crazyflie's one cell.")
        if not self.voltage:
            self.notes.append(
                f"The log has no battery voltage, so battery_voltage={assumed_volts:g} was taken, "
                "and the intervals of thrust and torque allow for 0.3 V more or less."
            )
        self.notes.append(f"PWM became newtons by the firmware's curve, with {propellers=}.")
        curve = np.polynomial.Polynomial(THRUST_CURVES[propellers])
        return _as_sampled(pwm.time, curve(pwm.values * volts).clip(0) * (pwm.values > 0))

    def _upright_and_spinning(self) -> Array:
        time = self.spin.time
        # Over a while, since a hard manoeuvre may stop them for a moment.
        spinning = self.thrust.held_between(time[:, None] + [-0.3, 0.3]).mean((1, 2)) > SPINNING
        if not spinning.any():
            raise InputError(
                f"In {self.name} the robot never moved: its motors never ran. If they did, check "
                "the unit of their commands."
            )
        if self.orientation:
            spinning &= rotated(self.orientation.at(time), np.array([0, 0, 1.0]))[:, 2] > UPRIGHT
        return np.asarray(spinning)

    def _clear_of_floor(self, log: Log) -> Signal:
        time, spinning = self.spin.time, self._upright_and_spinning()
        if "position" not in log.signals:
            return Signal(time, np.ones((len(time), 1)))
        height = log.signals["position"].at(time)[:, 2]
        floor = np.median(height[~spinning]) if not spinning.all() else min(height.min(), 0.0)
        if not (spinning & (height > floor + CLEAR)).any():
            raise InputError(
                f"In {log.name} the robot never moved off the floor: upright and with its motors "
                f"running, it was never {CLEAR:g} m above it."
            )
        return Signal(time, (height > floor + CLEAR)[:, None].astype(float))


def _as_sampled(time: Array, values: Array) -> Signal:
    """A sample of a quicker command stands for the time around it, and not for that after it."""
    return Signal(time - Signal(time, values).period / 2, values)

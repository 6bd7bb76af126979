"""Turns a policy's acceleration and steering angle into a CARLA vehicle's controls."""

import math
from typing import Any

import carla
import numpy as np

# A first guess at what each pedal gives when fully down, in m/s^2. Feedback does the rest.
_THROTTLE, _BRAKE = 4.5, 8.0
_RESPONSE = 0.2  # s, the lag that policies expect; feedback does not try to beat it
_TRIM_RATE, _TRIM_LIMIT = 2.5, 5.0  # 1/s and m/s^2
_STANDING = 0.1  # m/s
_HOLD = 0.3  # of the brake, which keeps a standing car from rolling down a hill
_HALF_TRACK = 0.28  # of the wheelbase, for a car


class Pedals:
    """One vehicle's throttle, brake and steering controller. Call `control` before every tick."""

    def __init__(self, physics: Any) -> None:
        self._lock = math.radians(max(wheel.max_steer_angle for wheel in physics.wheels))
        curve = sorted((point.x / 3.6, point.y) for point in physics.steering_curve)  # from km/h
        self._speeds, self._lock_fractions = zip(*(curve or [(0.0, 1.0)]), strict=True)
        self._speed: float | None = None
        self._expected = self._trim = 0.0  # m/s^2

    def control(
        self, acceleration: float, steering_angle: float, speed: float, seconds: float
    ) -> Any:
        """The `carla.VehicleControl` for an acceleration in m/s² and a steering angle in rad.

        `speed` is the forward speed in m/s, and `seconds` is the time since the last call.
        """
        gained = 0.0 if self._speed is None else speed - self._speed
        self._speed = speed
        steer = self._steer(steering_angle, speed)
        if acceleration <= 0 and speed < _STANDING:
            self._expected = self._trim = 0.0
            return carla.VehicleControl(steer=steer, brake=min(_HOLD - acceleration / _BRAKE, 1.0))
        # An integral term on the speed error makes up for drag, engine braking, slopes and gears.
        trim = self._trim + _TRIM_RATE * (self._expected * seconds - gained)
        low, high = min(-_BRAKE - acceleration, 0.0), max(_THROTTLE - acceleration, 0.0)
        self._trim = min(max(trim, low, -_TRIM_LIMIT), high, _TRIM_LIMIT)
        self._expected += (acceleration - self._expected) * -math.expm1(-seconds / _RESPONSE)
        effort = acceleration + self._trim
        return carla.VehicleControl(
            throttle=min(max(effort / _THROTTLE, 0.0), 1.0),
            steer=steer,
            brake=min(max(-effort / _BRAKE, 0.0), 1.0),
        )

    def _steer(self, angle: float, speed: float) -> float:
        """CARLA's steer input: the inner wheel's angle over a lock that narrows with speed."""
        slope = math.tan(abs(angle))
        inner = math.atan2(slope, 1 - _HALF_TRACK * slope)
        lock = self._lock * float(np.interp(abs(speed), self._speeds, self._lock_fractions))
        return -math.copysign(min(inner / max(lock, 1e-3), 1.0), angle)

"""Six STS3215 servos: a proportional loop on whole counts, which sets a DC motor's duty cycle.

The constants are those that Rhoban's BAM project identified for the 7.4 V type.
"""

import math
from collections import deque

import numpy as np

from realward_hardware.channels import Array

COUNT = math.tau / 4096  # rad
DUTY_PER_RAD, MAX_DUTY = 0.166, 0.97  # the first is for each unit of the P register
TORQUE_CONSTANT, RESISTANCE = 1.212, 2.676  # N m/A and ohms, at the output shaft
VISCOUS = 0.06  # N m s/rad
MAX_SPEED = 3400 * COUNT  # rad/s, at which the firmware moves its own set-point
OVERLOAD_SECONDS, PROTECTED_DUTY = 2.0, 0.2


class Motors:
    """The six motors and their supply. They start limp, with the gains that the driver sets."""

    def __init__(
        self,
        voltage: float,
        dead_band: int,
        angles: Array,
        late_steps: int = 0,
        supply_resistance: float = 0.0,
    ) -> None:
        self.unloaded_voltage = self.voltage = voltage  # the second is at the servos
        self._dead_band, self._supply_resistance = dead_band, supply_resistance
        self.on, self.goal = np.zeros(6, bool), angles.copy()
        self._goals = deque([angles.copy()], maxlen=late_steps + 1)
        self.p_gain = np.full(6, 16.0)
        self.max_duty = np.array([1, 1, 1, 1, 1, 0.5])
        self.overload_duty = np.array([0.8, 0.8, 0.8, 0.8, 0.8, 0.25])
        self.duty, self._set_point, self._overload_seconds = np.zeros(6), angles.copy(), np.zeros(6)

    @property
    def overloaded(self) -> Array:
        """The mask of the motors whose overload protection has tripped."""
        return self._overload_seconds > OVERLOAD_SECONDS

    @property
    def damping(self) -> Array:
        """Each motor's damping in N m s/rad; a limp motor coasts, with no back-EMF."""
        return VISCOUS + self.on * TORQUE_CONSTANT**2 / RESISTANCE

    def step(self, angles: Array, speeds: Array, seconds: float) -> Array:
        """Advance the control loops, and return the stall torques in N m, without `damping`."""
        most = MAX_SPEED * seconds
        self._goals.append(np.where(self.on, self.goal, angles))
        goal = self._goals[0] if len(self._goals) > 1 else self.goal
        moved = self._set_point + (goal - self._set_point).clip(-most, most)
        self._set_point = np.where(self.on, moved, angles)
        error = np.rint(self._set_point / COUNT) - np.rint(angles / COUNT)
        wanted = (np.abs(error) > self._dead_band) * error * self.p_gain * (DUTY_PER_RAD * COUNT)
        self._overload_seconds = (self._overload_seconds + seconds) * (
            np.abs(wanted) > self.overload_duty
        )
        limit = np.minimum(self.max_duty, np.where(self.overloaded, PROTECTED_DUTY, MAX_DUTY))
        self.duty = wanted.clip(-limit, limit)
        self._sag(speeds)
        return self.duty * (self.voltage * TORQUE_CONSTANT / RESISTANCE)

    def _sag(self, speeds: Array) -> None:
        """Each motor draws duty * (duty * voltage - back-EMF) / RESISTANCE from the supply."""
        duty, share = self.duty, self._supply_resistance / RESISTANCE
        relief = share * TORQUE_CONSTANT * float(duty @ speeds)
        loaded = (self.unloaded_voltage + relief) / (1 + share * float(duty @ duty))
        self.voltage = min(loaded, self.unloaded_voltage)  # a supply takes no current back

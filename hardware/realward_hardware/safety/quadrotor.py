"""A quadrotor's limits and its safe action: land if it can still fly, else cut the motors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.robots.quadrotor import GRAVITY, INPUTS, ROTOR_X, ROTOR_Y, ROTOR_YAW
from realward_hardware.rotations import rotation_matrix, tilt
from realward_hardware.safety.supervisor import Fault, Timing

TIMING = Timing(max_input_age=0.05, max_command_age=0.05, ramp=0.1)
ESTIMATE = tuple(channel for channel in INPUTS if not channel.name.startswith("target"))
FENCE_DEPTH = -0.3  # m: further below the floor, the estimate or the target must be wrong
MOTORS_OFF = {"rotor_thrust": np.zeros(4, np.float32)}

# The lander's gains are low enough for the slowest published Crazyflie rotors.
DESCENT_SPEED = 0.5  # m/s
BRAKE_GAIN, CLIMB_GAIN, CLIMB_INTEGRAL_GAIN = 1.4, 3.0, 2.0  # 1/s, 1/s, 1/s²
MAX_BRAKING = 3.0  # m/s²
TILT_GAIN, RATE_GAIN, YAW_RATE_GAIN = 0.008, 0.0024, 0.001  # N a rotor, per rad or rad/s


@dataclass(frozen=True)
class FlightLimits:
    """The world's origin is on the floor."""

    max_tilt: float = 1.3  # rad
    max_speed: float = 4.0  # m/s
    fence_radius: float = 3.0  # m from the origin, horizontally
    fence_height: float = 2.5  # m
    touchdown_height: float = 0.04  # m: a landing cuts the motors below it
    max_landing_seconds: float = 10.0  # ...or after this long
    mass: float = 0.030  # kg, for the landing


class QuadrotorSafeguards:
    """Lands with a small controller of its own, so that it works when the policy does not."""

    needs = ESTIMATE

    def __init__(self, limits: FlightLimits) -> None:
        self.limits = limits
        self._cut = True
        self._last_seconds = self._lift_trim = 0.0

    @property
    def at_rest(self) -> bool:
        """Whether the motors are cut."""
        return self._cut

    def breaches(self, readings: Values) -> Iterator[Fault]:
        limits = self.limits
        if "orientation" in readings and (angle := tilt(readings["orientation"])) > limits.max_tilt:
            yield Fault("tilt", f"tilt is {angle:.2f} rad (limit {limits.max_tilt:g})")
        if "linear_velocity" in readings:
            speed = np.linalg.norm(readings["linear_velocity"].astype(float))
            if speed > limits.max_speed:
                yield Fault("speed", f"speed is {speed:.2f} m/s (limit {limits.max_speed:g})")
        for name in ("position", "target_position"):
            x, y, z = readings[name].astype(float) if name in readings else (0, 0, 0)
            if np.hypot(x, y) > limits.fence_radius or not FENCE_DEPTH <= z <= limits.fence_height:
                where = f"{name} ({x:.2f}, {y:.2f}, {z:.2f}) m"
                yield Fault("geofence", f"{where} is outside the geofence")

    def passive(self, readings: Values) -> Values:
        self._cut = True
        return MOTORS_OFF

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        self._cut = share < 1  # until the ramp is over it has not flown, and needs no landing
        return {"rotor_thrust": share * command["rotor_thrust"]}

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        if seconds == 0:
            self._last_seconds = self._lift_trim = 0.0
        # Once cut, the motors stay cut: a sensor that comes back must not start them.
        self._cut = (
            self._cut
            or any(fault.kind in ("estop", "tilt") for fault in faults)
            or any(channel.name not in readings for channel in ESTIMATE)
            or bool(readings["position"][2] < self.limits.touchdown_height)
            or seconds > self.limits.max_landing_seconds
        )
        return MOTORS_OFF if self._cut else {"rotor_thrust": self._land(readings, seconds)}

    def _land(self, readings: Values, seconds: float) -> Array:
        rotation = rotation_matrix(readings["orientation"])
        velocity, spin = (
            readings[k].astype(float) for k in ("linear_velocity", "angular_velocity")
        )
        sinking = -DESCENT_SPEED - velocity[2]
        trim = self._lift_trim + CLIMB_INTEGRAL_GAIN * sinking * (seconds - self._last_seconds)
        self._lift_trim, self._last_seconds = float(np.clip(trim, -3, 3)), seconds

        braking = np.clip(-BRAKE_GAIN * velocity[:2], -MAX_BRAKING, MAX_BRAKING)
        lift = np.clip(GRAVITY + CLIMB_GAIN * sinking + self._lift_trim, 6.0, 13.0)
        lean = rotation.T @ np.append(braking, GRAVITY) / GRAVITY  # wanted up, in the body frame
        roll = -TILT_GAIN * lean[1] - RATE_GAIN * spin[0]
        pitch = TILT_GAIN * lean[0] - RATE_GAIN * spin[1]
        yaw = -YAW_RATE_GAIN * spin[2]
        collective = self.limits.mass * lift / max(rotation[2, 2], 0.7) / 4
        mixer = np.array([ROTOR_Y, np.negative(ROTOR_X), ROTOR_YAW])
        return np.asarray(collective + np.array([roll, pitch, yaw]) @ mixer)

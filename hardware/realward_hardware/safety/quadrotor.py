"""A quadrotor's safe action: land if it can still fly, else cut the motors."""

from collections.abc import Iterator

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.robots.quadrotor import GRAVITY, INPUTS, ROTOR_X, ROTOR_Y, ROTOR_YAW
from realward_hardware.rotations import rotation_matrix
from realward_hardware.safety.flight_limits import DESCENT_SPEED, MAX_BRAKING
from realward_hardware.safety.flight_limits import FlightLimits as FlightLimits
from realward_hardware.safety.supervisor import Fault, Timing

# A rotor command that is held for longer turns the vehicle over, so the lander takes it by then.
TIMING = Timing(max_input_age=0.05, max_command_age=0.05, ramp=0.1)
ESTIMATE = tuple(channel for channel in INPUTS if not channel.name.startswith("target"))
MOTORS_OFF = {"rotor_thrust": np.zeros(4, np.float32)}
BLIND_SECONDS = 0.12  # that a landing coasts through without an estimate, on even thrust
STILL_SINKING = 0.15  # m/s
AIM_SECONDS, AIM_MARGIN = 0.3, 0.5  # a landing aims this far ahead, and so many m inside the fence

# The lander's gains are low enough for the slowest published Crazyflie rotors.
AIM_GAIN, BRAKE_GAIN, CLIMB_GAIN = 0.4, 1.4, 3.0  # 1/s
CLIMB_INTEGRAL_GAIN = 2.0  # 1/s²
TILT_GAIN, RATE_GAIN, YAW_RATE_GAIN = 0.008, 0.0024, 0.001  # N a rotor, per rad or rad/s


class QuadrotorSafeguards:
    """Lands with a small controller of its own, so that it works when the policy does not."""

    needs = ESTIMATE

    def __init__(self, limits: FlightLimits) -> None:
        self.limits = limits
        self._cut = True
        self._floor: float | None = None  # its z, from arming until it is passive again
        self._aim: Array | None = None
        self._last_seconds = self._lift_trim = 0.0

    @property
    def at_rest(self) -> bool:
        """Whether the motors are cut."""
        return self._cut

    def breaches(self, readings: Values) -> Iterator[Fault]:
        """Yield a fault for too much tilt or speed, or for leaving the geofence."""
        return self.limits.breaches(readings, self._floor)

    def passive(self, readings: Values) -> Values:
        """Cut the motors."""
        self._cut, self._floor = True, None
        return MOTORS_OFF

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Fade the policy's thrust in from zero."""
        self._cut = share < 1  # until the ramp is over it has not flown, and needs no landing
        self._floor = float(at_arming["position"][2])
        return {"rotor_thrust": share * command["rotor_thrust"]}

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """Land while the estimate allows, and otherwise cut the motors for good."""
        if seconds == 0:
            self._last_seconds = self._lift_trim = 0.0
            self._aim = None
        missing = {channel.name for channel in ESTIMATE} - readings.keys()
        # Once cut, the motors stay cut: a sensor that comes back must not start them.
        self._cut = (
            self._cut
            or any(fault.kind in ("estop", "tilt") for fault in faults)
            or any(fault.kind == "invalid" and fault.channel in missing for fault in faults)
            or (seconds - self._last_seconds > BLIND_SECONDS if missing else self._down(readings))
            or seconds > self.limits.max_landing_seconds
        )
        if self._cut:
            return MOTORS_OFF
        if missing:
            return {"rotor_thrust": np.full(4, self.limits.mass * GRAVITY / 4)}
        return {"rotor_thrust": self._land(readings, seconds)}

    def _down(self, readings: Values) -> bool:
        """The height alone would drop a vehicle that took off from a table."""
        height = readings["position"][2] - (self._floor or 0.0)
        sinking = -readings["linear_velocity"][2]
        return bool(height < self.limits.touchdown_height and sinking < STILL_SINKING)

    def _wanted_velocity(self, position: Array, velocity: Array) -> Array:
        """Horizontally. With no place to hold, an uneven load would carry it through the fence."""
        if self._aim is None:
            aim, radius = position + AIM_SECONDS * velocity, self.limits.fence_radius
            reach = max(radius - AIM_MARGIN, radius / 2)
            self._aim = aim * reach / max(float(np.linalg.norm(aim)), reach)
        return np.asarray(np.clip(AIM_GAIN * (self._aim - position), -1.0, 1.0))

    def _land(self, readings: Values, seconds: float) -> Array:
        rotation = rotation_matrix(readings["orientation"])
        velocity, spin = (
            readings[k].astype(float) for k in ("linear_velocity", "angular_velocity")
        )
        sinking = -DESCENT_SPEED - velocity[2]
        trim = self._lift_trim + CLIMB_INTEGRAL_GAIN * sinking * (seconds - self._last_seconds)
        self._lift_trim, self._last_seconds = float(np.clip(trim, -3, 3)), seconds

        wanted = self._wanted_velocity(readings["position"][:2].astype(float), velocity[:2])
        braking = np.clip(BRAKE_GAIN * (wanted - velocity[:2]), -MAX_BRAKING, MAX_BRAKING)
        lift = np.clip(GRAVITY + CLIMB_GAIN * sinking + self._lift_trim, 6.0, 13.0)
        lean = rotation.T @ np.append(braking, GRAVITY) / GRAVITY  # wanted up, in the body frame
        roll = -TILT_GAIN * lean[1] - RATE_GAIN * spin[0]
        pitch = TILT_GAIN * lean[0] - RATE_GAIN * spin[1]
        yaw = -YAW_RATE_GAIN * spin[2]
        collective = self.limits.mass * lift / max(rotation[2, 2], 0.7) / 4
        mixer = np.array([ROTOR_Y, np.negative(ROTOR_X), ROTOR_YAW])
        return np.asarray(collective + np.array([roll, pitch, yaw]) @ mixer)

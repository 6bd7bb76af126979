"""Where and how a quadrotor may fly. The app on board a Crazyflie applies the same rules in C."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots.quadrotor import GRAVITY
from realward_hardware.rotations import rotation_matrix, tilt
from realward_hardware.safety.supervisor import Fault, require_within

FENCE_DEPTH = -0.3  # m: further below the floor, the estimate or the target must be wrong
MAX_FLOOR = 2.0  # m from z = 0: further, and the estimate must be wrong
DESCENT_SPEED, LANDING_SLACK = 0.5, 2.0  # m/s, s
# What a landing needs to stop, on the slowest published Crazyflie rotors.
LEAN_SECONDS_SQUARED = 0.22  # the metres that a lean adds, for each m/s² with which it pushes
COASTING_SECONDS, RISING_SECONDS = 0.65, 0.35
MAX_BRAKING = 3.0  # m/s²
_LOOSEST = {
    "max_tilt": math.pi / 2,
    "max_speed": 10.0,
    "fence_radius": 30.0,  # a Crazyflie's setpoints travel as 16-bit millimetres
    "fence_height": 10.0,
    "touchdown_height": 0.1,
    "max_landing_seconds": 30.0,
    "mass": 0.5,
}


def stopping_point(position: Array, velocity: Array, orientation: Array | None = None) -> Array:
    """Return the furthest point out and up, in m, that a landing begun now could reach."""
    level, rising = velocity[:2].astype(float), max(float(velocity[2]), 0.0)
    ahead = level * (COASTING_SECONDS + math.hypot(*level) / (2 * MAX_BRAKING))
    if orientation is not None:
        up = rotation_matrix(orientation)[:, 2]
        ahead = ahead + LEAN_SECONDS_SQUARED * GRAVITY * up[:2] / max(up[2], 0.5)
    above = rising * (RISING_SECONDS + rising / (2 * MAX_BRAKING))
    return np.asarray(position + np.append(ahead, above))


@dataclass(frozen=True)
class FlightLimits:
    """The limits past which a quadrotor lands or is cut. Heights count from where it was armed."""

    max_tilt: float = 1.3  # rad
    max_speed: float = 4.0  # m/s
    fence_radius: float = 3.0  # m from the origin, horizontally
    fence_height: float = 2.5  # m
    touchdown_height: float = 0.03  # m: below it, a landing that stops sinking cuts the motors
    max_landing_seconds: float = 10.0  # ...as it does after this long
    mass: float = 0.030  # kg, for the landing

    def __post_init__(self) -> None:
        require_within(self, _LOOSEST)
        if (needed := self.fence_height / DESCENT_SPEED + LANDING_SLACK) > self.max_landing_seconds:
            raise InputError(
                f"fence_height is {self.fence_height:g} m, and a landing from there {needed:g} s, "
                f"but the motors are cut after max_landing_seconds, {self.max_landing_seconds:g}."
            )

    def breaches(self, readings: Values, floor: float | None) -> Iterator[Fault]:
        """Yield each limit that is exceeded. `floor` is its z in m, or None before take-off."""
        orientation, velocity = readings.get("orientation"), readings.get("linear_velocity")
        if orientation is not None and (angle := tilt(orientation)) > self.max_tilt:
            yield Fault("tilt", f"tilt is {angle:.2f} rad (limit {self.max_tilt:g})")
        if velocity is not None and (speed := math.hypot(*velocity.tolist())) > self.max_speed:
            yield Fault("speed", f"speed is {speed:.2f} m/s (limit {self.max_speed:g})")
        places = {k: readings[k] for k in ("position", "target_position") if k in readings}
        if floor is None:
            floor = float(places["position"][2]) if "position" in places else 0.0
            if abs(floor) > MAX_FLOOR:
                where = f"z = {floor:.2f} m, over {MAX_FLOOR:g} m from zero"
                yield Fault("geofence", f"it stands at {where}: check the positioning")
                return
        elif "position" in places and velocity is not None:
            places["its stopping point"] = stopping_point(places["position"], velocity, orientation)
        for name, place in places.items():
            x, y, z = place.tolist()
            within = FENCE_DEPTH <= z - floor <= self.fence_height
            if math.hypot(x, y) > self.fence_radius or not within:
                where = f"{name} ({x:.2f}, {y:.2f}, {z:.2f}) m"
                yield Fault("geofence", f"{where} is outside the geofence")

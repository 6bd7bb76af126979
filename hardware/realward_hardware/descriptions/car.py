"""A car's description. Its wheels are not measured, so they are turned to suit its motion."""

import math
from collections.abc import Iterator

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.descriptions import Description
from realward_hardware.descriptions.follower import BASE_FRAME
from realward_hardware.descriptions.parts import Part, Shape, to_urdf
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.robots.car import INPUTS
from realward_hardware.safety.car import Chassis

WHEELS = {
    "front_left": (1, 1),
    "front_right": (1, -1),
    "rear_left": (-1, 1),
    "rear_right": (-1, -1),
}
# In m for the twin's saloon. Another car's are scaled by its wheelbase.
WHEEL_RADIUS, BODY_HEIGHT, CENTRE_HEIGHT = 0.34, 0.8, 0.55
TRACK = 0.8  # a share of the width
STEERING_SPEED = 0.5  # m/s, below which the yaw rate says little about the steering
DISTANCE_ERROR, HEADING_DRIFT = 0.02, 0.005  # assumed standard deviations: a share, and rad/s
UNKNOWN = 1e6  # the variance of what dead reckoning on a plane leaves out


def _parts(chassis: Chassis, ahead: float) -> Iterator[Part]:
    scale = chassis.wheelbase / Chassis.wheelbase
    radius, sides = WHEEL_RADIUS * scale, (chassis.length, chassis.width, BODY_HEIGHT * scale)
    body = Shape("box", sides, (ahead, 0, CENTRE_HEIGHT * scale), colour="blue")
    tyre = Shape("cylinder", (radius, 0.7 * radius), rpy=(math.pi / 2, 0, 0), colour="dark")
    yield Part(BASE_FRAME, shapes=[body])
    for name, (front, left) in WHEELS.items():
        xyz = ahead + front * chassis.wheelbase / 2, left * TRACK * chassis.width / 2, radius
        axis = (0, 0, 1) if front > 0 else ()
        yield Part(f"{name}_hub", BASE_FRAME, xyz, joint=f"{name}_steer", axis=axis)
        yield Part(f"{name}_wheel", f"{name}_hub", shapes=[tyre], joint=name, axis=(0, 1, 0))


class DeadReckoning:
    """An `Estimator` of the pose and the wheels' angles, from `speed` and `yaw_rate`.

    `base_link` is `offset` m ahead of the rear axle, which is taken not to slide.
    """

    def __init__(self, chassis: Chassis, offset: float) -> None:
        self._chassis, self._offset = chassis, offset
        self._axle, self._motion = complex(-offset), (0.0, 0.0)
        self._heading = self._curvature = self._rolled = self._elapsed = self._error = 0.0

    def update(self, seconds: float, readings: Values) -> Values:
        """Return the odometry's channels, and one for each joint."""
        speed, yaw_rate = float(readings["speed"][0]), float(readings["yaw_rate"][0])
        step, turn = (np.add(self._motion, (speed, yaw_rate)) / 2 * seconds).tolist()
        self._axle += step * np.exp(1j * (self._heading + turn / 2))
        self._heading, self._motion = self._heading + turn, (speed, yaw_rate)
        self._rolled, self._elapsed = self._rolled + step, self._elapsed + seconds
        self._error += abs(step) * (DISTANCE_ERROR + HEADING_DRIFT * self._elapsed)
        if abs(speed) > STEERING_SPEED:
            self._curvature = yaw_rate / speed
        forwards, half = np.exp(1j * self._heading), self._heading / 2
        place = self._axle + self._offset * forwards
        velocity = complex(speed, yaw_rate * self._offset) * forwards
        level, heading = (0.01 + self._error) ** 2, (0.001 + HEADING_DRIFT * self._elapsed) ** 2
        return {
            "position": np.array([place.real, place.imag, 0]),
            "orientation": np.array([math.cos(half), 0, 0, math.sin(half)]),
            "linear_velocity": np.array([velocity.real, velocity.imag, 0]),
            "angular_velocity": np.array([0, 0, yaw_rate]),
            "pose_variance": np.array([level, level, UNKNOWN, UNKNOWN, UNKNOWN, heading]),
            **self._wheels(),
        }

    def _wheels(self) -> Values:
        wheelbase, half_track = self._chassis.wheelbase, TRACK * self._chassis.width / 2
        radius = WHEEL_RADIUS * wheelbase / Chassis.wheelbase
        angles = {"wheel_angle": math.remainder(self._rolled / radius, math.tau)}
        for name, left in (("left_steering", 1), ("right_steering", -1)):  # Ackermann's geometry
            inner = 1 - left * half_track * self._curvature
            angles[name] = math.atan2(wheelbase * self._curvature, inner)
        return {name: np.array([angle]) for name, angle in angles.items()}


def describe(parameters: Parameters, manifest: Manifest) -> Description:
    """Return the description of a car of the parameters' size."""
    chassis = parameters.limits(Chassis(), "wheelbase", "length", "width")
    ahead = parameters.parameter("centre_ahead", chassis.wheelbase / 2)
    steering = {f"front_{side}_steer": f"{side}_steering" for side in ("left", "right")}
    return Description(
        to_urdf("car", _parts(chassis, ahead)),
        INPUTS[:2],
        dict.fromkeys(WHEELS, "wheel_angle") | steering,
        estimator=lambda: DeadReckoning(chassis, chassis.wheelbase / 2 - ahead),
        localised=True,
    )

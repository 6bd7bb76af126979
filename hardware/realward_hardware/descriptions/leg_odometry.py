"""A legged robot's odometry: the feet that bear its weight are taken to roll without slipping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.rotations import rotation_matrix

MIN_LOAD = 30.0  # N on a foot, beyond what swinging the leg looks like
# Soft feet sink at each step, which would add up. So footholds this near in height count as level.
SAME_LEVEL, LEVELLING_SECONDS = 0.03, 0.05  # m, and s
# Standard deviations. Those of the distance and the speed cover the twin's errors on flat ground
# and on steps. Slip on a real floor, and the drift of a real gyro, are assumptions.
START_ERROR, DISTANCE_ERROR, HEIGHT_ERROR = 0.02, 0.03, 0.03  # m, and shares of the distance walked
SPEED_ERROR, SPEED_SHARE, UNSUPPORTED_ERROR = 0.05, 0.15, 1.0  # m/s, a share of it, and m/s
ANGLE_ERROR, HEADING_DRIFT, RATE_ERROR = 0.01, math.radians(1) / 60, 0.03  # rad, rad/s, rad/s


@dataclass(frozen=True)
class Legs:
    """Legs of three joints each, in the base's frame. The first axis is the leg."""

    feet: Array  # (legs, 3): the centre of each foot, in m
    jacobians: Array  # (legs, joints, 3): its velocity for 1 rad/s of each joint
    axes: Array  # (legs, joints, 3)


class LegOdometry:
    """An `Estimator`. The orientation is the IMU's, and `odom` starts on the ground below the base.

    Each foot's load comes from `joint_torque`, or else from the PD law of the channel `target`.
    """

    def __init__(self, legs: Callable[[Array], Legs], foot_radius: float, target: Channel) -> None:
        self._legs, self._radius = legs, foot_radius
        self._gains = np.array(target.stiffness), np.array(target.damping)
        self._target: Array | None = None
        self._position, self._velocity = np.zeros(3), np.zeros(3)
        self._before: tuple[Array, Array, Array] | None = None
        self._levels: list[float] = []  # the height of the ground where each foot last stood
        self._distance = self._elapsed = self._sideways_error = 0.0

    def update(self, seconds: float, readings: Values) -> Values:
        """Return `position`, `linear_velocity`, and the variances of the pose and the twist."""
        to_world = rotation_matrix(readings["orientation"]).T  # of row vectors
        legs, spin = self._legs(readings["joint_position"]), readings["angular_velocity"]
        speeds = readings["joint_velocity"].reshape(-1, 1, 3)
        feet, loads = legs.feet @ to_world, self._loads(legs, readings, to_world[:, 2])
        turning = (spin + (speeds @ legs.axes)[:, 0]) @ to_world
        rolling = self._radius * turning[:, [1, 0, 2]] * (1, -1, 0)
        if self._before is None:
            self._position[2] = self._radius - feet[:, 2].min()
            self._levels = [0.0] * len(feet)
        x, y, z = spin.tolist()
        swing = legs.feet @ np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
        moving = (swing + (speeds @ legs.jacobians)[:, 0]) @ to_world
        if supported := loads.any():
            self._velocity = loads @ (rolling - moving) / loads.sum()
        else:  # a brief flight, or else it lies or hangs
            self._velocity = self._velocity * (math.exp(-seconds / 0.2) if seconds else 0)
        if self._before and seconds:
            # Differences of angles lose nothing between readings, as summed speeds would.
            were, loaded, rolled = self._before
            weights, step = np.minimum(loads, loaded), self._velocity * seconds
            if weights.any():
                step = weights @ (were - feet + (rolling + rolled) / 2 * seconds) / weights.sum()
            self._position = self._position + step
            self._level((self._position[2] + feet[:, 2] - self._radius).tolist(), weights, seconds)
        self._before = feet, loads, rolling
        estimate = {"position": self._position, "linear_velocity": self._velocity}
        return estimate | self._variances(seconds, bool(supported))

    def _level(self, heights: list[float], weights: Array, seconds: float) -> None:
        """Pull the base towards the height at which the feet stand on ground that is known."""
        for foot in np.flatnonzero(weights).tolist():
            known = (self._levels[foot], *self._levels)
            near = (level for level in known if abs(level - heights[foot]) < SAME_LEVEL)
            self._levels[foot] = next(near, heights[foot])
        if weights.any():
            error = weights @ np.subtract(self._levels, heights) / weights.sum()
            self._position[2] += error * min(seconds / LEVELLING_SECONDS, 1)

    def _loads(self, legs: Legs, readings: Values, up: Array) -> Array:
        torque = readings.get("joint_torque")
        if torque is None and self._target is not None:
            error = self._target - readings["joint_position"]
            torque = self._gains[0] * error - self._gains[1] * readings["joint_velocity"]
        self._target = readings.get("joint_target")
        if torque is None:
            return np.zeros(len(legs.feet))
        # Damped least squares, since a straight leg bears any load without torque.
        transposed = legs.jacobians.transpose(0, 2, 1)
        square = transposed @ legs.jacobians + 1e-5 * np.eye(3)
        forces = np.linalg.solve(square, transposed @ -torque.reshape(-1, 3, 1))
        return np.maximum(forces[..., 0] @ up - MIN_LOAD, 0)

    def _variances(self, seconds: float, supported: bool) -> dict[str, Array]:
        """Most of the error repeats at every stride, so it grows with distance, not its root."""
        speed = math.hypot(*self._velocity[:2])
        walked = speed * seconds * (speed > SPEED_ERROR)
        self._elapsed += seconds
        heading = ANGLE_ERROR + HEADING_DRIFT * self._elapsed
        self._distance += walked
        self._sideways_error += heading * walked
        level = math.hypot(START_ERROR + DISTANCE_ERROR * self._distance, self._sideways_error)
        height = START_ERROR + HEIGHT_ERROR * self._distance
        moving = SPEED_ERROR + SPEED_SHARE * speed if supported else UNSUPPORTED_ERROR
        return {
            "pose_variance": np.square([level, level, height, ANGLE_ERROR, ANGLE_ERROR, heading]),
            "twist_variance": np.square([moving] * 3 + [RATE_ERROR] * 3),
        }

"""From the pose and motion of an odometry's frame to those of the centre of the car's outline."""

import math

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.robots.car import Body
from realward_hardware.rotations import rotation_matrix
from realward_hardware.safety.car import Chassis

LENGTH, WIDTH = Chassis.length, Chassis.width


def centre_of(frame: Values, ahead: float, length: float = LENGTH, width: float = WIDTH) -> Body:
    """Return the car's outline, whose centre is `ahead` m along the x axis of an odometry's frame.

    `frame` has the channels of an Odometry message. In a turn the centre moves sideways, although a
    frame on the rear axle does not. An orientation that is no unit quaternion gives NaN.
    """
    with np.errstate(all="ignore"):
        rotation = rotation_matrix(frame["orientation"])
        _, pitch_rate, yaw_rate = frame["angular_velocity"]
        if not abs(np.linalg.norm(frame["orientation"]) - 1) < 0.02:
            rotation = rotation * math.nan
        x, y, z = (frame["position"] + rotation[:, 0] * ahead).tolist()
        swing = rotation @ np.array([0.0, yaw_rate, -pitch_rate]) * ahead
        vx, vy, _ = (frame["linear_velocity"] + swing).tolist()
    heading = math.atan2(rotation[1, 0], rotation[0, 0])
    return Body(x, y, z, heading, vx, vy, length, width, float(yaw_rate))

"""The Unitree Go2, from its maker's published figures. Arrays are in the order of its motors."""

import numpy as np

from realward_hardware.channels import Channel
from realward_hardware.robots.legged import legged

JOINTS = tuple(
    f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")
)
_HIP, _CALF = (-1.0472, 1.0472), (-2.7227, -0.83776)
LIMITS = np.array([_HIP, (-1.5708, 3.4907), _CALF] * 2 + [_HIP, (-0.5236, 4.5379), _CALF] * 2)
RATED_TORQUE = np.tile([23.7, 23.7, 45.43], 4)  # N m
STANDING, FOLDED = np.tile([0.0, 0.8, -1.5], 4), np.tile([0.0, 1.36, -2.65], 4)
POSING_STIFFNESS, POSING_DAMPING = np.full(12, 60.0), np.full(12, 5.0)  # to stand up or lie down

GO2 = legged("go2", JOINTS, STANDING, LIMITS, POSING_STIFFNESS, POSING_DAMPING)

JOINT_TORQUE = Channel("joint_torque", (12,), "N m", labels=JOINTS)
JOINT_LOAD = Channel("joint_load", (12,), "N m", labels=JOINTS)  # |torque|, smoothed
JOINT_MOTION = Channel("joint_motion", (1,), "rad/s")  # the fastest joint's recent peak speed
JOINT_TEMPERATURE = Channel("joint_temperature", (12,), "degC", labels=JOINTS)
BATTERY_CHARGE = Channel("battery_charge", (1,), "1")
LINEAR_ACCELERATION = Channel("linear_acceleration", (3,), "m/s^2")  # body frame, with gravity

"""A quadrotor in the Crazyflie's layout."""

from realward_hardware.channels import Channel
from realward_hardware.robots import ANGULAR_VELOCITY, ORIENTATION, Robot

GRAVITY = 9.81  # m/s²

# M1 front right, M2 rear right, M3 rear left, M4 front left.
ROTORS = ("M1", "M2", "M3", "M4")
ROTOR_X = (1.0, -1.0, -1.0, 1.0)
ROTOR_Y = (-1.0, -1.0, 1.0, 1.0)
ROTOR_YAW = (-1.0, 1.0, -1.0, 1.0)  # sign of each rotor's torque about body z

INPUTS = (
    Channel("position", (3,), "m"),
    Channel("linear_velocity", (3,), "m/s"),  # world frame
    ORIENTATION,
    ANGULAR_VELOCITY,
    Channel("target_position", (3,), "m"),
    Channel("target_velocity", (3,), "m/s"),
    Channel("target_acceleration", (3,), "m/s^2"),
)


def quadrotor(name: str, thrust_limit: float) -> Robot:
    """Return a quadrotor whose policy may ask each rotor for up to `thrust_limit` newtons."""
    thrust = Channel(
        "rotor_thrust", (4,), "N", labels=ROTORS, low=(0.0,) * 4, high=(thrust_limit,) * 4
    )
    return Robot(name, "quadrotor", INPUTS, (thrust,))

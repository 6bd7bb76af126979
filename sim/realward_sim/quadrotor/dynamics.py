"""Rigid-body flight with four lagging rotors, as Warp functions for CPU and CUDA.

`flight.py` says the same in torch: change the two together.
The world has z up; the body has x forward, y left and z up. Quaternions are w, x, y, z.
"""

import warp as wp

from realward_hardware.robots import quadrotor
from realward_sim.engines.warp_engine import FAST_FORWARD_ONLY

wp.set_module_options(FAST_FORWARD_ONLY)

GRAVITY = wp.constant(quadrotor.GRAVITY)
ROTOR_X = wp.constant(wp.vec4(*quadrotor.ROTOR_X))
ROTOR_Y = wp.constant(wp.vec4(*quadrotor.ROTOR_Y))
ROTOR_YAW = wp.constant(wp.vec4(*quadrotor.ROTOR_YAW))


@wp.struct
class Body:
    """A rigid body's pose and velocities, in SI units."""

    position: wp.vec3
    orientation: wp.vec4  # body to world
    velocity: wp.vec3  # world frame
    angular_velocity: wp.vec3  # body frame


@wp.struct
class Airframe:
    """One vehicle's parameters, which `configs/robot/crazyflie.yaml` explains."""

    mass: float
    inertia: wp.vec3
    arm: float
    torque_per_thrust: float
    max_thrust: float
    idle_share: float
    linear_share: float
    lag_up: float
    lag_down: float
    delay: float
    drag: wp.vec2  # in the rotor plane, and along its normal
    thrust_gain: wp.vec4


@wp.struct
class Vehicle:
    """A quadrotor's whole state, with its parameters and disturbances."""

    body: Body
    rotor_speed: wp.vec4  # 0 to 1, a share of the range
    airframe: Airframe
    force: wp.vec3  # disturbance, N, world frame
    torque: wp.vec3  # disturbance, N m, body frame


@wp.func
def thrust_at(frame: Airframe, speed: wp.vec4) -> wp.vec4:
    """Return each rotor's thrust in newtons, at speeds from 0 to 1."""
    square_share = 1.0 - frame.idle_share - frame.linear_share
    slope = wp.vec4(frame.linear_share) + square_share * speed
    share = wp.vec4(frame.idle_share) + wp.cw_mul(slope, speed)
    return frame.max_thrust * wp.max(share, wp.vec4(0.0))


@wp.func
def speed_for(frame: Airframe, thrust: float) -> float:
    """Return the rotor speed, held from 0 to 1, that gives a thrust in newtons."""
    a = 1.0 - frame.idle_share - frame.linear_share
    b = frame.linear_share
    c = frame.idle_share - thrust / frame.max_thrust
    return wp.clamp((wp.sqrt(wp.max(b * b - 4.0 * a * c, 0.0)) - b) / (2.0 * a), 0.0, 1.0)


@wp.func
def quaternion_product(p: wp.vec4, q: wp.vec4) -> wp.vec4:
    """Return the Hamilton product of two quaternions w, x, y, z."""
    return wp.vec4(
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@wp.func
def rate_of_change(vehicle: Vehicle, body: Body, rotor_speed: wp.vec4) -> Body:
    """Return the time derivative of `body` at these rotor speeds."""
    frame = vehicle.airframe
    thrust = thrust_at(frame, rotor_speed)
    q = body.orientation
    spin = body.angular_velocity
    up = wp.vec3(
        2.0 * (q[1] * q[3] + q[0] * q[2]),
        2.0 * (q[2] * q[3] - q[0] * q[1]),
        1.0 - 2.0 * (q[1] * q[1] + q[2] * q[2]),
    )
    force = up * (thrust[0] + thrust[1] + thrust[2] + thrust[3]) + vehicle.force
    axial_velocity = up * wp.dot(up, body.velocity)
    drag = frame.drag[0] * (body.velocity - axial_velocity) + frame.drag[1] * axial_velocity
    torque = vehicle.torque + wp.vec3(
        frame.arm * wp.dot(ROTOR_Y, thrust),
        -frame.arm * wp.dot(ROTOR_X, thrust),
        frame.torque_per_thrust * wp.dot(ROTOR_YAW, thrust),
    )
    gyroscopic = wp.cross(spin, wp.cw_mul(frame.inertia, spin))

    rate = Body()
    rate.position = body.velocity
    rate.orientation = 0.5 * quaternion_product(q, wp.vec4(0.0, spin[0], spin[1], spin[2]))
    rate.velocity = force * (1.0 / frame.mass) - drag - wp.vec3(0.0, 0.0, GRAVITY)
    rate.angular_velocity = wp.cw_mul(torque - gyroscopic, wp.cw_div(wp.vec3(1.0), frame.inertia))
    return rate


@wp.func
def moved(body: Body, rate: Body, seconds: float) -> Body:
    """Return `body` after an Euler step at `rate`."""
    after = Body()
    after.position = body.position + seconds * rate.position
    after.orientation = body.orientation + seconds * rate.orientation
    after.velocity = body.velocity + seconds * rate.velocity
    after.angular_velocity = body.angular_velocity + seconds * rate.angular_velocity
    return after


@wp.func
def remaining_share(lag: float, seconds: float) -> float:
    """Return the share of its gap that a first-order lag has left after `seconds`."""
    if lag * 20.0 <= seconds:
        return 0.0  # also keeps slow subnormal numbers out
    return wp.exp(-seconds / lag)


@wp.func
def advance(vehicle: Vehicle, wanted_speed: wp.vec4, seconds: float) -> Vehicle:
    """Take one RK4 step. Rotor speeds follow their exact solution, so any lag is stable."""
    frame = vehicle.airframe
    rising = remaining_share(frame.lag_up, 0.5 * seconds)
    falling = remaining_share(frame.lag_down, 0.5 * seconds)
    gap = vehicle.rotor_speed - wanted_speed
    decay = wp.vec4()
    for rotor in range(4):
        decay[rotor] = wp.where(gap[rotor] < 0.0, rising, falling)
        gap[rotor] = wp.where(decay[rotor] > 0.0, gap[rotor], 0.0)
    halfway = wanted_speed + wp.cw_mul(gap, decay)
    final = wanted_speed + wp.cw_mul(gap, wp.cw_mul(decay, decay))

    body = vehicle.body
    k1 = rate_of_change(vehicle, body, wanted_speed + gap)
    k2 = rate_of_change(vehicle, moved(body, k1, 0.5 * seconds), halfway)
    k3 = rate_of_change(vehicle, moved(body, k2, 0.5 * seconds), halfway)
    k4 = rate_of_change(vehicle, moved(body, k3, seconds), final)
    body = moved(body, moved(moved(moved(k1, k2, 2.0), k3, 2.0), k4, 1.0), seconds / 6.0)
    body.orientation = wp.normalize(body.orientation)

    after = vehicle
    after.body = body
    after.rotor_speed = final
    return after


@wp.kernel
def step_dynamics(
    vehicles: wp.array[Vehicle], wanted_speed: wp.array[wp.vec4], seconds: float
) -> None:
    """Advance the bare dynamics, with no delay, sensors or task."""
    i = wp.tid()
    after = advance(vehicles[i], wanted_speed[i], seconds)
    vehicles[i].body = after.body
    vehicles[i].rotor_speed = after.rotor_speed

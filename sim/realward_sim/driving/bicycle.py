"""A kinematic bicycle with delay, actuator lag, understeer and a limit to its grip."""

import warp as wp

from realward_sim.driving.geometry import left_of, uniform_in
from realward_sim.driving.state import Actor, Car, Chassis, World

LEAST_SIDE_GRIP = 0.4  # the share that is left for steering under full braking


@wp.func
def draw_chassis(world: wp.ref[World], car: wp.ref[Car], dt: float) -> Chassis:
    """Draw a vehicle's dynamics from the car's ranges, for steps of `dt` seconds."""
    chassis = Chassis()
    chassis.wheelbase = uniform_in(world, car.wheelbase)
    chassis.acceleration_blend = 1.0 - wp.exp(
        -dt / (uniform_in(world, car.acceleration_lag) + 1.0e-6)
    )
    chassis.steering_blend = 1.0 - wp.exp(-dt / (uniform_in(world, car.steering_lag) + 1.0e-6))
    chassis.acceleration_gain = uniform_in(world, car.acceleration_gain)
    chassis.steering_gain = uniform_in(world, car.steering_gain)
    chassis.steering_offset = uniform_in(world, car.steering_offset)
    chassis.understeer = uniform_in(world, car.understeer)
    chassis.grip = uniform_in(world, car.grip)
    chassis.delay_share = uniform_in(world, car.delay) / dt
    return chassis


@wp.func
def roll(me: wp.ref[Actor], dt: float) -> None:
    """Integrate a vehicle's motion over `dt` seconds under its `command`.

    The rear axle, half a wheelbase behind the centre, runs along an arc.
    """
    chassis = me.chassis
    command = wp.lerp(me.command, me.last_command, chassis.delay_share)
    me.last_command = me.command
    wanted = wp.clamp(command[0] * chassis.acceleration_gain, -chassis.grip, chassis.grip)
    acceleration = wp.lerp(me.acceleration, wanted, chassis.acceleration_blend)
    aimed = command[1] * chassis.steering_gain + chassis.steering_offset
    steering = wp.lerp(me.steering, aimed, chassis.steering_blend)
    speed = wp.max(0.0, me.speed + 0.5 * (me.acceleration + acceleration) * dt)
    mean_speed, mean_steering = 0.5 * (me.speed + speed), 0.5 * (me.steering + steering)
    me.acceleration = acceleration
    me.steering = steering
    me.speed = speed
    if mean_speed == 0.0:
        me.velocity = wp.vec2(0.0)
        me.yaw_rate = 0.0
        return

    squared = mean_speed * mean_speed
    grip = chassis.grip
    spare = wp.sqrt(wp.max(grip * grip - acceleration * acceleration, 0.0))
    tightest = wp.max(spare, LEAST_SIDE_GRIP * grip) / (squared + 1.0e-6)
    curvature = wp.tan(mean_steering) / (chassis.wheelbase + chassis.understeer * squared)
    curvature = wp.clamp(curvature, -tightest, tightest)
    # Turning twice by a half step makes the first turn the direction of the arc's chord.
    angle = 0.5 * curvature * mean_speed * dt
    sine, cosine = angle - angle * angle * angle / 6.0, 1.0 - 0.5 * angle * angle
    chord = cosine * me.direction + sine * left_of(me.direction)
    direction = wp.normalize(cosine * chord + sine * left_of(chord))
    arm = 0.5 * chassis.wheelbase
    me.position = me.position + mean_speed * dt * chord + arm * (direction - me.direction)
    me.direction = direction
    me.yaw_rate = curvature * speed
    me.velocity = speed * direction + me.yaw_rate * arm * left_of(direction)

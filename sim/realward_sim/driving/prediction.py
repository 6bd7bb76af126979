"""Predicts a car's motion under logged commands, for system identification."""

from collections.abc import Mapping

import numpy as np
import torch
import warp as wp

from realward_hardware.channels import Array
from realward_sim.driving.bicycle import roll
from realward_sim.driving.state import Actor, Chassis
from realward_sim.engines.warp_engine import Records, warp_device

wp.set_module_options({"enable_backward": False})
CPU = torch.device("cpu")


@wp.kernel
def follow_commands(
    chassis: wp.array[Chassis],
    commands: wp.array3d[wp.vec2],
    start_speed: wp.array[float],
    lead: int,
    seconds: float,
    motion: wp.array3d[wp.vec3],
) -> None:
    """Roll one candidate chassis through one window of commands in each thread."""
    candidate, window = wp.tid()
    me = Actor()
    me.chassis = chassis[candidate]
    me.direction = wp.vec2(1.0, 0.0)
    first = commands[candidate, window, 0]
    me.acceleration = first[0] * me.chassis.acceleration_gain
    me.steering = first[1] * me.chassis.steering_gain + me.chassis.steering_offset
    for step in range(commands.shape[2]):
        me.command = commands[candidate, window, step]
        if step < lead:
            me.speed = start_speed[window]
        roll(me, seconds)
        if step < lead:
            me.speed = start_speed[window]
        motion[candidate, window, step + 1] = wp.vec3(me.speed, me.yaw_rate, me.steering)


def drive(
    chassis: Mapping[str, Array], commands: Array, start_speed: Array, lead: int, seconds: float
) -> dict[str, Array]:
    """Return the speed, yaw rate and wheel angle of each candidate chassis in each window.

    `chassis` maps members of `Chassis` to a value per candidate, and `commands` is (candidates,
    windows, steps, 2). For the first `lead` steps the speed is held at `start_speed`.
    """
    device, (count, windows, steps, _) = warp_device(CPU), commands.shape
    cars = Records(Chassis, count, CPU)
    for name, values in chassis.items():
        cars[name][:] = torch.as_tensor(values)
    motion = wp.zeros((count, windows, steps + 1), dtype=wp.vec3, device=device)
    given = ((commands, wp.vec2), (start_speed, float))
    arrays = [wp.array(values.astype(np.float32), dtype=t, device=device) for values, t in given]
    inputs = [cars.rows(0, count), *arrays, lead, seconds, motion]
    wp.launch(follow_commands, (count, windows), inputs, device=device)
    found = np.split(motion.numpy().astype(float), 3, axis=-1)
    return dict(zip(("speed", "yaw_rate", "wheel_angle"), found, strict=True))

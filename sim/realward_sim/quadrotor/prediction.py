"""A quadrotor follows logged thrust commands."""

from collections.abc import Mapping

import numpy as np
import torch
import warp as wp

from realward_hardware.channels import Array
from realward_sim.engines.warp_engine import FAST_FORWARD_ONLY, Records, warp_device
from realward_sim.quadrotor.dynamics import (
    GRAVITY,
    Airframe,
    Vehicle,
    advance,
    rate_of_change,
    speed_for,
)

wp.set_module_options(FAST_FORWARD_ONLY)
CPU = torch.device("cpu")


@wp.func
def speeds_for(frame: Airframe, thrusts: wp.vec4) -> wp.vec4:
    """Return the four rotor speeds, from 0 to 1, that give these thrusts in newtons."""
    speeds = wp.vec4()
    for rotor in range(4):
        speeds[rotor] = speed_for(frame, thrusts[rotor])
    return speeds


@wp.kernel
def follow_thrusts(
    frames: wp.array[Airframe],
    bias: wp.array[wp.vec3],
    thrust: wp.array3d[wp.vec4],
    orientation: wp.array2d[wp.vec4],
    spin: wp.array2d[wp.vec3],
    start_velocity: wp.array[wp.vec3],
    seconds: wp.array3d[float],
    lead: int,
    motion: wp.array4d[wp.vec3],
) -> None:
    """Predict the motion of one candidate airframe over one window of a log; see `fly`."""
    candidate, window = wp.tid()
    vehicle = Vehicle()
    vehicle.airframe = frames[candidate]
    spun = wp.vec3()
    vehicle.rotor_speed = speeds_for(vehicle.airframe, thrust[candidate, window, 0])
    for step in range(spin.shape[1]):
        if step <= lead:
            vehicle.body.velocity = start_velocity[window]
            spun = spin[window, step]
        vehicle.body.angular_velocity = spin[window, step]
        q = orientation[window, step]
        turn = wp.quat(q[1], q[2], q[3], q[0])
        vehicle.body.orientation = q
        vehicle.force = vehicle.airframe.mass * wp.quat_rotate(turn, bias[candidate])
        felt = rate_of_change(vehicle, vehicle.body, vehicle.rotor_speed).velocity
        motion[candidate, window, step, 0] = vehicle.body.velocity
        motion[candidate, window, step, 1] = spun
        motion[candidate, window, step, 2] = wp.quat_rotate_inv(
            turn, felt + wp.vec3(0.0, 0.0, GRAVITY)
        )
        for part in range(2 * step, wp.min(2 * step + 2, thrust.shape[2])):
            wanted = speeds_for(vehicle.airframe, thrust[candidate, window, part])
            vehicle = advance(vehicle, wanted, seconds[candidate, window, part])
        spun += vehicle.body.angular_velocity - spin[window, step]


def fly(
    airframes: Mapping[str, Array],
    bias: Array,
    thrust: Array,
    orientation: Array,
    spin: Array,
    start_velocity: Array,
    seconds: Array,
    lead: int,
) -> dict[str, Array]:
    """`airframes` has members of `Airframe`, and `bias` is a body-frame acceleration.

    Each step has two parts, each with its `thrust` and its `seconds`.
    For `lead` steps only the rotors run. Forces and torques are worked out at the log's own
    `orientation` and `spin`, and then summed, so that an error on one axis stays on that axis.
    """
    device, (count, windows) = warp_device(CPU), thrust.shape[:2]
    frames = Records(Airframe, count, CPU)
    for name, values in airframes.items():
        frames[name][:] = torch.as_tensor(values)
    motion = wp.zeros((count, windows, spin.shape[1], 3), dtype=wp.vec3, device=device)
    given = [(bias, wp.vec3), (thrust, wp.vec4), (orientation, wp.vec4)]
    given += [(spin, wp.vec3), (start_velocity, wp.vec3), (seconds, float)]
    arrays = [wp.array(values.astype(np.float32), dtype=t, device=device) for values, t in given]
    inputs = [frames.rows(0, count), *arrays, lead, motion]
    wp.launch(follow_thrusts, (count, windows), inputs, device=device)
    names = ("linear_velocity", "angular_velocity", "linear_acceleration")
    return dict(zip(names, np.moveaxis(motion.numpy().astype(float), 3, 0), strict=True))

"""One step of the quadrotor task in one kernel: delay, flight, reward, reset and sensors."""

from typing import get_args

import warp as wp

from realward_sim.engines.warp_engine import FAST_FORWARD_ONLY
from realward_sim.quadrotor.dynamics import (
    GRAVITY,
    Vehicle,
    advance,
    quaternion_product,
    rate_of_change,
    speed_for,
)
from realward_sim.quadrotor.episodes import Draws, World, begin_episode, normal3, stream, target_at
from realward_sim.quadrotor.settings import RewardName

wp.set_module_options(FAST_FORWARD_ONLY)

REWARD_NAMES = get_args(RewardName)
RewardTerms = wp.types.vector(len(REWARD_NAMES), float)
AirframeSummary = wp.types.vector(12, float)
RUNAWAY = wp.constant(1000.0)  # m/s or rad/s


@wp.struct
class Rules:
    step_seconds: float
    episode_steps: int
    short_episode_steps: int
    short_episode_share: float
    max_error: float
    noise_position: float
    noise_orientation: float
    noise_velocity: float
    noise_angular_velocity: float
    guidance_stiffness: float
    guidance_damping: float


@wp.struct
class Observation:
    position: wp.vec3
    linear_velocity: wp.vec3
    orientation: wp.vec4
    angular_velocity: wp.vec3
    target_position: wp.vec3
    target_velocity: wp.vec3
    target_acceleration: wp.vec3
    # Simulator-only from here on.
    true_position: wp.vec3
    true_linear_velocity: wp.vec3
    true_orientation: wp.vec4
    true_angular_velocity: wp.vec3
    rotor_speed: wp.vec4
    disturbance_force: wp.vec3
    disturbance_torque: wp.vec3
    airframe: AirframeSummary


@wp.struct
class Incident:
    """The last step on which a world went NaN."""

    happened: int
    before: World
    rotor_thrust: wp.vec4


@wp.func
def reward_terms(world: World, command: wp.vec4, rules: Rules) -> RewardTerms:
    """In the order of `RewardName`. Actions count as rotor speeds scaled to [-1, 1]."""
    body = world.vehicle.body
    frame = world.vehicle.airframe
    hover = speed_for(frame, 0.25 * frame.mass * GRAVITY)
    error = body.position - world.target.position
    velocity_error = body.velocity - world.target.velocity
    spring = rules.guidance_stiffness * error + rules.guidance_damping * velocity_error
    acceleration = rate_of_change(world.vehicle, body, world.vehicle.rotor_speed).velocity
    return RewardTerms(
        1.0,
        wp.length_sq(error),
        wp.length(error),
        wp.length(acceleration - world.target.acceleration + spring),
        1.0 - body.orientation[0] * body.orientation[0],
        wp.length_sq(velocity_error),
        wp.length_sq(body.angular_velocity),
        4.0 * wp.length_sq(command - wp.vec4(hover)),
        4.0 * wp.length_sq(command - world.last_command),
    )


@wp.func
def has_failed(world: World, rules: Rules) -> bool:
    body = world.vehicle.body
    error = wp.max(wp.abs(body.position - world.target.position))
    fastest = wp.max(wp.max(wp.abs(body.velocity), wp.abs(body.angular_velocity)))
    return error > rules.max_error or fastest > RUNAWAY


@wp.func
def is_finite(vehicle: Vehicle) -> bool:
    body = vehicle.body
    motion = body.position + body.velocity + body.angular_velocity
    return wp.isfinite(motion) and wp.isfinite(body.orientation + vehicle.rotor_speed)


@wp.func
def observe(seed: int, world: World, rules: Rules) -> Observation:
    rng = stream(seed)
    body = world.vehicle.body
    frame = world.vehicle.airframe
    wobble = normal3(wp.randi(rng), 0.5 * rules.noise_orientation)
    seen = Observation()
    seen.position = body.position + normal3(wp.randi(rng), rules.noise_position)
    seen.linear_velocity = body.velocity + normal3(wp.randi(rng), rules.noise_velocity)
    seen.orientation = wp.normalize(
        quaternion_product(body.orientation, wp.vec4(1.0, wobble[0], wobble[1], wobble[2]))
    )
    seen.angular_velocity = body.angular_velocity + normal3(
        wp.randi(rng), rules.noise_angular_velocity
    )
    seen.target_position = world.target.position
    seen.target_velocity = world.target.velocity
    seen.target_acceleration = world.target.acceleration
    seen.true_position = body.position
    seen.true_linear_velocity = body.velocity
    seen.true_orientation = body.orientation
    seen.true_angular_velocity = body.angular_velocity
    seen.rotor_speed = 2.0 * world.vehicle.rotor_speed - wp.vec4(1.0)
    seen.disturbance_force = world.vehicle.force
    seen.disturbance_torque = world.vehicle.torque
    weight = 0.25 * frame.mass * GRAVITY
    seen.airframe = AirframeSummary(
        frame.max_thrust / weight,
        1.0e-3 * frame.arm / frame.inertia[0],
        1.0e-3 * frame.torque_per_thrust / frame.inertia[2],
        speed_for(frame, weight),
        10.0 * frame.lag_up,
        10.0 * frame.lag_down,
        100.0 * frame.delay,
        frame.drag[0],
        0.1 * frame.thrust_gain[0] / weight,
        0.1 * frame.thrust_gain[1] / weight,
        0.1 * frame.thrust_gain[2] / weight,
        0.1 * frame.thrust_gain[3] / weight,
    )
    return seen


@wp.func
def fly_with_delay(vehicle: Vehicle, queue: wp.array[wp.vec4], seconds: float) -> Vehicle:
    """`queue` holds rotor commands, newest first. One that is due mid-step splits the step."""
    steps_late = vehicle.airframe.delay / seconds
    due = wp.clamp(int(steps_late), 0, queue.shape[0] - 2)
    wait = (steps_late - float(due)) * seconds
    flown = vehicle
    if wait > 0.0:
        flown = advance(flown, queue[due + 1], wait)
    return advance(flown, queue[due], seconds - wait)


@wp.func
def fill(queue: wp.array[wp.vec4], command: wp.vec4) -> None:
    for age in range(queue.shape[0]):
        queue[age] = command


@wp.kernel
def reset_worlds(
    draws: Draws,
    rules: Rules,
    stagger: int,
    worlds: wp.array[World],
    queues: wp.array2d[wp.vec4],
    observations: wp.array[Observation],
) -> None:
    i = wp.tid()
    rng = wp.rand_init(worlds[i].random_stream, worlds[i].random_draws)
    limit = rules.episode_steps
    if stagger != 0:
        limit = wp.randi(rng, 1, limit + 1)
    world = begin_episode(wp.randi(rng), draws, worlds[i], limit)
    world.random_draws = world.random_draws + 1
    fill(queues[i], world.last_command)
    observations[i] = observe(wp.randi(rng), world, rules)
    worlds[i] = world


@wp.kernel
def step_worlds(
    draws: Draws,
    rules: Rules,
    rotor_thrust: wp.array[wp.vec4],
    worlds: wp.array[World],
    queues: wp.array2d[wp.vec4],
    observations: wp.array[Observation],
    final_observations: wp.array[Observation],
    terms: wp.array[RewardTerms],
    terminated: wp.array[wp.bool],
    truncated: wp.array[wp.bool],
    invalid: wp.array[wp.bool],
    incidents: wp.array[Incident],
) -> None:
    i = wp.tid()
    world = worlds[i]
    queue = queues[i]
    rng = wp.rand_init(world.random_stream, world.random_draws)
    world.random_draws = world.random_draws + 1

    wanted = wp.cw_mul(rotor_thrust[i], world.vehicle.airframe.thrust_gain)
    command = wp.vec4()
    for rotor in range(4):
        command[rotor] = speed_for(world.vehicle.airframe, wanted[rotor])
    for age in range(queue.shape[0] - 1, 0, -1):
        queue[age] = queue[age - 1]
    queue[0] = command

    earned = reward_terms(world, command, rules)
    world.vehicle = fly_with_delay(world.vehicle, queue, rules.step_seconds)
    world.last_command = command
    world.step = world.step + 1
    world.target = target_at(world.path, float(world.step) * rules.step_seconds)

    # Clamping would hide a NaN command, so it is checked as given.
    broken = not (is_finite(world.vehicle) and wp.isfinite(wanted))
    failed = not broken and has_failed(world, rules)
    timed_out = not broken and not failed and world.step >= world.step_limit
    if broken:
        incidents[i] = Incident(1, worlds[i], rotor_thrust[i])
    if broken or failed:
        earned = RewardTerms()

    final = observe(wp.randi(rng), world, rules)
    seen = final
    if broken or failed or timed_out:
        short = wp.randf(rng) < rules.short_episode_share
        limit = wp.where(short, rules.short_episode_steps, rules.episode_steps)
        world = begin_episode(wp.randi(rng), draws, world, limit)
        fill(queue, world.last_command)
        seen = observe(wp.randi(rng), world, rules)
    if broken:
        final = seen

    worlds[i] = world
    observations[i] = seen
    final_observations[i] = final
    terms[i] = earned
    terminated[i] = failed
    truncated[i] = timed_out
    invalid[i] = broken

"""One step of the quadrotor task in one kernel: delay, flight, reward, reset and sensors.

When torch terms must see the state between those stages, the last two are kernels of their own.
The random draws are the same either way. `flight.py` and `task.c` are this step in vector C.
"""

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
from realward_sim.quadrotor.terms import FUSED_REWARDS

wp.set_module_options(FAST_FORWARD_ONLY)

RewardTerms = wp.types.vector(len(FUSED_REWARDS), float)
AirframeSummary = wp.types.vector(12, float)


@wp.struct
class Rules:
    """The task's settings that a step reads, filled from keys of the same names."""

    step_seconds: float
    episode_steps: int
    short_episode_steps: int
    short_episode_share: float
    max_error: float
    max_speed: float
    restarts: int  # whether `step_worlds` also resets and observes
    follows_path: int  # otherwise command terms set the target
    noise_position: float
    noise_orientation: float
    noise_velocity: float
    noise_angular_velocity: float
    guidance_stiffness: float
    guidance_damping: float


@wp.struct
class Observation:
    """One world's channels."""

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
    """Return the columns of `FUSED_REWARDS`. Actions count as rotor speeds scaled to [-1, 1]."""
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
def failures(world: World, rules: Rules) -> wp.vec2:
    """Return 1 or 0 for each of the terminations `off_target` and `runaway`."""
    body = world.vehicle.body
    error = wp.max(wp.abs(body.position - world.target.position))
    fastest = wp.max(wp.max(wp.abs(body.velocity), wp.abs(body.angular_velocity)))
    return wp.vec2(float(error > rules.max_error), float(fastest > rules.max_speed))


@wp.func
def is_finite(vehicle: Vehicle) -> bool:
    """Return whether no part of a vehicle's motion is NaN or infinite."""
    body = vehicle.body
    motion = body.position + body.velocity + body.angular_velocity
    return wp.isfinite(motion) and wp.isfinite(body.orientation + vehicle.rotor_speed)


@wp.func
def observe(seed: int, world: World, rules: Rules) -> Observation:
    """Return a world's channels, with sensor noise drawn from `seed`."""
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
    """Fly under a `queue` of rotor commands, newest first. One due mid-step splits the step."""
    steps_late = vehicle.airframe.delay / seconds
    due = wp.clamp(int(steps_late), 0, queue.shape[0] - 2)
    wait = (steps_late - float(due)) * seconds
    flown = vehicle
    if wait > 0.0:
        flown = advance(flown, queue[due + 1], wait)
    return advance(flown, queue[due], seconds - wait)


@wp.func
def fill(queue: wp.array[wp.vec4], command: wp.vec4) -> None:
    """Set every entry of a queue of rotor commands."""
    for age in range(queue.shape[0]):
        queue[age] = command


@wp.func
def next_episode(chance: float, seed: int, draws: Draws, rules: Rules, old: World) -> World:
    """Begin an episode, which is a short one if the uniform draw `chance` says so."""
    short = chance < rules.short_episode_share
    limit = wp.where(short, rules.short_episode_steps, rules.episode_steps)
    return begin_episode(seed, draws, old, limit)


@wp.kernel
def reset_worlds(
    draws: Draws,
    rules: Rules,
    worlds: wp.array[World],
    queues: wp.array2d[wp.vec4],
    noise_seeds: wp.array[int],
    stagger: int,
) -> None:
    """Begin an episode in every world, and draw the seed of its first observation's noise."""
    i = wp.tid()
    rng = wp.rand_init(worlds[i].random_stream, worlds[i].random_draws)
    limit = rules.episode_steps
    if stagger != 0:
        limit = wp.randi(rng, 1, limit + 1)
    world = begin_episode(wp.randi(rng), draws, worlds[i], limit)
    world.random_draws = world.random_draws + 1
    fill(queues[i], world.last_command)
    noise_seeds[i] = wp.randi(rng)
    worlds[i] = world


@wp.kernel
def restart_worlds(
    draws: Draws,
    rules: Rules,
    worlds: wp.array[World],
    queues: wp.array2d[wp.vec4],
    noise_seeds: wp.array[int],
    ended: wp.array[wp.bool],
) -> None:
    """Begin an episode in the worlds that ended, with the draws that `step_worlds` would use."""
    i = wp.tid()
    if ended[i]:
        rng = wp.rand_init(worlds[i].random_stream, worlds[i].random_draws - 1)
        wp.randi(rng)  # the last observation's
        chance = wp.randf(rng)
        world = next_episode(chance, wp.randi(rng), draws, rules, worlds[i])
        fill(queues[i], world.last_command)
        noise_seeds[i] = wp.randi(rng)
        worlds[i] = world


@wp.kernel
def observe_worlds(
    rules: Rules,
    worlds: wp.array[World],
    noise_seeds: wp.array[int],
    observations: wp.array[Observation],
) -> None:
    """Write every world's channels."""
    i = wp.tid()
    observations[i] = observe(noise_seeds[i], worlds[i], rules)


@wp.kernel
def step_worlds(
    draws: Draws,
    rules: Rules,
    worlds: wp.array[World],
    queues: wp.array2d[wp.vec4],
    noise_seeds: wp.array[int],
    rotor_thrust: wp.array[wp.vec4],
    observations: wp.array[Observation],
    final_observations: wp.array[Observation],
    terms: wp.array[RewardTerms],
    causes: wp.array[wp.vec2],
    terminated: wp.array[wp.bool],
    truncated: wp.array[wp.bool],
    invalid: wp.array[wp.bool],
    incidents: wp.array[Incident],
) -> None:
    """Fly every world for one control period, and write its rewards and flags."""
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
    if rules.follows_path != 0:
        world.target = target_at(world.path, float(world.step) * rules.step_seconds)

    # Clamping would hide a NaN command, so it is checked as given.
    broken = not (is_finite(world.vehicle) and wp.isfinite(wanted))
    cause = wp.where(broken, wp.vec2(), failures(world, rules))
    failed = wp.max(cause) > 0.0
    timed_out = not broken and not failed and world.step >= world.step_limit
    if broken:
        incidents[i] = Incident(1, worlds[i], rotor_thrust[i])
    if broken or failed:
        earned = RewardTerms()

    noise_seed = wp.randi(rng)
    if rules.restarts != 0:
        final = observe(noise_seed, world, rules)
        seen = final
        if broken or failed or timed_out:
            chance = wp.randf(rng)
            world = next_episode(chance, wp.randi(rng), draws, rules, world)
            fill(queue, world.last_command)
            seen = observe(wp.randi(rng), world, rules)
        if broken:
            final = seen
        observations[i] = seen
        final_observations[i] = final

    worlds[i] = world
    noise_seeds[i] = noise_seed
    causes[i] = cause
    terms[i] = earned
    terminated[i] = failed
    truncated[i] = timed_out
    invalid[i] = broken

"""How a quadrotor episode begins: its airframe, disturbances, target path and starting state.

Warp passes a random state by value, so a function that drew from its caller's would repeat the
caller's next numbers. So functions take a seed, `wp.randi(rng)`, and make their own `stream`.
"""

import warp as wp

from realward_sim.quadrotor.dynamics import Airframe, Vehicle, quaternion_product

wp.set_module_options({"enable_backward": False})


@wp.struct
class Path:
    """Each axis follows amplitude * sin(frequency * t + phase)."""

    amplitude: wp.vec3  # m
    frequency: wp.vec3  # rad/s
    phase: wp.vec3
    ramp_seconds: float  # the path's clock speeds up from rest over this time


@wp.struct
class Target:
    """Where the vehicle should be now, in the world frame."""

    position: wp.vec3
    velocity: wp.vec3
    acceleration: wp.vec3


@wp.struct
class World:
    """One world's state."""

    vehicle: Vehicle
    path: Path
    target: Target
    last_command: wp.vec4  # rotor speeds
    step: int  # within the episode
    step_limit: int
    random_stream: int
    random_draws: int


@wp.struct
class Draws:
    """The distributions of an episode, filled from settings of the same names."""

    mass: wp.vec2
    inertia_xy: wp.vec2
    inertia_y_over_x: wp.vec2
    inertia_z_over_x: wp.vec2
    arm: wp.vec2
    torque_per_thrust: wp.vec2
    max_thrust: wp.vec2
    idle_share: wp.vec2
    linear_share: wp.vec2
    lag_up: wp.vec2
    lag_down: wp.vec2
    delay: wp.vec2
    drag: wp.vec2
    thrust_gain: wp.vec2
    rotor_gain: wp.vec2
    disturbance_force: float
    disturbance_torque: float
    start_position: float
    start_angle: float
    start_heading: float
    start_velocity: float
    start_angular_velocity: float
    start_rotor_speed: wp.vec2
    start_guided_share: float
    paths_hover_share: float
    paths_frequency: wp.vec2
    paths_acceleration: wp.vec3
    paths_speed: float
    use_fixed_path: int
    fixed_path: Path


@wp.func
def stream(seed: int) -> wp.uint32:
    """Start a random stream from a seed that another stream drew."""
    return wp.rand_init(seed, 1)  # without the offset it would continue its parent's sequence


@wp.func
def within(bounds: wp.vec2, share: float) -> float:
    """Return the value that lies `share` of the way through `bounds`."""
    return bounds[0] + (bounds[1] - bounds[0]) * share


@wp.func
def uniform3(seed: int, size: float) -> wp.vec3:
    """Draw a vector with each component uniform from -size to size."""
    rng = stream(seed)
    return size * wp.vec3(
        wp.randf(rng, -1.0, 1.0), wp.randf(rng, -1.0, 1.0), wp.randf(rng, -1.0, 1.0)
    )


@wp.func
def normal3(seed: int, deviation: float) -> wp.vec3:
    """Draw a vector with Gaussian components."""
    rng = stream(seed)
    return deviation * wp.vec3(wp.randn(rng), wp.randn(rng), wp.randn(rng))


@wp.func
def draw_airframe(seed: int, draws: Draws) -> Airframe:
    """Draw each of an airframe's parameters from its range."""
    rng = stream(seed)
    frame = Airframe()
    frame.mass = within(draws.mass, wp.randf(rng))
    frame.inertia = within(draws.inertia_xy, wp.randf(rng)) * wp.vec3(
        1.0,
        within(draws.inertia_y_over_x, wp.randf(rng)),
        within(draws.inertia_z_over_x, wp.randf(rng)),
    )
    frame.arm = within(draws.arm, wp.randf(rng))
    frame.torque_per_thrust = within(draws.torque_per_thrust, wp.randf(rng))
    frame.max_thrust = within(draws.max_thrust, wp.randf(rng))
    frame.idle_share = within(draws.idle_share, wp.randf(rng))
    frame.linear_share = within(draws.linear_share, wp.randf(rng))
    frame.lag_up = within(draws.lag_up, wp.randf(rng))
    frame.lag_down = wp.max(frame.lag_up, within(draws.lag_down, wp.randf(rng)))
    frame.delay = within(draws.delay, wp.randf(rng))
    frame.drag = wp.vec2(within(draws.drag, wp.randf(rng)), within(draws.drag, wp.randf(rng)))
    rotor_gain = wp.vec4()
    for rotor in range(4):
        rotor_gain[rotor] = within(draws.rotor_gain, wp.randf(rng))
    frame.thrust_gain = within(draws.thrust_gain, wp.randf(rng)) * rotor_gain
    return frame


@wp.func
def draw_rotation(seed: int, max_angle: float) -> wp.vec4:
    """Uniform over the rotations of at most `max_angle`: the density of an angle is sin²(a/2)."""
    rng = stream(seed)
    half = float(0.0)
    for _attempt in range(64):
        # Propose with density a², and accept by the ratio of the two.
        half = 0.5 * max_angle * wp.cbrt(wp.randf(rng))
        if wp.randf(rng) * half * half <= wp.sin(half) * wp.sin(half):
            break
    axis = wp.sin(half) * wp.sample_unit_sphere_surface(rng)
    return wp.vec4(wp.cos(half), axis[0], axis[1], axis[2])


@wp.func
def draw_path(seed: int, draws: Draws) -> Path:
    """Draw a hover, or a sine for each axis within the limits of speed and acceleration."""
    rng = stream(seed)
    if draws.use_fixed_path != 0:
        return draws.fixed_path
    amplitude = wp.vec3()
    frequency = wp.vec3()
    if wp.randf(rng) >= draws.paths_hover_share:
        for axis in range(3):
            rate = within(draws.paths_frequency, wp.randf(rng))
            peak_speed = wp.min(draws.paths_acceleration[axis] / rate, draws.paths_speed)
            amplitude[axis] = wp.randf(rng) * peak_speed / rate
            frequency[axis] = rate
    return Path(amplitude, frequency, uniform3(wp.randi(rng), wp.pi), 0.0)


@wp.func
def target_at(path: Path, seconds: float) -> Target:
    """Return the target after `seconds` along a path."""
    target = Target()
    if wp.length_sq(path.amplitude) == 0.0:
        return target
    clock = seconds - 0.5 * path.ramp_seconds
    clock_rate = float(1.0)
    clock_acceleration = float(0.0)
    if seconds < path.ramp_seconds:
        clock_acceleration = 1.0 / path.ramp_seconds
        clock_rate = seconds * clock_acceleration
        clock = 0.5 * seconds * clock_rate
    angle = path.frequency * clock + path.phase
    sine = wp.vec3(wp.sin(angle[0]), wp.sin(angle[1]), wp.sin(angle[2]))
    cosine = wp.vec3(wp.cos(angle[0]), wp.cos(angle[1]), wp.cos(angle[2]))
    position = wp.cw_mul(path.amplitude, sine)
    tangent = wp.cw_mul(wp.cw_mul(path.amplitude, path.frequency), cosine)
    bend = -wp.cw_mul(wp.cw_mul(path.frequency, path.frequency), position)
    target.position = position
    target.velocity = tangent * clock_rate
    target.acceleration = bend * clock_rate * clock_rate + tangent * clock_acceleration
    return target


@wp.func
def begin_episode(seed: int, draws: Draws, old: World, step_limit: int) -> World:
    """Draw a new episode, keeping the `old` world's random stream."""
    rng = stream(seed)
    world = World()
    world.random_stream = old.random_stream
    world.random_draws = old.random_draws
    world.step_limit = step_limit
    world.path = draw_path(wp.randi(rng), draws)
    world.target = target_at(world.path, 0.0)

    vehicle = Vehicle()
    vehicle.airframe = draw_airframe(wp.randi(rng), draws)
    vehicle.force = normal3(wp.randi(rng), draws.disturbance_force)
    vehicle.torque = normal3(wp.randi(rng), draws.disturbance_torque)
    vehicle.rotor_speed = wp.vec4(within(draws.start_rotor_speed, wp.randf(rng)))
    vehicle.body.position = world.target.position
    vehicle.body.orientation = wp.vec4(1.0, 0.0, 0.0, 0.0)
    if wp.randf(rng) >= draws.start_guided_share:
        vehicle.body.position = world.target.position + uniform3(
            wp.randi(rng), draws.start_position
        )
        half_yaw = 0.5 * draws.start_heading * wp.randf(rng, -1.0, 1.0) * wp.randf(rng)
        vehicle.body.orientation = quaternion_product(
            wp.vec4(wp.cos(half_yaw), 0.0, 0.0, wp.sin(half_yaw)),
            draw_rotation(wp.randi(rng), draws.start_angle),
        )
    vehicle.body.velocity = world.target.velocity + uniform3(wp.randi(rng), draws.start_velocity)
    vehicle.body.angular_velocity = uniform3(wp.randi(rng), draws.start_angular_velocity)
    world.vehicle = vehicle
    world.last_command = vehicle.rotor_speed
    return world

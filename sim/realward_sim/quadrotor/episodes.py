"""How a quadrotor episode begins: its airframe, disturbances, target path and starting state."""

import warp as wp

from realward_sim.quadrotor.dynamics import Airframe, Vehicle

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
    position: wp.vec3
    velocity: wp.vec3
    acceleration: wp.vec3


@wp.struct
class World:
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
def uniform(rng: wp.uint32, bounds: wp.vec2) -> float:
    return bounds[0] + (bounds[1] - bounds[0]) * wp.randf(rng)


@wp.func
def uniform3(rng: wp.uint32, size: float) -> wp.vec3:
    return size * wp.vec3(
        wp.randf(rng, -1.0, 1.0), wp.randf(rng, -1.0, 1.0), wp.randf(rng, -1.0, 1.0)
    )


@wp.func
def normal3(rng: wp.uint32, deviation: float) -> wp.vec3:
    return deviation * wp.vec3(wp.randn(rng), wp.randn(rng), wp.randn(rng))


@wp.func
def draw_airframe(rng: wp.uint32, draws: Draws) -> Airframe:
    frame = Airframe()
    frame.mass = uniform(rng, draws.mass)
    frame.inertia = uniform(rng, draws.inertia_xy) * wp.vec3(
        1.0, uniform(rng, draws.inertia_y_over_x), uniform(rng, draws.inertia_z_over_x)
    )
    frame.arm = uniform(rng, draws.arm)
    frame.torque_per_thrust = uniform(rng, draws.torque_per_thrust)
    frame.max_thrust = uniform(rng, draws.max_thrust)
    frame.idle_share = uniform(rng, draws.idle_share)
    frame.linear_share = uniform(rng, draws.linear_share)
    frame.lag_up = uniform(rng, draws.lag_up)
    frame.lag_down = wp.max(frame.lag_up, uniform(rng, draws.lag_down))
    frame.delay = uniform(rng, draws.delay)
    frame.drag = wp.vec2(uniform(rng, draws.drag), uniform(rng, draws.drag))
    rotor_gain = wp.vec4()
    for rotor in range(4):
        rotor_gain[rotor] = uniform(rng, draws.rotor_gain)
    frame.thrust_gain = uniform(rng, draws.thrust_gain) * rotor_gain
    return frame


@wp.func
def draw_rotation(rng: wp.uint32, max_angle: float) -> wp.vec4:
    """Uniform over the rotations of at most `max_angle`: the density of an angle is sin²(a/2)."""
    half = float(0.0)
    for _attempt in range(64):
        # Propose with density a², and accept by the ratio of the two.
        half = 0.5 * max_angle * wp.cbrt(wp.randf(rng))
        if wp.randf(rng) * half * half <= wp.sin(half) * wp.sin(half):
            break
    axis = wp.sin(half) * wp.sample_unit_sphere_surface(rng)
    return wp.vec4(wp.cos(half), axis[0], axis[1], axis[2])


@wp.func
def draw_path(rng: wp.uint32, draws: Draws) -> Path:
    if draws.use_fixed_path != 0:
        return draws.fixed_path
    amplitude = wp.vec3()
    frequency = wp.vec3()
    if wp.randf(rng) >= draws.paths_hover_share:
        for axis in range(3):
            rate = uniform(rng, draws.paths_frequency)
            peak_speed = wp.min(draws.paths_acceleration[axis] / rate, draws.paths_speed)
            amplitude[axis] = wp.randf(rng) * peak_speed / rate
            frequency[axis] = rate
    return Path(amplitude, frequency, uniform3(rng, wp.pi), 0.0)


@wp.func
def target_at(path: Path, seconds: float) -> Target:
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
def begin_episode(rng: wp.uint32, draws: Draws, old: World, step_limit: int) -> World:
    world = World()
    world.random_stream = old.random_stream
    world.random_draws = old.random_draws
    world.step_limit = step_limit
    world.path = draw_path(rng, draws)
    world.target = target_at(world.path, 0.0)

    vehicle = Vehicle()
    vehicle.airframe = draw_airframe(rng, draws)
    vehicle.force = normal3(rng, draws.disturbance_force)
    vehicle.torque = normal3(rng, draws.disturbance_torque)
    vehicle.rotor_speed = wp.vec4(uniform(rng, draws.start_rotor_speed))
    vehicle.body.position = world.target.position
    vehicle.body.orientation = wp.vec4(1.0, 0.0, 0.0, 0.0)
    if wp.randf(rng) >= draws.start_guided_share:
        vehicle.body.position = world.target.position + uniform3(rng, draws.start_position)
        vehicle.body.orientation = draw_rotation(rng, draws.start_angle)
    vehicle.body.velocity = world.target.velocity + uniform3(rng, draws.start_velocity)
    vehicle.body.angular_velocity = uniform3(rng, draws.start_angular_velocity)
    world.vehicle = vehicle
    world.last_command = vehicle.rotor_speed
    return world

// How an episode begins, as in episodes.py: each lane makes the same draws, in the same order.
// C leaves the order of an expression's calls open, so each draw has a statement of its own.
#pragma once
#include "lanes.h"

typedef struct { vf position[3], orientation[4], velocity[3], angular_velocity[3]; } Body;
typedef struct {
    vf mass, inertia[3], arm, torque_per_thrust, max_thrust, idle_share, linear_share;
    vf lag_up, lag_down, delay, drag[2], thrust_gain[4];
} Airframe;
typedef struct { vf amplitude[3], frequency[3], phase[3], ramp_seconds; } Path;
typedef struct { vf position[3], velocity[3], acceleration[3]; } Target;
typedef struct {
    Body body;
    vf rotor_speed[4];
    Airframe airframe;
    vf force[3], torque[3];
    Path path;
    Target target;
    vf last_command[4];
    vi step, step_limit, random_stream, random_draws;
} World;

#define EACH(index, count) for (int index = 0; index < (count); index++)
#define WORDS(value) (int)(sizeof(value) / sizeof(vf))
#define RARE static __attribute__((noinline))  // keeps the build short

RARE vu stream(vi seed) { return rand_init(seed, splati(1)); }
RARE vf uniform(vu *rng, float low, float high) { return low + (high - low) * randf(rng); }
INLINE vf within(vu *rng, const float bounds[2]) { return uniform(rng, bounds[0], bounds[1]); }
RARE void sine_and_cosine(vf angle, vf *sine, vf *cosine) { vsincos(angle, sine, cosine); }

// Adds a draw to each component: uniform from -size to size, or Gaussian.
RARE void add_uniform3(vi seed, float size, vf vector[3]) {
    vu rng = stream(seed);
    EACH(axis, 3) vector[axis] += size * uniform(&rng, -1, 1);
}
RARE void add_normal3(vi seed, float deviation, vf vector[3]) {
    vu rng = rand_init(seed, splati(1));
    EACH(axis, 3) vector[axis] += deviation * randn(&rng);
}

INLINE void quaternion_product(const vf p[4], const vf q[4], vf product[4]) {
    product[0] = p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3];
    product[1] = p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2];
    product[2] = p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1];
    product[3] = p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0];
}

INLINE void draw_airframe(vi seed, const Settings *a, Airframe *frame) {
    vu rng = stream(seed);
    frame->mass = within(&rng, a->mass);
    frame->inertia[0] = within(&rng, a->inertia_xy);
    frame->inertia[1] = frame->inertia[0] * within(&rng, a->inertia_y_over_x);
    frame->inertia[2] = frame->inertia[0] * within(&rng, a->inertia_z_over_x);
    frame->arm = within(&rng, a->arm);
    frame->torque_per_thrust = within(&rng, a->torque_per_thrust);
    frame->max_thrust = within(&rng, a->max_thrust);
    frame->idle_share = within(&rng, a->idle_share);
    frame->linear_share = within(&rng, a->linear_share);
    frame->lag_up = within(&rng, a->lag_up);
    frame->lag_down = vmax(frame->lag_up, within(&rng, a->lag_down));
    frame->delay = within(&rng, a->delay);
    EACH(axis, 2) frame->drag[axis] = within(&rng, a->drag);
    EACH(rotor, 4) frame->thrust_gain[rotor] = within(&rng, a->rotor_gain);
    vf common = within(&rng, a->thrust_gain);
    EACH(rotor, 4) frame->thrust_gain[rotor] *= common;
}

// Uniform over the rotations of at most `max_angle`, by rejection.
INLINE void draw_rotation(vi seed, float max_angle, vf rotation[4]) {
    vu rng = stream(seed);
    vf half = splat(0), sine, cosine;
    vi drawing = splati(-1);
    for (int attempt = 0; attempt < 64 && any(drawing); attempt++) {
        vu next = rng;
        vf proposed = 0.5f * max_angle * vexp(vlog(uniform(&next, 0, 1)) / 3.f);
        sine_and_cosine(proposed, &sine, &cosine);
        vi rejected = uniform(&next, 0, 1) * proposed * proposed > sine * sine;
        half = where(drawing, proposed, half);
        rng = (vu)wherei(drawing, (vi)next, (vi)rng);
        drawing &= rejected;
    }
    sine_and_cosine(half, &sine, &rotation[0]);
    vf z = uniform(&rng, 1, -1), radius = vsqrt(vmax(1.f - z * z, splat(0)));
    sine_and_cosine(uniform(&rng, 0, 2 * PI), &rotation[2], &rotation[1]);
    rotation[1] *= sine * radius, rotation[2] *= sine * radius, rotation[3] = sine * z;
}

INLINE void draw_path(vi seed, const Settings *a, Path *path) {
    if (a->use_fixed_path) {
        EACH(word, WORDS(*path)) ((vf *)path)[word] = splat(a->fixed_path[word]);
        return;
    }
    vu rng = stream(seed);
    vi moves = uniform(&rng, 0, 1) >= a->paths_hover_share;
    vu moving = rng;
    EACH(axis, 3) {
        vf rate = within(&moving, a->paths_frequency);
        vf peak_speed = vmin(a->paths_acceleration[axis] / rate, splat(a->paths_speed));
        path->amplitude[axis] = where(moves, uniform(&moving, 0, 1) * peak_speed / rate, splat(0));
        path->frequency[axis] = where(moves, rate, splat(0));
    }
    rng = (vu)wherei(moves, (vi)moving, (vi)rng);
    add_uniform3(randi(&rng), PI, path->phase);
}

RARE void target_at(const Path *path, vf seconds, Target *target) {
    vi ramping = seconds < path->ramp_seconds;
    vf clock_acceleration = where(ramping, 1.f / path->ramp_seconds, splat(0));
    vf clock_rate = where(ramping, seconds * clock_acceleration, splat(1));
    vf clock = where(ramping, 0.5f * seconds * clock_rate, seconds - 0.5f * path->ramp_seconds);
    EACH(axis, 3) {
        vf frequency = path->frequency[axis], sine, cosine;
        vsincos(frequency * clock + path->phase[axis], &sine, &cosine);
        vf position = path->amplitude[axis] * sine;
        vf tangent = path->amplitude[axis] * frequency * cosine;
        vf bend = -frequency * frequency * position;
        target->position[axis] = position;
        target->velocity[axis] = tangent * clock_rate;
        target->acceleration[axis] = bend * clock_rate * clock_rate + tangent * clock_acceleration;
    }
}

// Begins an episode in the `chosen` lanes of `old`, which keep their random streams.
RARE void begin_episode(vi chosen, vi seed, const Settings *a, vi step_limit, World *old) {
    vu rng = stream(seed);
    World world = {.random_stream = old->random_stream, .random_draws = old->random_draws};
    Body *body = &world.body;
    world.step_limit = step_limit;
    draw_path(randi(&rng), a, &world.path);
    target_at(&world.path, splat(0), &world.target);
    draw_airframe(randi(&rng), a, &world.airframe);
    add_normal3(randi(&rng), a->disturbance_force, world.force);
    add_normal3(randi(&rng), a->disturbance_torque, world.torque);
    vf speed = within(&rng, a->start_rotor_speed);
    EACH(rotor, 4) world.rotor_speed[rotor] = world.last_command[rotor] = speed;

    vi unguided = uniform(&rng, 0, 1) >= a->start_guided_share;
    vu wild = rng;
    vf offset[3] = {0}, heading[4] = {0}, rotation[4], turned[4];
    add_uniform3(randi(&wild), a->start_position, offset);
    vf half_yaw = 0.5f * a->start_heading * uniform(&wild, -1, 1);
    sine_and_cosine(half_yaw * uniform(&wild, 0, 1), &heading[3], &heading[0]);
    draw_rotation(randi(&wild), a->start_angle, rotation);
    quaternion_product(heading, rotation, turned);
    rng = (vu)wherei(unguided, (vi)wild, (vi)rng);
    EACH(part, 4) body->orientation[part] = where(unguided, turned[part], splat(part == 0));
    EACH(axis, 3) {
        body->position[axis] = world.target.position[axis] + where(unguided, offset[axis], splat(0));
        body->velocity[axis] = world.target.velocity[axis];
    }
    add_uniform3(randi(&rng), a->start_velocity, body->velocity);
    add_uniform3(randi(&rng), a->start_angular_velocity, body->angular_velocity);
    vf *kept = (vf *)old;
    EACH(word, WORDS(world)) kept[word] = where(chosen, ((vf *)&world)[word], kept[word]);
}

// All of the quadrotor's step that follows the flight itself, as in kernels.py: the target,
// failures, resets and sensors. Every array is stored by column, with `stride` worlds in each.
#include "lanes.h"

KERNEL(run,
    int stage; int stride; int queue_words; int stagger;
    void *worlds; void *queues; void *noise_seeds; void *rotor_thrust; void *seen; void *final;
    void *terms; void *causes; void *flags; void *incidents; void *reward; void *excess;
    const void *flown; const void *next_queues; const float *reward_weights;
    // The columns of `excess`, and their limits
    int tilt_column; int spin_column; float tilt_limit; float spin_limit;
    // As in Rules
    float step_seconds; int episode_steps; int short_episode_steps; float short_episode_share;
    float max_error; float max_speed; int restarts; int follows_path; float noise_position;
    float noise_orientation; float noise_velocity; float noise_angular_velocity;
    // As in Draws
    float mass[2]; float inertia_xy[2]; float inertia_y_over_x[2]; float inertia_z_over_x[2];
    float arm[2]; float torque_per_thrust[2]; float max_thrust[2]; float idle_share[2];
    float linear_share[2]; float lag_up[2]; float lag_down[2]; float delay[2]; float drag[2];
    float thrust_gain[2]; float rotor_gain[2]; float disturbance_force; float disturbance_torque;
    float start_position; float start_angle; float start_heading; float start_velocity;
    float start_angular_velocity; float start_rotor_speed[2]; float start_guided_share;
    float paths_hover_share; float paths_frequency[2]; float paths_acceleration[3];
    float paths_speed; int use_fixed_path; float fixed_path[10];
);
typedef run_arguments Settings;
#include "episodes.h"

enum { STEP, RESET, RESTART, SENSE, SENSE_FINAL };  // the values of `stage`
typedef struct { vf position[3], velocity[3], orientation[4], angular_velocity[3]; } Motion;
typedef struct {
    Motion sensed;
    Target target;
    Motion truth;
    vf rotor_speed[4], force[3], torque[3], airframe[12];
} Observation;

// These name the lanes that begin at the world `i`.
#define AT(array, column) (*(vf *)((float *)a->array + (int64_t)(column) * a->stride + i))
#define FLAGS(row) ((bool *)a->flags + (row) * a->stride + i)
#define READ(array, from, value) EACH(word, WORDS(value)) ((vf *)&(value))[word] = AT(array, from + word)
#define WRITE(array, value) EACH(word, WORDS(value)) AT(array, word) = ((const vf *)&(value))[word]
#define WRITE_WHERE(mask, array, from, value) EACH(word, WORDS(value)) \
    AT(array, from + word) = where(mask, ((const vf *)&(value))[word], AT(array, from + word))

INLINE vf hover_speed(const Airframe *frame, vf thrust) {
    vf a = 1.f - frame->idle_share - frame->linear_share, b = frame->linear_share;
    vf c = frame->idle_share - thrust / frame->max_thrust;
    return vclamp((vsqrt(vmax(b * b - 4.f * a * c, splat(0))) - b) / (2.f * a), 0, 1);
}

RARE void observe(vi seed, const World *world, const Settings *a, Observation *seen) {
    const Body *body = &world->body;
    const Airframe *frame = &world->airframe;
    EACH(axis, 3) {
        seen->truth.position[axis] = body->position[axis];
        seen->truth.velocity[axis] = body->velocity[axis];
        seen->truth.angular_velocity[axis] = body->angular_velocity[axis];
        seen->force[axis] = world->force[axis], seen->torque[axis] = world->torque[axis];
    }
    EACH(part, 4) seen->truth.orientation[part] = body->orientation[part];
    seen->sensed = seen->truth, seen->target = world->target;

    vu rng = stream(seed);
    vf wobble[4] = {splat(1)}, *q = seen->sensed.orientation;
    add_normal3(randi(&rng), 0.5f * a->noise_orientation, wobble + 1);
    add_normal3(randi(&rng), a->noise_position, seen->sensed.position);
    add_normal3(randi(&rng), a->noise_velocity, seen->sensed.velocity);
    add_normal3(randi(&rng), a->noise_angular_velocity, seen->sensed.angular_velocity);
    quaternion_product(body->orientation, wobble, q);
    vf per_length = 1.f / vsqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
    EACH(part, 4) q[part] *= per_length;

    vf weight = 0.25f * frame->mass * (float)GRAVITY, per_weight = 1.f / weight;
    vf summary[] = {
        frame->max_thrust * per_weight, 1e-3f * frame->arm / frame->inertia[0],
        1e-3f * frame->torque_per_thrust / frame->inertia[2], hover_speed(frame, weight),
        10.f * frame->lag_up, 10.f * frame->lag_down, 100.f * frame->delay, frame->drag[0],
    };
    EACH(entry, 8) seen->airframe[entry] = summary[entry];
    EACH(rotor, 4) {
        seen->airframe[8 + rotor] = 0.1f * frame->thrust_gain[rotor] * per_weight;
        seen->rotor_speed[rotor] = 2.f * world->rotor_speed[rotor] - 1.f;
    }
}

// Begins the next episode in the `ended` lanes, and returns the seed of its first observation.
RARE vi restart(vi ended, vu rng, vi step_limit, const Settings *a, int i, World *world) {
    begin_episode(ended, randi(&rng), a, step_limit, world);
    EACH(word, a->queue_words)
        AT(queues, word) = where(ended, world->last_command[word % 4], AT(queues, word));
    return randi(&rng);
}

INLINE vi next_episode(vi ended, vu rng, const Settings *a, int i, World *world) {
    vi is_short = randf(&rng) < a->short_episode_share;
    vi limit = wherei(is_short, splati(a->short_episode_steps), splati(a->episode_steps));
    return restart(ended, rng, limit, a, i, world);
}

// Takes on the flight's result, and returns the lanes that went NaN.
INLINE vi land(const Settings *a, int i, vi in_use, World *world) {
    struct { Body body; vf rotor_speed[4]; } flown;
    vf thrust[4];
    READ(flown, 0, flown);
    READ(rotor_thrust, 0, thrust);
    vi broken = splati(0);
    EACH(word, WORDS(flown)) broken |= ~vfinite(((vf *)&flown)[word]);
    // Clamping would hide a NaN command, so it is checked as given.
    EACH(rotor, 4) broken |= ~vfinite(thrust[rotor] * world->airframe.thrust_gain[rotor]);
    if (any(broken &= in_use)) {
        vi happened = splati(1);
        WRITE_WHERE(broken, incidents, 0, happened);
        WRITE_WHERE(broken, incidents, 1, *world);
        WRITE_WHERE(broken, incidents, 1 + WORDS(*world), thrust);
    }
    world->body = flown.body;
    EACH(rotor, 4) world->rotor_speed[rotor] = flown.rotor_speed[rotor];
    EACH(word, a->queue_words) AT(queues, word) = AT(next_queues, word);
    READ(queues, 0, world->last_command);
    return broken;
}

INLINE void finish_step(const Settings *a, int i, vi in_use, World *world) {
    const Body *body = &world->body;
    vu rng = rand_init(world->random_stream, world->random_draws);
    vi broken = land(a, i, in_use, world);
    world->random_draws += 1, world->step += 1;
    if (a->follows_path)
        target_at(&world->path, to_float(world->step) * a->step_seconds, &world->target);

    vi sound = in_use & ~broken, off_target = splati(0), runaway = splati(0);
    EACH(axis, 3) {
        vf speed = vmax(vabs(body->velocity[axis]), vabs(body->angular_velocity[axis]));
        off_target |= sound & (vabs(body->position[axis] - world->target.position[axis]) > a->max_error);
        runaway |= sound & (speed > a->max_speed);
    }
    vi failed = off_target | runaway, timed_out = sound & ~failed & (world->step >= world->step_limit);
    AT(causes, 0) = to_float(-off_target), AT(causes, 1) = to_float(-runaway);
    const vi flags[] = {failed, timed_out, broken};
    EACH(row, 3) EACH_LANE(lane) FLAGS(row)[lane] = flags[row][lane] & 1;
    vf reward = splat(0);
    EACH(term, TERMS) {
        AT(terms, term) = where(broken | failed, splat(0), AT(terms, term));
        reward += a->reward_weights[term] * AT(terms, term);
    }
    AT(reward, 0) = reward;

    vi noise_seed = randi(&rng), ended = broken | failed | timed_out;
    AT(noise_seeds, 0) = (vf)noise_seed;
    if (!a->restarts) return;
    Observation seen;
    observe(noise_seed, world, a, &seen);
    WRITE(final, seen);
    WRITE(seen, seen);
    if (any(ended)) {
        observe(next_episode(ended, rng, a, i, world), world, a, &seen);
        WRITE_WHERE(ended, seen, 0, seen);
        WRITE_WHERE(broken, final, 0, seen);
    }
    Motion last;
    READ(final, WORDS(Motion) + WORDS(Target), last);
    const vf *q = last.orientation, *w = last.angular_velocity;
    vf tilt = 2.f * vatan2(vsqrt(q[1] * q[1] + q[2] * q[2]), vsqrt(q[0] * q[0] + q[3] * q[3]));
    AT(excess, a->tilt_column) = tilt - a->tilt_limit;
    AT(excess, a->spin_column) = vsqrt(w[0] * w[0] + w[1] * w[1] + w[2] * w[2]) - a->spin_limit;
}

void run(const Settings *restrict a, int first, int last) {
    for (int i = first; i < last; i += LANES) {
        World world;
        READ(worlds, 0, world);
        if (a->stage == STEP) {
            finish_step(a, i, lane_index() < last - i, &world);
        } else if (a->stage == RESET) {
            vu rng = rand_init(world.random_stream, world.random_draws);
            vi limit = splati(a->episode_steps);
            if (a->stagger) limit = (vi)((vu)randi(&rng) % (vu)limit) + 1;
            AT(noise_seeds, 0) = (vf)restart(splati(-1), rng, limit, a, i, &world);
            world.random_draws += 1;
        } else if (a->stage == RESTART) {  // with the draws that a step would use
            vu rng = rand_init(world.random_stream, world.random_draws - 1);
            vi ended = splati(0);
            EACH_LANE(lane) ended[lane] = -FLAGS(0)[lane];
            if (!any(ended)) continue;
            vi seed = next_episode(ended, pcg(rng), a, i, &world);
            WRITE_WHERE(ended, noise_seeds, 0, seed);
        } else {
            Observation seen;
            observe((vi)AT(noise_seeds, 0), &world, a, &seen);
            if (a->stage == SENSE) { WRITE(seen, seen); } else { WRITE(final, seen); }
            continue;
        }
        WRITE(worlds, world);
    }
}

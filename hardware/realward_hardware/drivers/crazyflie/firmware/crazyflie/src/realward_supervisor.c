#include "realward_supervisor.h"

#include <math.h>
#include <string.h>

#ifdef __FAST_MATH__
#error "-ffast-math lets the compiler drop the checks for NaN."
#endif

#define LINK_MS 170u /* rides out a pause of 120 ms */
/* cflib's MotionCommander sends at 5 Hz, and at 500 ms the firmware starts to rewrite setpoints. */
#define MANUAL_LINK_MS 400u
#define STALE_MS 50u
#define STANDING_MS 150u       /* a falling vehicle is not still for this long */
#define FLOOR_RATE 0.02f       /* a millisecond: the floor is a mean over about 50 */
#define LANDING_SLACK 3.0f     /* s beyond the time that the descent should take */
#define AIM_SECONDS 0.3f       /* a landing aims this far ahead, so as not to turn back... */
#define AIM_MARGIN 0.5f        /* ...and this many m inside the fence */
#define TOUCHDOWN_HEIGHT 0.03f /* m */
#define STILL 0.15f            /* m/s, up or down */
#define FENCE_DEPTH (-0.3f)    /* m: further below the floor, the estimate or target is wrong */

/* What a landing needs to stop, as in safety/flight_limits.py. */
#define LEAN_SECONDS_SQUARED 0.22f
#define COASTING_SECONDS 0.65f
#define RISING_SECONDS 0.35f
#define MAX_BRAKING 3.0f /* m/s² */
#define GRAVITY 9.81f

/* Comparisons are written so that a NaN, in a value or in a limit, fails them. */

bool realward_finite(const float *values, int count)
{
    for (int i = 0; i < count; ++i) {
        if (!isfinite(values[i])) return false;
    }
    return true;
}

static float length(const float *values, int count)
{
    float sum = 0.0f;
    for (int i = 0; i < count; ++i) sum += values[i] * values[i];
    return sqrtf(sum);
}

static bool inside(const realward_limits *limits, float floor, const float *point)
{
    const float height = point[2] - floor;
    return length(point, 2) <= limits->fence_radius && height >= FENCE_DEPTH &&
           height <= limits->fence_height;
}

/* As far out and up as a landing that began now could carry the vehicle. */
static void stopping_point(const realward_estimate *e, float *point)
{
    const float w = e->orientation[0], x = e->orientation[1];
    const float y = e->orientation[2], z = e->orientation[3];
    const float push = LEAN_SECONDS_SQUARED * GRAVITY / fmaxf(1.0f - 2.0f * (x * x + y * y), 0.5f);
    const float lean[2] = {2.0f * (x * z + w * y), 2.0f * (y * z - w * x)};
    const float *velocity = e->linear_velocity;
    const float seconds = COASTING_SECONDS + length(velocity, 2) / (2.0f * MAX_BRAKING);
    const float rising = fmaxf(velocity[2], 0.0f);
    for (int i = 0; i < 2; ++i) point[i] = e->position[i] + velocity[i] * seconds + push * lean[i];
    point[2] = e->position[2] + rising * (RISING_SECONDS + rising / (2.0f * MAX_BRAKING));
}

/* A gamepad's throttle can close in mid-air, so it is not enough that the motors are off. */
static void measure_floor(realward_supervisor *s, const realward_situation *in)
{
    const realward_estimate *e = &in->estimate;
    if (s->pilot != REALWARD_NOBODY || s->objection || !(fabsf(e->linear_velocity[2]) < STILL)) {
        s->moved_at = in->now;
    } else if (in->now - s->moved_at > STANDING_MS) {
        s->floor += FLOOR_RATE * (e->position[2] - s->floor);
    }
}

/* The Kalman filter leaves its timestamps at zero. But a live sensor is noisy, so values that
 * repeat to the last bit are old ones. */
static bool frozen(void *last, uint32_t *changed_at, const void *value, size_t size, uint32_t now)
{
    if (memcmp(last, value, size) != 0) {
        memcpy(last, value, size);
        *changed_at = now;
    }
    return now - *changed_at > STALE_MS;
}

static uint8_t objection(realward_supervisor *s, const realward_limits *limits,
                         const realward_situation *in)
{
    const realward_estimate *e = &in->estimate;
    const float *q = e->orientation, *gyro = in->angular_velocity;
    bool stale = in->now - s->called_at > STALE_MS;
    s->called_at = in->now;
    stale |= frozen(&s->last_estimate, &s->estimate_at, e, sizeof *e, in->now);
    stale |= frozen(s->last_gyro, &s->gyro_at, gyro, sizeof s->last_gyro, in->now);

    if (!(realward_finite(e->position, 3) && realward_finite(e->linear_velocity, 3) &&
          realward_finite(gyro, 3) && fabsf(length(q, 4) - 1.0f) <= 0.02f)) {
        return REALWARD_INVALID;
    }
    if (stale) return REALWARD_STALE;
    const float tilt = 2.0f * atan2f(length(q + 1, 2), sqrtf(q[0] * q[0] + q[3] * q[3]));
    return tilt <= limits->max_tilt ? REALWARD_NO_REASON : REALWARD_TILT;
}

/* The faults that the policy itself may have caused. */
static uint8_t excursion(const realward_limits *limits, float floor, const realward_estimate *e)
{
    float stop[3];
    stopping_point(e, stop);
    if (!inside(limits, floor, e->position)) return REALWARD_GEOFENCE;
    if (!(length(e->linear_velocity, 3) <= limits->max_speed)) return REALWARD_SPEED;
    return inside(limits, floor, stop) ? REALWARD_NO_REASON : REALWARD_GEOFENCE;
}

static uint8_t reason_to_land(const realward_supervisor *s, const realward_limits *limits,
                              const realward_situation *in, bool manual)
{
    const realward_target *t = &in->target;
    if (in->land) return REALWARD_REQUESTED;
    if (in->setpoint_age > (manual ? MANUAL_LINK_MS : LINK_MS)) return REALWARD_LINK;
    if (manual) return REALWARD_NO_REASON;
    if (!(in->asks == REALWARD_ASKS_POSITION && realward_finite(t->position, 3) &&
          realward_finite(t->velocity, 3) && realward_finite(t->acceleration, 3))) {
        return REALWARD_SETPOINT;
    }
    return inside(limits, s->floor, t->position) ? REALWARD_NO_REASON : REALWARD_GEOFENCE;
}

static void stop(realward_supervisor *s, uint8_t reason)
{
    s->mode = REALWARD_STOPPED;
    s->reason = reason;
    s->pilot = REALWARD_NOBODY;
}

static void descend(realward_supervisor *s, const realward_limits *limits,
                    const realward_situation *in)
{
    const realward_estimate *e = &in->estimate;
    const float seconds = 0.001f * (float)(in->now - s->landing_at);
    const float drop = fminf(fmaxf(s->landing_height, 0.0f), limits->fence_height + 1.0f);
    s->target.position[2] = s->floor + s->landing_height - REALWARD_DESCENT_SPEED * seconds;
    /* The height alone would drop a vehicle that took off from a table. */
    if (e->position[2] - s->floor < TOUCHDOWN_HEIGHT && e->linear_velocity[2] > -STILL) {
        stop(s, s->reason);
    } else if (seconds > drop / REALWARD_DESCENT_SPEED + LANDING_SLACK) {
        stop(s, REALWARD_OVERDUE);
    }
}

static void aim(realward_target *t, const realward_limits *limits, const realward_estimate *e)
{
    memset(t, 0, sizeof *t);
    for (int i = 0; i < 2; ++i) {
        t->position[i] = e->position[i] + AIM_SECONDS * e->linear_velocity[i];
    }
    const float reach = fmaxf(limits->fence_radius - AIM_MARGIN, 0.5f * limits->fence_radius);
    const float out = length(t->position, 2);
    if (reach > 0.0f && out > reach) {
        for (int i = 0; i < 2; ++i) t->position[i] *= reach / out;
    }
    t->velocity[2] = -REALWARD_DESCENT_SPEED;
}

/* Whoever was flying lands. With nobody flying, a fault must not be what starts the motors. */
static void land(realward_supervisor *s, const realward_limits *limits,
                 const realward_situation *in, uint8_t reason)
{
    if (s->pilot == REALWARD_NOBODY) {
        stop(s, reason);
        return;
    }
    s->reason = reason;
    if (s->mode != REALWARD_LANDING) {
        s->mode = REALWARD_LANDING;
        s->landing_at = in->now;
        s->landing_height = in->estimate.position[2] - s->floor;
        aim(&s->target, limits, &in->estimate);
    }
    descend(s, limits, in);
}

void realward_distrust_policy(realward_supervisor *s, const realward_limits *limits,
                              const realward_situation *in, uint8_t reason)
{
    if (s->pilot == REALWARD_POLICY_PILOT) s->pilot = REALWARD_STOCK_PILOT;
    land(s, limits, in, reason);
}

static void fly(realward_supervisor *s, const realward_limits *limits, const realward_situation *in)
{
    const bool manual = in->asks == REALWARD_ASKS_OTHER && s->mode != REALWARD_POLICY;
    /* A landing may find lower ground, and a change of pilot there would look like a touchdown. */
    const bool lower = s->mode == REALWARD_LANDING && in->estimate.position[2] < s->floor;
    const float ground = lower ? in->estimate.position[2] : s->floor;
    const uint8_t strayed = excursion(limits, ground, &in->estimate);
    const uint8_t reason = reason_to_land(s, limits, in, manual);
    if (s->mode == REALWARD_LANDING && !(strayed && s->pilot == REALWARD_POLICY_PILOT)) {
        descend(s, limits, in);
    } else if (strayed) {
        realward_distrust_policy(s, limits, in, strayed);
    } else if (reason) {
        land(s, limits, in, reason);
    } else if (manual) {
        s->mode = REALWARD_MANUAL;
        s->pilot = REALWARD_STOCK_PILOT;
    } else {
        s->mode = in->enable ? REALWARD_POLICY : REALWARD_STOCK;
        s->pilot = in->enable ? REALWARD_POLICY_PILOT : REALWARD_STOCK_PILOT;
        s->target = in->target;
        for (int i = 0; i < 3; ++i) { /* so that it flies on smoothly through a gap in setpoints */
            s->target.position[i] += 0.001f * (float)in->setpoint_age * in->target.velocity[i];
        }
    }
}

void realward_supervise(realward_supervisor *s, const realward_limits *limits,
                        const realward_situation *in)
{
    const bool wanted = in->asks != REALWARD_ASKS_STOP && in->setpoint_age <= LINK_MS;
    s->objection = objection(s, limits, in);
    measure_floor(s, in);
    if (s->mode == REALWARD_STOPPED) {
        /* Not under a live setpoint, or the reset itself would start the motors. */
        if (in->reset && !wanted) {
            s->mode = REALWARD_OFF;
            s->reason = REALWARD_NO_REASON;
        }
    } else if (s->mode == REALWARD_OFF && !wanted) {
        return;
    } else if (s->objection) {
        stop(s, s->objection);
    } else if (!in->can_fly) {
        stop(s, REALWARD_FIRMWARE);
    } else if (in->asks != REALWARD_ASKS_STOP) {
        fly(s, limits, in);
    } else if (s->mode == REALWARD_LANDING) {
        stop(s, s->reason);
    } else {
        s->mode = REALWARD_OFF;
        s->pilot = REALWARD_NOBODY;
    }
}

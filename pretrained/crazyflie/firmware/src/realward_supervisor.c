#include "realward_supervisor.h"

#include <math.h>
#include <string.h>

#ifdef __FAST_MATH__
#error "-ffast-math lets the compiler drop the checks for NaN."
#endif

#define LINK_MS 250u         /* under the 500 at which the firmware starts to rewrite setpoints */
#define MANUAL_LINK_MS 2000u /* the firmware's own limit: it may have no position to land on */
#define STALE_MS 50u
#define LANDING_SLACK 3.0f     /* s beyond the time that the descent should take */
#define MAX_LANDING 10.0f      /* s */
#define BRAKING_SECONDS 0.3f   /* a landing aims this far ahead, so as not to turn back */
#define TOUCHDOWN_HEIGHT 0.04f /* m */
#define FENCE_DEPTH (-0.3f)    /* m: further below the floor, the estimate or target is wrong */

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

static bool inside(const realward_limits *limits, const float *point)
{
    return length(point, 2) <= limits->fence_radius && point[2] >= FENCE_DEPTH &&
           point[2] <= limits->fence_height;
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
static uint8_t excursion(const realward_limits *limits, const realward_estimate *e)
{
    if (!inside(limits, e->position)) return REALWARD_GEOFENCE;
    return length(e->linear_velocity, 3) <= limits->max_speed ? REALWARD_NO_REASON : REALWARD_SPEED;
}

static uint8_t reason_to_land(const realward_limits *limits, const realward_situation *in)
{
    const realward_target *t = &in->target;
    if (in->land) return REALWARD_REQUESTED;
    if (in->setpoint_age > LINK_MS) return REALWARD_LINK;
    if (!(in->asks == REALWARD_ASKS_POSITION && realward_finite(t->position, 3) &&
          realward_finite(t->velocity, 3) && realward_finite(t->acceleration, 3))) {
        return REALWARD_SETPOINT;
    }
    return inside(limits, t->position) ? REALWARD_NO_REASON : REALWARD_GEOFENCE;
}

static void stop(realward_supervisor *s, uint8_t reason)
{
    s->mode = REALWARD_STOPPED;
    s->reason = reason;
    s->pilot = REALWARD_NOBODY;
}

static void descend(realward_supervisor *s, const realward_situation *in)
{
    const float seconds = 0.001f * (float)(in->now - s->landing_at);
    const float due = s->landing_height / REALWARD_DESCENT_SPEED + LANDING_SLACK;
    s->target.position[2] = s->landing_height - REALWARD_DESCENT_SPEED * seconds;
    if (in->estimate.position[2] < TOUCHDOWN_HEIGHT) {
        stop(s, s->reason);
    } else if (seconds > due || seconds > MAX_LANDING) {
        stop(s, REALWARD_OVERDUE);
    }
}

/* Whoever was flying lands. With nobody flying, a fault must not be what starts the motors. */
static void land(realward_supervisor *s, const realward_situation *in, uint8_t reason)
{
    if (s->pilot == REALWARD_NOBODY) {
        stop(s, reason);
        return;
    }
    s->reason = reason;
    if (s->mode != REALWARD_LANDING) {
        const realward_estimate *e = &in->estimate;
        s->mode = REALWARD_LANDING;
        s->landing_at = in->now;
        s->landing_height = e->position[2];
        memset(&s->target, 0, sizeof s->target);
        for (int i = 0; i < 2; ++i) {
            s->target.position[i] = e->position[i] + BRAKING_SECONDS * e->linear_velocity[i];
        }
        s->target.velocity[2] = -REALWARD_DESCENT_SPEED;
    }
    descend(s, in);
}

void realward_distrust_policy(realward_supervisor *s, const realward_situation *in, uint8_t reason)
{
    if (s->pilot == REALWARD_POLICY_PILOT) s->pilot = REALWARD_STOCK_PILOT;
    land(s, in, reason);
}

static void fly(realward_supervisor *s, const realward_limits *limits, const realward_situation *in)
{
    const uint8_t strayed = excursion(limits, &in->estimate);
    const uint8_t reason = reason_to_land(limits, in);
    const bool guided = s->mode == REALWARD_POLICY ||
                        (s->mode == REALWARD_STOCK && in->setpoint_age > LINK_MS);
    if (s->mode == REALWARD_LANDING) {
        if (strayed && s->pilot == REALWARD_POLICY_PILOT) {
            realward_distrust_policy(s, in, strayed);
        } else {
            descend(s, in);
        }
    } else if (in->asks == REALWARD_ASKS_OTHER && !guided) {
        s->mode = REALWARD_MANUAL;
        s->pilot = REALWARD_STOCK_PILOT;
        if (in->setpoint_age > MANUAL_LINK_MS) stop(s, REALWARD_LINK);
    } else if (strayed) {
        realward_distrust_policy(s, in, strayed);
    } else if (reason) {
        land(s, in, reason);
    } else {
        s->mode = in->enable ? REALWARD_POLICY : REALWARD_STOCK;
        s->pilot = in->enable ? REALWARD_POLICY_PILOT : REALWARD_STOCK_PILOT;
        s->target = in->target;
    }
}

void realward_supervise(realward_supervisor *s, const realward_limits *limits,
                        const realward_situation *in)
{
    const bool wanted = in->asks != REALWARD_ASKS_STOP && in->setpoint_age <= LINK_MS;
    s->objection = objection(s, limits, in);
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

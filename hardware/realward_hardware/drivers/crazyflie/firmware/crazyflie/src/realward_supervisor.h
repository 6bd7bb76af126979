/* Decides who flies the Crazyflie, if anyone. It has no I/O, and no clock but the one passed in.
 *
 *   OFF --live setpoint--> MANUAL, STOCK or POLICY --fault--> LANDING --down--> STOPPED
 *    ^-----stop setpoint-----------'   '------------no estimate to fly on--------^  |
 *    '---------------------------------reset----------------------------------------'
 *
 * SI units; x forward, y left, z up; quaternions w, x, y, z; heights count from `floor`.
 */
#ifndef REALWARD_SUPERVISOR_H
#define REALWARD_SUPERVISOR_H

#include <stdbool.h>
#include <stdint.h>

/* Modes and reasons go over the radio as numbers: add at the end only. */
enum {
    REALWARD_OFF,
    REALWARD_MANUAL, /* the stock controller, on setpoints that are not positions */
    REALWARD_STOCK,  /* the stock controller, on positions */
    REALWARD_POLICY,
    REALWARD_LANDING,
    REALWARD_STOPPED
};

enum {
    REALWARD_NO_REASON,
    REALWARD_REQUESTED,
    REALWARD_LINK,
    REALWARD_SETPOINT,
    REALWARD_GEOFENCE,
    REALWARD_SPEED,
    REALWARD_BAD_THRUST,
    REALWARD_INVALID,
    REALWARD_STALE,
    REALWARD_TILT,
    REALWARD_FIRMWARE,
    REALWARD_OVERDUE
};

typedef enum { REALWARD_NOBODY, REALWARD_STOCK_PILOT, REALWARD_POLICY_PILOT } realward_pilot;
typedef enum { REALWARD_ASKS_STOP, REALWARD_ASKS_POSITION, REALWARD_ASKS_OTHER } realward_asks;

#define REALWARD_DESCENT_SPEED 0.4f /* m/s */

typedef struct {
    float position[3], linear_velocity[3], orientation[4];
} realward_estimate;

typedef struct {
    float position[3], velocity[3], acceleration[3];
} realward_target;

typedef struct {
    float max_tilt, max_speed, fence_radius, fence_height;
} realward_limits;

typedef struct {
    uint32_t now, setpoint_age; /* ms; `now` may wrap */
    realward_estimate estimate;
    float angular_velocity[3];
    realward_asks asks;
    realward_target target; /* if it asks for a position */
    bool can_fly;           /* the verdict of the firmware's own supervisor */
    bool enable, land, reset;
} realward_situation;

/* All zeros is the state at power-on. */
typedef struct {
    uint8_t mode;
    uint8_t reason;    /* for the landing or the stop */
    uint8_t objection; /* what is wrong with the estimate now, in any mode */
    realward_pilot pilot;
    realward_target target; /* for the pilot to follow, unless MANUAL */
    float floor;            /* m: the z at which it last stood still with its motors off */
    float landing_height;   /* m above the floor */
    uint32_t moved_at, landing_at, called_at, estimate_at, gyro_at;
    realward_estimate last_estimate;
    float last_gyro[3];
} realward_supervisor;

/* Call every millisecond. The motors must be off whenever `pilot` is REALWARD_NOBODY. */
void realward_supervise(realward_supervisor *s, const realward_limits *limits,
                        const realward_situation *in);

/* Takes the vehicle from the policy, for the stock controller to land. */
void realward_distrust_policy(realward_supervisor *s, const realward_limits *limits,
                              const realward_situation *in, uint8_t reason);

bool realward_finite(const float *values, int count);

#endif

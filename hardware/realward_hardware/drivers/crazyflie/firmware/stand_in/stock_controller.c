/* Stands in for the firmware's PID controller, with which it shares only its job: it follows
 * position or velocity setpoints. Its gains are low enough for the slowest published rotors. */
#include <math.h>

#include "realward_config.h"
#include "stand_in.h"

#define GRAVITY 9.81f
#define TILT_GAIN 0.008f   /* N a rotor, per rad */
#define RATE_GAIN 4.2e-5f  /* N a rotor, per deg/s */
#define YAW_GAIN 1.7e-5f

static float lift_trim; /* m/s² */

static float within(float value, float limit) { return fminf(fmaxf(value, -limit), limit); }

static float speed_error(stab_mode_t mode, float gain, float gap, float wanted, float speed)
{
    if (mode == modeDisable) return 0.0f;
    return (mode == modeAbs ? within(gain * gap, 1.0f) : wanted) - speed;
}

void controllerPidInit(void) { lift_trim = 0.0f; }

bool controllerPidTest(void) { return true; }

void controllerPid(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                   const state_t *state, stabilizerStep_t step)
{
    (void)step;
    control->controlMode = controlModeForce;
    if (setpoint->mode.z == modeDisable) {
        controllerPidInit();
        for (int i = 0; i < 4; ++i) control->normalizedForces[i] = setpoint->thrust / 65535.0f;
        return;
    }
#define ERROR(axis, gain)                                                                  \
    speed_error(setpoint->mode.axis, gain, setpoint->position.axis - state->position.axis, \
                setpoint->velocity.axis, state->velocity.axis)
    const float ax = within(1.4f * ERROR(x, 0.4f), 3.0f), ay = within(1.4f * ERROR(y, 0.4f), 3.0f);
    const float climb = ERROR(z, 1.5f);
    lift_trim = within(lift_trim + 0.001f * climb, 3.0f);
    const float lift = GRAVITY + within(4.0f * climb + lift_trim, 3.5f);

    /* The wanted direction of thrust, along the body's x and y axes. */
    const float x = state->attitudeQuaternion.x, y = state->attitudeQuaternion.y;
    const float z = state->attitudeQuaternion.z, w = state->attitudeQuaternion.w;
    const float ahead = (ax * (1 - 2 * (y * y + z * z)) + ay * 2 * (x * y + w * z)) / GRAVITY +
                        2 * (x * z - w * y);
    const float left = (ax * 2 * (x * y - w * z) + ay * (1 - 2 * (x * x + z * z))) / GRAVITY +
                       2 * (y * z + w * x);
    const float roll = -TILT_GAIN * left - RATE_GAIN * sensors->gyro.x;
    const float pitch = TILT_GAIN * ahead - RATE_GAIN * sensors->gyro.y;
    const float yaw = -YAW_GAIN * sensors->gyro.z;
    const float share = REALWARD_MASS * lift / fmaxf(1 - 2 * (x * x + y * y), 0.7f) / 4;
    control->normalizedForces[0] = (share - roll - pitch - yaw) / THRUST_MAX;
    control->normalizedForces[1] = (share - roll + pitch + yaw) / THRUST_MAX;
    control->normalizedForces[2] = (share + roll + pitch - yaw) / THRUST_MAX;
    control->normalizedForces[3] = (share + roll - pitch + yaw) / THRUST_MAX;
}

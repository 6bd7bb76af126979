/* Stands in for the firmware around the app: its 1 kHz loop, the timeouts and the lock of its
 * supervisor, and the thrust that a normalised force gives. It has no tumble or crash check. */
#include <math.h>
#include <string.h>

#include "stand_in.h"

#define SUPERVISOR_PERIOD_MS 40u
#define WATCHDOG_MS 1000u
#define LEVEL_MS 500u
#define SHUTDOWN_MS 2000u
#define STILL_FLYING_MS 2000u /* after the last thrust */

#ifdef CONFIG_MOTORS_REQUIRE_ARMING
#define AUTO_ARMING false
#else
#define AUTO_ARMING true
#endif

uint32_t board_now = 1000; /* ms: the loop starts once the gyro is calibrated */
static uint32_t watchdog_at, thrust_at;
static bool armed = AUTO_ARMING, emergency, locked, levelling;
static setpoint_t latest;
static state_t state;
static sensorData_t sensors;
static control_t control;
static uint16_t info, ratio[4];
static uint8_t estimator = 2, controller = ControllerTypeOot; /* 2 is the Kalman filter */
static float battery = 4.0f, variance = 1.0f;

uint32_t xTaskGetTickCount(void) { return board_now; }
void vTaskDelay(uint32_t ticks) { board_now += ticks; }
bool supervisorCanFly(void) { return armed && !locked; }
int commanderGetActivePriority(void) { return 2; }
uint32_t commanderGetInactivityTime(void) { return board_now - latest.timestamp; }
uint32_t crtpSupervisorGetEmergencyStopWatchdogNotificationTick(void) { return watchdog_at; }
void crtpSupervisorNotifyEmergencyStopWatchdog(void) { watchdog_at = board_now; }
void board_emergency_stop(void) { emergency = true; }
void board_arm(int wanted) { armed = wanted || AUTO_ARMING; }

void commanderSetSetpoint(setpoint_t *setpoint, int priority)
{
    (void)priority; /* there is no high-level commander to compete with */
    latest = *setpoint;
    latest.timestamp = board_now;
}

/* `values` is position, velocity and acceleration; `mode` holds for x, y and z. */
void board_setpoint(int mode, const float *values)
{
    setpoint_t setpoint = {0};
    memcpy(&setpoint.position, values, sizeof setpoint.position);
    memcpy(&setpoint.velocity, values + 3, sizeof setpoint.velocity);
    memcpy(&setpoint.acceleration, values + 6, sizeof setpoint.acceleration);
    setpoint.mode.x = setpoint.mode.y = setpoint.mode.z = (stab_mode_t)mode;
    commanderSetSetpoint(&setpoint, 2);
}

/* `values` is position, velocity, the quaternion as x, y, z, w, and the gyro in deg/s. */
void board_sense(const float *values)
{
    static float dither = 1e-5f; /* the app takes a noiseless sensor at rest for a frozen one */
    memcpy(&state, values, sizeof state);
    memcpy(&sensors, values + 10, sizeof sensors);
    dither = -dither;
    state.velocity.z += 0.1f * dither;
    sensors.gyro.z += dither;
}

static void supervise(uint32_t setpoint_age)
{
    const bool flying = thrust_at && board_now - thrust_at < STILL_FLYING_MS;
    locked |= emergency || (watchdog_at && board_now - watchdog_at >= WATCHDOG_MS);
    locked |= flying && setpoint_age > SHUTDOWN_MS;
    levelling = flying && setpoint_age > LEVEL_MS;
    const bool can_fly = supervisorCanFly();
    info = (uint16_t)((!armed && !locked) | can_fly << 1 | AUTO_ARMING << 2 | can_fly << 3 |
                      (can_fly && flying) << 4 | locked << 6);
}

/* Runs the loop for `milliseconds`, and gives the newtons then asked of each rotor. */
void board_run(int milliseconds, float *thrust)
{
    for (; milliseconds > 0; --milliseconds, ++board_now) {
        if (board_now % SUPERVISOR_PERIOD_MS == 0) supervise(board_now - latest.timestamp);
        setpoint_t setpoint = supervisorCanFly() ? latest : (setpoint_t){0};
        if (levelling) setpoint.mode.x = setpoint.mode.y = modeDisable;
        controllerOutOfTree(&control, &setpoint, &sensors, &state, board_now);
        for (int i = 0; i < 4; ++i) {
            /* A NaN is let through, for a test to see. */
            const float force = control.normalizedForces[i];
            thrust[i] = THRUST_MAX * (force > 1.0f ? 1.0f : force);
            if (thrust[i] < THRUST_MIN || !supervisorCanFly()) thrust[i] = 0.0f;
            ratio[i] = thrust[i] > 0.0f ? (uint16_t)(65535.0f * sqrtf(thrust[i] / THRUST_MAX)) : 0;
            if (ratio[i]) thrust_at = board_now;
        }
        variance += 0.02f * (2e-4f - variance); /* a filter that settles in half a second */
    }
}

PARAM_GROUP_START(stabilizer)
PARAM_ADD(PARAM_UINT8, estimator, &estimator)
PARAM_ADD(PARAM_UINT8, controller, &controller)
PARAM_GROUP_STOP(stabilizer)

LOG_GROUP_START(stateEstimate)
LOG_ADD(LOG_FLOAT, x, &state.position.x)
LOG_ADD(LOG_FLOAT, y, &state.position.y)
LOG_ADD(LOG_FLOAT, z, &state.position.z)
LOG_ADD(LOG_FLOAT, vx, &state.velocity.x)
LOG_ADD(LOG_FLOAT, vy, &state.velocity.y)
LOG_ADD(LOG_FLOAT, vz, &state.velocity.z)
LOG_ADD(LOG_FLOAT, qx, &state.attitudeQuaternion.x)
LOG_ADD(LOG_FLOAT, qy, &state.attitudeQuaternion.y)
LOG_ADD(LOG_FLOAT, qz, &state.attitudeQuaternion.z)
LOG_ADD(LOG_FLOAT, qw, &state.attitudeQuaternion.w)
LOG_GROUP_STOP(stateEstimate)

LOG_GROUP_START(gyro)
LOG_ADD(LOG_FLOAT, x, &sensors.gyro.x)
LOG_ADD(LOG_FLOAT, y, &sensors.gyro.y)
LOG_ADD(LOG_FLOAT, z, &sensors.gyro.z)
LOG_GROUP_STOP(gyro)

LOG_GROUP_START(motor)
LOG_ADD(LOG_UINT16, m1, &ratio[0])
LOG_ADD(LOG_UINT16, m2, &ratio[1])
LOG_ADD(LOG_UINT16, m3, &ratio[2])
LOG_ADD(LOG_UINT16, m4, &ratio[3])
LOG_GROUP_STOP(motor)

LOG_GROUP_START(kalman)
LOG_ADD(LOG_FLOAT, varPX, &variance)
LOG_ADD(LOG_FLOAT, varPY, &variance)
LOG_ADD(LOG_FLOAT, varPZ, &variance)
LOG_GROUP_STOP(kalman)

LOG_GROUP_START(pm)
LOG_ADD(LOG_FLOAT, vbat, &battery)
LOG_GROUP_STOP(pm)

LOG_GROUP_START(supervisor)
LOG_ADD(LOG_UINT16, info, &info)
LOG_GROUP_STOP(supervisor)

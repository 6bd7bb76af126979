/* An out-of-tree controller for the stock Crazyflie firmware: it converts the firmware's units at
 * its edge, and lets the supervisor choose between the policy, the stock controller and nothing. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "FreeRTOS.h"
#include "task.h"

#include "app.h"
#include "autoconf.h"
#include "commander.h"
#include "controller.h"
#include "controller_pid.h"
#include "crtp_supervisor.h"
#include "log.h"
#include "param.h"
#include "platform_defaults.h"
#include "supervisor.h"

#include "realward_config.h"
#include "realward_policy.h"
#include "realward_supervisor.h"

/* Without the compensation, a normalised force is a PWM ratio and not a share of THRUST_MAX. */
#if !defined(CONFIG_ENABLE_THRUST_BAT_COMPENSATED) || !REALWARD_PROPELLERS_CONFIGURED
#error "The firmware's configuration does not match app-config. Delete build/ and make again."
#endif

#define RADIANS_PER_DEGREE 0.017453292519943295f
#define RAMP_MS 100u
#define KEEP_ALIVE_MS 100u

/* Static, because the stabiliser task has only 1800 bytes of stack. */
static realward_supervisor supervisor;
static realward_situation situation;
static realward_policy policy;
static realward_inputs inputs;
static realward_outputs outputs;
static setpoint_t own_setpoint;
static float thrust[4]; /* N wanted of M1..M4 by the policy; zero when it is not flying */
static uint32_t policy_ms, ramp_ms;
static uint16_t setpoints; /* counted, so that a driver can tell that some are not its own */

/* Parameters. The radio's task writes them, and none outlasts a restart. */
static realward_limits limits = REALWARD_DEFAULT_LIMITS;
static uint8_t enable, land, reset;
static uint8_t protocol = REALWARD_PROTOCOL, controller_type = ControllerTypeOot;
static uint32_t policy_id = REALWARD_POLICY_ID, build_id = REALWARD_BUILD_ID;

#define COPY_XYZ(to, from) ((to)[0] = (from).x, (to)[1] = (from).y, (to)[2] = (from).z)

static bool take(uint8_t *request)
{
    if (!*request) return false;
    *request = 0;
    return true;
}

static realward_asks asks_of(const setpoint_t *setpoint)
{
    const setpoint_mode_t *mode = &setpoint->mode;
    if (mode->z == modeDisable && !(setpoint->thrust > 0.0f)) return REALWARD_ASKS_STOP;
    const bool position = mode->x == modeAbs && mode->y == modeAbs && mode->z == modeAbs;
    return position ? REALWARD_ASKS_POSITION : REALWARD_ASKS_OTHER;
}

static void observe(const setpoint_t *setpoint, const sensorData_t *sensors, const state_t *state)
{
    realward_situation *in = &situation;
    in->now = T2M(xTaskGetTickCount());
    in->setpoint_age = in->now - T2M(setpoint->timestamp);
    COPY_XYZ(in->estimate.position, state->position);
    COPY_XYZ(in->estimate.linear_velocity, state->velocity);
    in->estimate.orientation[0] = state->attitudeQuaternion.w; /* the firmware's q0 is x */
    COPY_XYZ(in->estimate.orientation + 1, state->attitudeQuaternion);
    COPY_XYZ(in->angular_velocity, sensors->gyro);
    for (int i = 0; i < 3; ++i) in->angular_velocity[i] *= RADIANS_PER_DEGREE;
    in->asks = asks_of(setpoint);
    COPY_XYZ(in->target.position, setpoint->position);
    COPY_XYZ(in->target.velocity, setpoint->velocity);
    COPY_XYZ(in->target.acceleration, setpoint->acceleration);
    in->can_fly = supervisorCanFly();
    in->enable = enable;
    in->land = take(&land);
    in->reset = take(&reset);
}

/* The commander is asked, since a controller is shown no setpoint until the vehicle is armed. Left
 * out are the app's own, and those that an idle high-level commander makes. */
static void count_setpoints(void)
{
    static uint32_t last_age;
    const uint32_t age = commanderGetInactivityTime();
    const bool outside = commanderGetActivePriority() > COMMANDER_PRIORITY_HIGHLEVEL;
    if (age < last_age && outside && supervisor.mode != REALWARD_LANDING) ++setpoints;
    last_age = age;
}

static void step_policy(void)
{
    const struct {
        const float *position, *linear_velocity, *orientation, *angular_velocity;
        const float *target_position, *target_velocity, *target_acceleration;
    } from = {
        situation.estimate.position,    situation.estimate.linear_velocity,
        situation.estimate.orientation, situation.angular_velocity,
        supervisor.target.position,     supervisor.target.velocity,
        supervisor.target.acceleration,
    };
#define COPY_INPUT(name) memcpy(inputs.name, from.name, sizeof inputs.name);
    REALWARD_EACH_INPUT(COPY_INPUT)
    realward_policy_step(&policy, &inputs, &outputs);
    if (!realward_finite(outputs.rotor_thrust, 4)) {
        realward_distrust_policy(&supervisor, &limits, &situation, REALWARD_BAD_THRUST);
    }
}

static void run_policy(realward_pilot before)
{
    if (before != REALWARD_POLICY_PILOT) {
        realward_policy_reset(&policy);
        policy_ms = 0;
        ramp_ms = before == REALWARD_NOBODY ? 0 : RAMP_MS; /* no ramp in mid-air */
    }
    if (policy_ms == 0) step_policy();
    policy_ms = (policy_ms + 1) % REALWARD_POLICY_PERIOD_MS;
    if (ramp_ms < RAMP_MS) ++ramp_ms;
}

static void run_stock(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                      const state_t *state, stabilizerStep_t step, realward_pilot before)
{
    memset(&own_setpoint, 0, sizeof own_setpoint);
    /* A stop setpoint makes it forget its integrals and heading. Step 0 runs all of its loops. */
    if (before != REALWARD_STOCK_PILOT) controllerPid(control, &own_setpoint, sensors, state, 0);
    if (supervisor.mode == REALWARD_LANDING) {
        own_setpoint.mode.x = own_setpoint.mode.y = own_setpoint.mode.z = modeAbs;
        own_setpoint.mode.yaw = modeVelocity;
        own_setpoint.position.x = supervisor.target.position[0];
        own_setpoint.position.y = supervisor.target.position[1];
        own_setpoint.position.z = supervisor.target.position[2];
        setpoint = &own_setpoint;
    }
    controllerPid(control, setpoint, sensors, state, before == REALWARD_STOCK_PILOT ? step : 0);
}

/* The firmware drops the vehicle 1 s after the last watchdog packet, or 2 s after the last
 * setpoint: sooner than a landing ends. So for the length of a landing, which the supervisor
 * bounds, the app stands in for the silent host. An emergency stop still acts. */
static void keep_firmware_alive(void)
{
    if (crtpSupervisorGetEmergencyStopWatchdogNotificationTick() > 0) { /* never start it */
        crtpSupervisorNotifyEmergencyStopWatchdog();
    }
    if (situation.setpoint_age >= KEEP_ALIVE_MS) {
        memset(&own_setpoint, 0, sizeof own_setpoint);
        own_setpoint.mode.x = own_setpoint.mode.y = own_setpoint.mode.z = modeVelocity;
        own_setpoint.velocity.z = -REALWARD_DESCENT_SPEED;
        commanderSetSetpoint(&own_setpoint, commanderGetActivePriority());
    }
}

/* Called at 1 kHz. */
void controllerOutOfTree(control_t *control, const setpoint_t *setpoint,
                         const sensorData_t *sensors, const state_t *state,
                         const stabilizerStep_t step)
{
    const realward_pilot before = supervisor.pilot;
    observe(setpoint, sensors, state);
    count_setpoints();
    realward_supervise(&supervisor, &limits, &situation);
    if (supervisor.pilot == REALWARD_POLICY_PILOT) run_policy(before);

    for (int i = 0; i < 4; ++i) {
        const float wanted = outputs.rotor_thrust[i] * ((float)ramp_ms / (float)RAMP_MS);
        const bool used = supervisor.pilot == REALWARD_POLICY_PILOT && wanted > 0.0f;
        thrust[i] = !used ? 0.0f : wanted < THRUST_MAX ? wanted : THRUST_MAX;
    }
    if (supervisor.pilot == REALWARD_STOCK_PILOT) {
        run_stock(control, setpoint, sensors, state, step, before);
    } else {
        control->controlMode = controlModeForce;
        for (int i = 0; i < 4; ++i) control->normalizedForces[i] = thrust[i] / THRUST_MAX;
    }
    if (supervisor.mode == REALWARD_LANDING) keep_firmware_alive();
}

/* Also called when stabilizer.controller is switched back, which must not clear a stop. */
void controllerOutOfTreeInit(void) { controllerPidInit(); }

bool controllerOutOfTreeTest(void) { return controllerPidTest(); }

/* The firmware wants an app task. All the work is done in the stabiliser's. */
void appMain(void)
{
    for (;;) vTaskDelay(M2T(10000));
}

PARAM_GROUP_START(realward)
PARAM_ADD(PARAM_UINT8, enable, &enable)
PARAM_ADD(PARAM_UINT8, land, &land)
PARAM_ADD(PARAM_UINT8, reset, &reset)
PARAM_ADD(PARAM_FLOAT, maxTilt, &limits.max_tilt)
PARAM_ADD(PARAM_FLOAT, maxSpeed, &limits.max_speed)
PARAM_ADD(PARAM_FLOAT, fenceRadius, &limits.fence_radius)
PARAM_ADD(PARAM_FLOAT, fenceHeight, &limits.fence_height)
PARAM_ADD(PARAM_UINT8 | PARAM_RONLY, protocol, &protocol)
PARAM_ADD(PARAM_UINT8 | PARAM_RONLY, controller, &controller_type)
PARAM_ADD(PARAM_UINT32 | PARAM_RONLY, policy, &policy_id)
PARAM_ADD(PARAM_UINT32 | PARAM_RONLY, build, &build_id)
PARAM_GROUP_STOP(realward)

LOG_GROUP_START(realward)
LOG_ADD(LOG_UINT8, mode, &supervisor.mode)
LOG_ADD(LOG_UINT8, reason, &supervisor.reason)
LOG_ADD(LOG_UINT8, objection, &supervisor.objection)
LOG_ADD(LOG_FLOAT, floor, &supervisor.floor)
LOG_ADD(LOG_UINT16, setpoints, &setpoints)
LOG_ADD(LOG_FLOAT, m1, &thrust[0])
LOG_ADD(LOG_FLOAT, m2, &thrust[1])
LOG_ADD(LOG_FLOAT, m3, &thrust[2])
LOG_ADD(LOG_FLOAT, m4, &thrust[3])
LOG_GROUP_STOP(realward)

/* As much of the Crazyflie firmware's interface as the app uses, for builds without the firmware.
 * Names and units are the firmware's; layouts are not. Each of its headers becomes this one. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

#define CONFIG_ENABLE_THRUST_BAT_COMPENSATED 1
#define COMMANDER_PRIORITY_HIGHLEVEL 1
#define M2T(ms) (ms)
#define T2M(ticks) (ticks)

typedef uint32_t stabilizerStep_t;
typedef struct { float x, y, z; } stand_in_vector;
typedef enum { modeDisable, modeAbs, modeVelocity } stab_mode_t;
typedef struct { stab_mode_t x, y, z, yaw; } setpoint_mode_t;
enum { ControllerTypeOot = 6 };

typedef struct {
    stand_in_vector position, velocity; /* m, m/s; world frame */
    struct { float x, y, z, w; } attitudeQuaternion;
} state_t;

typedef struct {
    stand_in_vector gyro; /* deg/s; body frame */
} sensorData_t;

typedef struct {
    uint32_t timestamp;
    float thrust;
    stand_in_vector position, velocity, acceleration;
    setpoint_mode_t mode;
} setpoint_t;

typedef struct {
    float normalizedForces[4];
    enum { controlModeLegacy, controlModeForceTorque, controlModeForce } controlMode;
} control_t;

uint32_t xTaskGetTickCount(void);
void vTaskDelay(uint32_t ticks);
bool supervisorCanFly(void);
void commanderSetSetpoint(setpoint_t *setpoint, int priority);
int commanderGetActivePriority(void);
uint32_t commanderGetInactivityTime(void);
uint32_t crtpSupervisorGetEmergencyStopWatchdogNotificationTick(void);
void crtpSupervisorNotifyEmergencyStopWatchdog(void);
void controllerPidInit(void);
bool controllerPidTest(void);
void controllerPid(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                   const state_t *state, stabilizerStep_t step);
void controllerOutOfTreeInit(void);
void controllerOutOfTree(control_t *control, const setpoint_t *setpoint,
                         const sensorData_t *sensors, const state_t *state, stabilizerStep_t step);

/* A group becomes a table that ends in a null name. The type codes are those of the radio. */
typedef struct { const char *name; void *address; int type; } stand_in_variable;
enum { PARAM_FLOAT = 0x06, PARAM_UINT8 = 0x08, PARAM_UINT32 = 0x0A, PARAM_RONLY = 0x40 };
enum { LOG_UINT8 = 1, LOG_UINT16 = 2, LOG_FLOAT = 7 };
#define PARAM_GROUP_START(group) const stand_in_variable param_##group[] = {
#define PARAM_ADD(type, name, address) {#name, address, type},
#define PARAM_GROUP_STOP(group) {0, 0, 0}};
#define LOG_GROUP_START(group) const stand_in_variable log_##group[] = {
#define LOG_ADD PARAM_ADD
#define LOG_GROUP_STOP PARAM_GROUP_STOP

#endif

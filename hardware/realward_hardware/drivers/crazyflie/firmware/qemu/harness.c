/* Runs the app on a bare STM32F405 under QEMU, one step of the policy for each row of rows.bin,
 * and writes results.bin. Files are the host's, reached by semihosting.
 *
 * With -icount, QEMU's clock advances by a fixed time for each instruction, so SysTick counts
 * instructions. The host works out the scale from two loops of known length.
 */
#include "realward_app.c" /* for its static variables */

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK REGISTER(0xE000E018) /* 24 bits, counting down */
#define PAINT 0xA5C3A5C3u
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, READ_BINARY = 1, WRITE_BINARY = 5 };
enum { EXIT_SUCCEEDED = 0x20026, EXIT_FAILED = 0x20023 };

extern uint32_t data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

/* In the firmware's own order and units. The policy's state follows it in the file. */
static struct {
    state_t state;
    sensorData_t sensors;
    stand_in_vector position, velocity, acceleration;
} row;
static setpoint_t setpoint = {.mode = {modeAbs, modeAbs, modeAbs, modeDisable}};
static control_t control;
static uint32_t now;

uint32_t xTaskGetTickCount(void) { return now; }
bool supervisorCanFly(void) { return true; }
uint32_t commanderGetInactivityTime(void) { return 0; }
int commanderGetActivePriority(void) { return 0; }
/* Only a landing calls the rest, and the host fails a run in which one begins. */
void commanderSetSetpoint(setpoint_t *s, int priority) { (void)s, (void)priority; }
uint32_t crtpSupervisorGetEmergencyStopWatchdogNotificationTick(void) { return 0; }
void crtpSupervisorNotifyEmergencyStopWatchdog(void) {}
void controllerPid(control_t *c, const setpoint_t *s, const sensorData_t *d, const state_t *e,
                   stabilizerStep_t step)
{
    (void)c, (void)s, (void)d, (void)e, (void)step;
}

static int host(int operation, uintptr_t argument)
{
    register int r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* Opening returns a handle; reading and writing, the number of bytes left undone. */
static int file(int operation, uintptr_t first, uintptr_t second, uintptr_t third)
{
    const uintptr_t arguments[] = {first, second, third};
    return host(operation, (uintptr_t)arguments);
}

static void put(int results, uint32_t word) { file(WRITE, results, (uintptr_t)&word, 4); }

/* The ticks that 2 * `turns` instructions take, and a constant few. */
__attribute__((noinline)) static uint32_t time_loop(uint32_t turns)
{
    const uint32_t before = SYSTICK;
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(turns) : : "cc");
    return (before - SYSTICK) & 0xFFFFFF;
}

__attribute__((noinline)) static uint32_t time_step(void)
{
    setpoint.timestamp = ++now;
    const uint32_t before = SYSTICK;
    controllerOutOfTree(&control, &setpoint, &row.sensors, &row.state, now);
    return (before - SYSTICK) & 0xFFFFFF;
}

__attribute__((noinline)) static void run(void)
{
    const int rows = file(OPEN, (uintptr_t) "rows.bin", READ_BINARY, 8);
    const int results = file(OPEN, (uintptr_t) "results.bin", WRITE_BINARY, 11);
    const uintptr_t state_bytes = REALWARD_POLICY_STATE_SIZE * sizeof(float);
    time_loop(1000); /* lets the timer load */
    put(results, time_loop(1000));
    put(results, time_loop(501000));

    enable = 1;
    limits = (realward_limits){4.0f, 1e6f, 1e6f, 1e6f}; /* rows come from anywhere in training */
    supervisor.pilot = REALWARD_POLICY_PILOT;           /* as in mid-flight */
    ramp_ms = RAMP_MS;
    while (file(READ, rows, (uintptr_t)&row, sizeof row) == 0) {
        file(READ, rows, (uintptr_t)policy.state, state_bytes);
        setpoint.position = row.position;
        setpoint.velocity = row.velocity;
        setpoint.acceleration = row.acceleration;
        policy_ms = 0;
        put(results, time_step());
        put(results, supervisor.mode);
        file(WRITE, results, (uintptr_t)control.normalizedForces, sizeof control.normalizedForces);
        file(WRITE, results, (uintptr_t)policy.state, state_bytes);
    }

    const uint32_t *untouched = bss_end;
    while (*untouched == PAINT) ++untouched;
    put(results, 4 * (uint32_t)(stack_top - untouched));
    put(results, 4 * (uint32_t)(bss_end - data_start));
}

void start(void)
{
    CPACR |= 0xFu << 20; /* the FPU */
    __asm__ volatile("dsb\n isb");
    memcpy(data_start, data_load, 4 * (size_t)(data_end - data_start));
    memset(bss_start, 0, 4 * (size_t)(bss_end - bss_start));
    uint32_t *stack;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (volatile uint32_t *word = bss_end; word < stack; ++word) *word = PAINT;
    SYSTICK_RELOAD = 0xFFFFFF;
    SYSTICK = 0;
    SYSTICK_CONTROL = 5; /* on, from the core's clock */
    run();
    host(EXIT, EXIT_SUCCEEDED);
}

static void fault(void) { host(EXIT, EXIT_FAILED); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void); /* reset, NMI and hard fault */
} vectors = {stack_top, {start, fault, fault}};

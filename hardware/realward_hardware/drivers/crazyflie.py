"""Drives a Crazyflie through cflib. The policy and the last line of safety are on board.

This side sends targets, and decides when to take off and when to land. Every landing is the
app's own, so it goes the same way whether it was asked for or the link was lost.
"""

import enum
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values
from realward_hardware.drivers import Driver, Status
from realward_hardware.drivers import crazyflie_guidance as guidance
from realward_hardware.drivers import crazyflie_telemetry as telemetry
from realward_hardware.drivers.crazyflie_link import Link
from realward_hardware.errors import InputError
from realward_hardware.firmware import AppMode, Reason, app, limit_parameters
from realward_hardware.rotations import tilt
from realward_hardware.safety.quadrotor import ESTIMATE, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Fault, Mode, Supervisor, Timing

MAX_INPUT_AGE = 0.07  # s: with a step and some jitter, a lost link still disarms within 0.1 s
REPEAT_SECONDS = 0.1  # between watchdog packets, and other things that are sent again
START_SECONDS, ANSWER_SECONDS = 4.0, 0.5  # for the firmware to arm, and for the app to follow
FLOOR = (-0.1, 0.03)  # m, at the start: any higher, and a landing would not see its touchdown
MAX_START_SPEED, MAX_START_TILT = 0.2, 0.3  # m/s, rad
MAX_FENCE = 30.0  # m: setpoints travel as 16-bit millimetres
MAX_HEIGHT = 3.0  # m: the app gives a landing 10 s at most


class _Phase(enum.Enum):
    """Of an armed driver."""

    STARTING = "starting"
    TAKING_OFF = "taking off"
    FLYING = "flying"
    LANDING = "landing"


class _LimitsOnly(QuadrotorSafeguards):
    """The motors are the app's, so there are no commands to give."""

    def passive(self, readings: Values) -> Values:
        return {}

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        return {}

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        return {}


class CrazyflieDriver(Driver):
    """`height` is that of the take-off in m, and `max_speed` caps `flight_velocity` in m/s.

    With `policy=False` the firmware's stock controller flies, which is the first flight to make.
    """

    rate_hz = 100.0
    sensors = (*ESTIMATE, *telemetry.EXTRAS, *guidance.TARGETS)
    wants = (guidance.FLIGHT_VELOCITY, *guidance.TARGETS)

    def __init__(
        self,
        bundle: Bundle,
        uri: str,
        dry_run: bool = False,
        height: float = 0.5,
        max_speed: float = 0.5,
        policy: bool = True,
        limits: FlightLimits | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._limits = limits or FlightLimits()
        _check(height, max_speed, self._limits)
        self._dry_run, self._height, self._max_speed = dry_run, height, max_speed
        self._pilot, self._clock = AppMode.POLICY if policy else AppMode.STOCK, clock
        self._unfit = app.unfit(bundle.manifest)
        build = app.Build.of(bundle)
        self._ids = app.policy_id(bundle.files), build.id if build else None
        self._safeguards = _LimitsOnly(self._limits)
        timing = Timing(MAX_INPUT_AGE, MAX_INPUT_AGE, ramp=1 / self.rate_hz)
        self._supervisor = Supervisor((), (), self._safeguards, timing, clock)
        self._phase, self._phase_at, self._repeated_at = _Phase.STARTING, 0.0, -math.inf
        self._guidance: guidance.Guidance | None = None
        self._engaged = False  # whether this connection has started the watchdog
        self._ending = False  # whether to go passive once it is down
        self._link = Link(uri, telemetry.BLOCKS, dry_run, clock)
        self._session, self._telemetry = self._link.session, telemetry.Telemetry()

    def step(self) -> dict[str, Array]:
        now, supervisor = self._clock(), self._supervisor
        readings = self._read(now)
        supervisor.tick()
        if supervisor.armed:
            for fault in (*self._surprises(now), *self._telemetry.faults(now)):
                supervisor.report(fault)
        repeat = now - self._repeated_at >= REPEAT_SECONDS
        self._repeated_at = now if repeat else self._repeated_at
        if supervisor.armed:
            readings |= self._fly(now, repeat)
        if not supervisor.armed or self._phase is _Phase.LANDING:
            self._come_down(now, repeat)
        if self._engaged and repeat:
            self._session.feed_watchdog()
        return readings

    def receive(self, values: Values) -> None:
        if self._guidance and self._supervisor.armed and self._phase is not _Phase.LANDING:
            for fault in self._guidance.receive(values, self._clock()):
                self._supervisor.report(fault)

    def arm(self) -> list[Fault]:
        passive = self._supervisor.mode is Mode.PASSIVE
        if refusals := (self._blockers() if passive else []) or self._supervisor.arm():
            return refusals
        self._enter(_Phase.STARTING, self._clock())
        self._guidance, self._engaged, self._ending = None, True, False
        self._session.stop_motors()  # the app clears a stop only while no flight is asked for
        settings = {"realward.enable": self._pilot is AppMode.POLICY, "realward.reset": 1}
        for name, value in (limit_parameters(self._limits) | settings).items():
            self._session.write(name, value)
        return []

    def disarm(self) -> None:
        self._ending = self._supervisor.mode is not Mode.PASSIVE
        if self._supervisor.armed and self._phase is not _Phase.LANDING:
            self._enter(_Phase.LANDING, self._clock())
            self._session.write("realward.land", 1)

    def estop(self) -> None:
        self._supervisor.estop()
        self._ending = False
        self._cut()

    def status(self) -> Status:
        supervisor, seen = self._supervisor, self._telemetry
        mode, phase = supervisor.mode, supervisor.mode.value
        if supervisor.armed:
            rising = self._phase in (_Phase.STARTING, _Phase.TAKING_OFF)
            mode, phase = Mode.RAMP if rising else Mode.ACTIVE, self._phase.value
        details = {"link": "up" if self._heard(self._clock()) else "down"}
        if details["link"] == "up" and seen.mode is not None:
            details |= {"on board": seen.mode.name.lower(), "battery": f"{seen.volts:.2f} V"}
        blockers = self._blockers() if mode is Mode.PASSIVE else []
        return Status(mode, phase, supervisor.faults, blockers, details, details["link"] == "up")

    def close(self) -> None:
        """In flight, the app then lands as after any lost link."""
        self._link.close()

    def _enter(self, phase: _Phase, now: float) -> None:
        self._phase, self._phase_at = phase, now

    def _heard(self, now: float) -> bool:
        return now - self._telemetry.heard_at <= MAX_INPUT_AGE

    def _read(self, now: float) -> dict[str, Array]:
        if self._link.session is not self._session:
            self._session, self._telemetry = self._link.session, telemetry.Telemetry()
            self._engaged = False
        samples = self._session.samples
        readings: dict[str, Array] = {}
        for _ in range(len(samples)):
            sample = self._telemetry.take(*samples.popleft())
            self._supervisor.observe(sample)
            readings |= sample
        if self._supervisor.armed and not self._heard(now):
            self._supervisor.report(Fault("link", f"nothing has arrived for {MAX_INPUT_AGE:g} s"))
        return readings

    def _blockers(self) -> list[Fault]:
        now, found = self._clock(), []
        if self._unfit:
            found.append(Fault("bundle", f"this bundle cannot fly a Crazyflie: {self._unfit}"))
        if self._dry_run:
            found.append(Fault("dry run", "a dry run sends nothing"))
        if not self._session.ready:
            return [*found, Fault("link", self._link.problem)]
        if not self._heard(now):
            return [*found, Fault("link", "the Crazyflie is connected but silent")]
        return [
            *found,
            *telemetry.wrong_firmware(self._session.parameters, *self._ids),
            *self._supervisor.blockers(),
            *self._telemetry.faults(now),
            *self._telemetry.not_ready(),
            *_not_at_rest(self._supervisor.readings()),
        ]

    def _surprises(self, now: float) -> Iterator[Fault]:
        """The app doing anything but what it was told."""
        mode, reason, waited = self._telemetry.mode, self._telemetry.reason, now - self._phase_at
        if self._phase is _Phase.STARTING:
            if waited > START_SECONDS:
                yield Fault("firmware", f"the Crazyflie did not arm within {START_SECONDS:g} s")
        elif reason:
            # If the request to land is lost, the end of the setpoints has the same effect.
            asked = self._phase is _Phase.LANDING and reason in (Reason.REQUESTED, Reason.LINK)
            if not asked and (self._guidance or mode is not AppMode.STOPPED):
                yield telemetry.on_board(reason)
        elif self._phase is not _Phase.LANDING and mode is not self._pilot:
            starting = self._phase is _Phase.TAKING_OFF and waited < ANSWER_SECONDS
            if not (starting and mode is AppMode.OFF):
                yield Fault("app", "the app on board is not following the setpoints")

    def _fly(self, now: float, repeat: bool) -> dict[str, Array]:
        """Returns the target that was sent, if any."""
        position = self._supervisor.readings().get("position")
        if self._phase is _Phase.LANDING or position is None:
            return {}
        if self._guidance is None:
            self._start(position, now, repeat)
            return {}
        if self._phase is _Phase.TAKING_OFF and not self._guidance.climbing(now):
            self._enter(_Phase.FLYING, now)
        target = self._guidance.target(position, now)
        for fault in self._safeguards.breaches(target):
            self._supervisor.report(fault)
        if not self._supervisor.armed:
            return {}
        self._session.follow(target)
        return {name: value.astype(np.float32) for name, value in target.items()}

    def _start(self, position: Array, now: float, repeat: bool) -> None:
        session, seen = self._session, self._telemetry
        if session.confirmed and seen.mode is AppMode.OFF and seen.has(telemetry.CAN_FLY):
            self._guidance = guidance.Guidance(
                position, self._height, self._limits, self._max_speed, now
            )
            self._enter(_Phase.TAKING_OFF, now)
        elif repeat:
            session.stop_motors()
            session.request_arming(True)
            if seen.mode is AppMode.STOPPED:
                session.write("realward.reset", 1)

    def _come_down(self, now: float, repeat: bool) -> None:
        supervisor, seen = self._supervisor, self._telemetry
        heard = self._heard(now)
        down = heard and seen.mode is not None and not seen.mode.flying
        stopping = supervisor.mode is Mode.SAFE_STOP
        if stopping and any(fault.kind == "estop" for fault in supervisor.faults):
            self._cut()
        elif self._engaged and down:
            # The firmware locks if setpoints end within 2 s of the last thrust.
            if repeat or supervisor.mode is not Mode.PASSIVE:
                self._session.stop_motors()
            if repeat and not seen.has(telemetry.AUTO_ARMS):
                self._session.request_arming(False)
        elif self._engaged and seen.mode is not AppMode.LANDING:
            self._session.write("realward.land", 1)
        # Without a link or an app there is nothing to wait for.
        if self._ending and (down or not heard or seen.mode is None):
            supervisor.disarm()
            self._ending = False

    def _cut(self) -> None:
        """The app obeys the stop setpoint at once, and the firmware the other within 40 ms."""
        self._session.stop_motors()
        self._session.emergency_stop()


def _not_at_rest(readings: Values) -> Iterator[Fault]:
    if all(channel.name in readings for channel in ESTIMATE):
        height, speed = readings["position"][2], np.linalg.norm(readings["linear_velocity"])
        if not FLOOR[0] <= height <= FLOOR[1]:
            yield Fault("floor", f"it is at z = {height:.2f} m, but must start on a floor at 0")
        if speed > MAX_START_SPEED or tilt(readings["orientation"]) > MAX_START_TILT:
            yield Fault("floor", "it is not standing still and level")


def _check(height: float, max_speed: float, limits: FlightLimits) -> None:
    top = limits.fence_height - guidance.FENCE_MARGIN
    for name, value, low, high in (
        ("limits.fence_radius", limits.fence_radius, 2 * guidance.FENCE_MARGIN, MAX_FENCE),
        ("limits.fence_height", limits.fence_height, 2 * guidance.FENCE_MARGIN, MAX_HEIGHT),
        ("limits.max_tilt", limits.max_tilt, MAX_START_TILT, math.pi / 2),
        ("limits.max_speed", limits.max_speed, 1.0, 10.0),
        ("height", height, guidance.MIN_HEIGHT, top),
        ("max_speed", max_speed, 0.01, limits.max_speed / 2),
    ):
        if not low <= value <= high:
            raise InputError(f"{name} is {value:g}, but must be from {low:g} to {high:g}.")

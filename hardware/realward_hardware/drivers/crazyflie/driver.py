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
from realward_hardware.drivers import Status
from realward_hardware.drivers.crazyflie import guidance, preflight, telemetry
from realward_hardware.drivers.crazyflie.firmware import AppMode, Reason, app, limit_parameters
from realward_hardware.drivers.crazyflie.link import Link
from realward_hardware.drivers.supervised import SupervisedDriver
from realward_hardware.parameters import Parameters
from realward_hardware.safety.quadrotor import ESTIMATE, FlightLimits
from realward_hardware.safety.supervisor import Fault, Mode, Timing

MAX_INPUT_AGE = 0.17  # s, as on board: a pause of 0.12 s is ridden out, and a lost link is not
STALL_SECONDS = 0.06
REPEAT_SECONDS = 0.1  # between watchdog packets, and other things that are sent again
START_SECONDS, ANSWER_SECONDS = 4.0, 0.5  # for the firmware to arm, and for the app to follow


class _Phase(enum.Enum):
    """Of an armed driver."""

    STARTING = "starting"
    TAKING_OFF = "taking off"
    FLYING = "flying"
    LANDING = "landing"


class _LimitsOnly:
    """The motors are the app's, so there are no commands to give."""

    needs = ESTIMATE

    def __init__(self, limits: FlightLimits) -> None:
        self._limits = limits
        self.floor: float | None = None  # its z, from the take-off until the driver is passive

    def breaches(self, readings: Values) -> Iterator[Fault]:
        return self._limits.breaches(readings, self.floor)

    def passive(self, readings: Values) -> Values:
        self.floor = None
        return {}

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        return {}

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        return {}


class CrazyflieDriver(SupervisedDriver):
    """Takes off, steers and lands a Crazyflie whose policy runs on board.

    `height` is the take-off's, in m above the floor. `max_speed` caps `flight_velocity` in m/s.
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
        preflight.check_options(height, max_speed, self._limits)
        self._height, self._max_speed = height, max_speed
        self._pilot = AppMode.POLICY if policy else AppMode.STOCK
        self._unfit = app.unfit(bundle.manifest)
        build = app.Build.of(bundle)
        self._ids = app.policy_id(bundle.files), build.id if build else None
        self._safeguards = _LimitsOnly(self._limits)
        timing = Timing(MAX_INPUT_AGE, MAX_INPUT_AGE, ramp=1 / self.rate_hz, stall=STALL_SECONDS)
        super().__init__(f"crazyflie {uri}", (), (), self._safeguards, timing, clock, dry_run)
        self._phase, self._phase_at, self._repeated_at = _Phase.STARTING, 0.0, -math.inf
        self._guidance: guidance.Guidance | None = None
        self._engaged = False  # whether this connection has started the watchdog
        self._ending = False  # whether to go passive once it is down
        self._estopped_at = math.inf
        self._link = Link(uri, telemetry.BLOCKS, dry_run, clock)
        self._session, self._telemetry = self._link.session, telemetry.Telemetry()

    def step(self) -> dict[str, Array]:
        """Read the telemetry, and send the next target. Returns both."""
        now, supervisor = self._clock(), self._supervisor
        readings = self._read(now)
        supervisor.tick()
        if supervisor.armed:
            for fault in (*self._app_faults(now), *self._telemetry.faults(now)):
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
        """Take a `flight_velocity` or a target. Outside a flight it is ignored."""
        if self._guidance and self._supervisor.armed and self._phase is not _Phase.LANDING:
            for fault in self._guidance.receive(values, self._clock()):
                self._supervisor.report(fault)

    def arm(self) -> list[Fault]:
        """Send the limits to the app, and begin the take-off. Returns any reasons for refusing."""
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
        """Ask the app to land, and go passive once it is down."""
        self._ending = self._supervisor.mode is not Mode.PASSIVE and not self.estopped
        if self._supervisor.armed and self._phase is not _Phase.LANDING:
            self._enter(_Phase.LANDING, self._clock())
            self._session.write("realward.land", 1)

    def estop(self) -> None:
        """Cut the motors now, and latch."""
        self._supervisor.estop()
        self._ending, self._estopped_at = False, min(self._estopped_at, self._clock())
        self._cut()

    def unconfirmed_stop(self) -> str:
        """Return "" once the vehicle reports its motors off and locked, or else why not."""
        seen, now = self._telemetry, self._clock()
        if self._dry_run:
            return "a dry run sends nothing"
        if now - seen.motors_at > MAX_INPUT_AGE:
            return "the Crazyflie is not answering; if it is flying, it lands by itself"
        # Motors that are still may only be about to start. The lock shows that the stop arrived.
        if seen.motors_at < self._estopped_at or seen.motors_run or not seen.has(telemetry.LOCKED):
            return "the Crazyflie has not yet reported that its motors are off and locked"
        return ""

    def reset_estop(self) -> list[Fault]:
        """Release our latch. The firmware's stays, and blocks arming, until it is restarted."""
        self._estopped_at = math.inf
        return super().reset_estop()

    def status(self) -> Status:
        """Return the flight's phase, with the link, the app's mode and the battery."""
        supervisor, seen = self._supervisor, self._telemetry
        mode, phase = supervisor.mode, supervisor.mode.value
        if supervisor.armed:
            rising = self._phase in (_Phase.STARTING, _Phase.TAKING_OFF)
            mode, phase = Mode.RAMP if rising else Mode.ACTIVE, self._phase.value
        heard = self._heard(self._clock())
        details = {"link": "up" if heard else "down"}
        if heard and seen.mode is not None:
            details |= {"on board": seen.mode.name.lower(), "battery": f"{seen.volts:.2f} V"}
        if heard and math.isfinite(seen.floor):
            details["floor"] = f"{seen.floor:.2f} m"
        warnings = list(seen.warnings()) if heard else []
        if supervisor.stalling:
            warnings.append("telemetry is late")
        return self._status(mode, phase, details, heard, warnings)

    def close(self) -> None:
        """Close the link. In flight, the app then lands as after any lost link."""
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
            sample = self._telemetry.take(*samples.popleft(), self._session.setpoints)
            self._supervisor.observe(sample)
            readings |= sample
        silence = now - self._telemetry.heard_at
        if self._supervisor.armed and silence > STALL_SECONDS:
            # A channel whose last packet was lost expires before the rest, but is not the cause.
            expired = any(fault.kind == "stale" for fault in self._supervisor.blockers())
            if expired or not self._heard(now):
                self._supervisor.report(Fault("link", f"nothing has arrived for {silence:.2f} s"))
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
            *preflight.wrong_firmware(self._session.parameters, *self._ids),
            *self._supervisor.blockers(),
            *self._telemetry.faults(now),
            *self._telemetry.not_ready(),
            *preflight.not_at_rest(self._supervisor.readings(), self._telemetry.floor),
        ]

    def _app_faults(self, now: float) -> Iterator[Fault]:
        """Yield a fault if the app does anything but what it was told."""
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
            self._safeguards.floor, start = seen.floor, np.append(position[:2], seen.floor)
            self._guidance = guidance.Guidance(
                start, self._height, self._limits, self._max_speed, now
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
        if self.estopped:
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


def open_driver(parameters: Parameters, bundle: Bundle, dry_run: bool) -> CrazyflieDriver:
    """Connect to the Crazyflie at the parameter `uri`, or to its twin on loopback."""
    uri, port = parameters.parameter("uri", "twin"), parameters.parameter("twin_port", 19850)
    return CrazyflieDriver(
        bundle,
        f"udp://127.0.0.1:{port}" if uri == "twin" else uri,
        dry_run,
        height=parameters.positive("height", 0.5),
        max_speed=parameters.positive("max_command_speed", 0.5),
        policy=parameters.parameter("policy", True),
        limits=parameters.limits(
            FlightLimits(), "max_tilt", "max_speed", "fence_radius", "fence_height"
        ),
    )

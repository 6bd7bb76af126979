"""The supervisor: a state machine between a policy and the motors, with no I/O of its own.

    PASSIVE --arm--> RAMP --> ACTIVE --> (halting) --> SAFE_STOP --disarm--> PASSIVE

A gap in the inputs or commands that is shorter than their age limit is ridden out on the last
command. A fault that is not urgent leads to halting, and any other straight to SAFE_STOP. The
emergency stop latches there, from any mode, and only `reset_estop` releases it. Only `arm` leads
to RAMP, and only from PASSIVE, so nothing restarts by itself.
"""

import enum
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.safety.freshness import Fault as Fault
from realward_hardware.safety.freshness import Latest

HALTING = "halting"
ESTOP = Fault("estop", "the emergency stop was pressed")
REQUEST = Fault("request", "it was disarmed", urgent=False)
# Stalls that fill more of the window than this are a sick computer or link, and no hiccup.
STALL_WINDOW, MAX_STALLED_SHARE = 4.0, 0.3  # s, and a share of it


class Mode(enum.Enum):
    """The supervisor's state. Only RAMP and ACTIVE pass a policy's commands on."""

    PASSIVE = "passive"
    RAMP = "ramp"
    ACTIVE = "active"
    SAFE_STOP = "safe stop"


class Safeguards(Protocol):
    """What safety means for one robot. `readings` has only channels that are fresh and valid."""

    @property
    def needs(self) -> tuple[Channel, ...]:
        """The inputs that these safeguards read, whatever the policy does."""

    def breaches(self, readings: Values) -> Iterable[Fault]:
        """The limits that are exceeded."""

    def passive(self, readings: Values) -> Values:
        """The command while disarmed."""

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """The command while armed. Over the ramp, the policy's `share` of it grows from 0 to 1."""

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """The safe action, `seconds` into a stop. It is called on every tick, first with 0."""


@runtime_checkable
class ComesDown(Protocol):
    """Safeguards of a robot that would fall if it went passive at once."""

    @property
    def at_rest(self) -> bool:
        """Whether its motors have stopped holding it up."""


@dataclass(frozen=True)
class Timing:
    """The supervisor's age limits and ramp, in seconds.

    A gap that is longer than `stall`, but within the age limits, is a stall. If the supervisor's
    own loop was held up past the age limits, but for at most `max_pause`, the robot halts under its
    policy: it has lived through the gap, and damping it now would drop it.
    """

    max_input_age: float
    max_command_age: float
    ramp: float
    stall: float | None = None
    max_pause: float | None = None

    def __post_init__(self) -> None:
        if not all(value is None or 0 < value < math.inf for value in vars(self).values()):
            raise ValueError(f"Every time must be positive and finite: {self}")


def require_within(limits: object, loosest: Mapping[str, float]) -> None:
    """Raise InputError unless each named limit is above 0 and at most its loosest value.

    A limit in the wrong unit, such as degrees or milliseconds, would switch its check off.
    """
    for name, most in loosest.items():
        if not 0 < (value := getattr(limits, name)) <= most:
            raise InputError(f"{name} is {value:g}, but must be above 0 and at most {most:g}.")


class Supervisor:
    """Feed it with `observe` and `command`; send the motors only what `tick` returns.

    `clock` is monotonic, in seconds. `tick` must go on being called when the policy is not.
    After a fault that is not urgent, it is `halting` for `halt_seconds` before the safe stop.
    """

    def __init__(
        self,
        inputs: Iterable[Channel],
        outputs: Iterable[Channel],
        safeguards: Safeguards,
        timing: Timing,
        clock: Callable[[], float],
        halt_seconds: float = 0.0,
    ) -> None:
        self._inputs = Latest([*inputs, *safeguards.needs], timing.max_input_age)
        self._commands = Latest(outputs, timing.max_command_age)
        self._safeguards, self._timing, self._clock = safeguards, timing, clock
        self._mode = Mode.PASSIVE
        self._armed_at, self._halt_seconds = 0.0, halt_seconds
        self._halt_ends: float | None = None
        self._stopped_at: float | None = None
        self._at_arming: Values = {}
        self._faults: dict[tuple[str, str, bool], Fault] = {}  # by kind, channel and urgency
        self._estopped = self._coming_down = False
        self._stalls: deque[tuple[float, float]] = deque()  # when each began, and was last seen
        self._called_at = clock()
        self.stalls = 0  # that were ridden out while armed

    @property
    def mode(self) -> Mode:
        """The present state."""
        return self._mode

    @property
    def armed(self) -> bool:
        """Whether the policy's commands reach the motors."""
        return self._mode in (Mode.RAMP, Mode.ACTIVE)

    @property
    def estopped(self) -> bool:
        """Whether the emergency stop is latched."""
        return self._estopped

    @property
    def stalling(self) -> bool:
        """Whether it is riding out a stall now, on old readings or an old command."""
        return self.armed and self._gap(self._clock()) > (self._timing.stall or math.inf)

    @property
    def halting(self) -> bool:
        """Whether the policy, which still drives, should be told to stand still."""
        return self._mode is Mode.ACTIVE and self._halt_ends is not None

    @property
    def faults(self) -> list[Fault]:
        """The first fault of each kind in the latest safe stop, its cause first."""
        first: dict[str, Fault] = {}
        for fault in self._faults.values():
            first.setdefault(fault.kind, fault)
        return [fault for fault in first.values() if fault is not REQUEST]

    def observe(self, readings: Values) -> None:
        """Take readings. A bad value or a gap stops the robot, even if good values follow."""
        self._stop_if_stale()
        faults = self._inputs.receive(readings, self._clock())
        if self.armed:
            self._stop(faults)

    def command(self, commands: Values) -> None:
        """Take the policy's commands. They are ignored unless it is armed."""
        self._stop_if_stale()
        if self.armed:
            self._stop(self._commands.receive(commands, self._clock()))

    def readings(self) -> dict[str, Array]:
        """The inputs that are fresh and valid."""
        return self._inputs.judge(self._clock())[0]

    def blockers(self) -> list[Fault]:
        """What is wrong with the inputs now. Any of it makes `arm` refuse."""
        return self._check_inputs(self._clock())[1]

    def arm(self) -> list[Fault]:
        """Begin the ramp. Returns the reasons for refusing, or nothing on success."""
        if self._estopped:
            return [Fault(ESTOP.kind, f"{ESTOP.message}; reset it first")]
        if self._mode is not Mode.PASSIVE:
            return [Fault("mode", f"the supervisor is in {self._mode.value}; disarm it first")]
        now = self._clock()
        readings, faults = self._check_inputs(now)
        if not faults:
            self._mode, self._armed_at, self._at_arming = Mode.RAMP, now, readings
            self._halt_ends, self._called_at = None, now
            self._faults.clear()
            self._commands.clear()
            self._stalls.clear()
            self._coming_down = False
        return faults

    def disarm(self) -> None:
        """Go passive, after landing or lying down if need be. An emergency stop stays."""
        if self._estopped or self._mode is Mode.PASSIVE:
            return
        self._coming_down = not self._at_rest()
        if self._coming_down:
            self._stop([REQUEST])
        else:
            self._mode = Mode.PASSIVE

    def estop(self) -> None:
        """Stop now, and stay stopped until `reset_estop`."""
        self._estopped, self._coming_down = True, False
        self._stop([ESTOP])

    def reset_estop(self) -> None:
        """Release the emergency stop, and go passive. Without one, nothing changes."""
        if self._estopped:
            self._estopped, self._mode = False, Mode.PASSIVE

    def report(self, fault: Fault) -> None:
        """Stop for a fault that was found elsewhere, such as a policy that raised an error."""
        if self._mode is not Mode.PASSIVE:
            self._stop([fault])

    def tick(self) -> dict[str, Array]:
        """The command for the motors now: always finite, and within the channels' limits."""
        now = self._clock()
        readings, faults = self._check_inputs(now)
        commands, command_faults = self._commands.judge(now)
        self._stop_if_stale()
        if self._mode is not Mode.PASSIVE:
            self._stop(faults)
        if self.halting and now >= (self._halt_ends or 0):
            self._mode, self._stopped_at = Mode.SAFE_STOP, None

        if self._mode is Mode.SAFE_STOP:
            self._stopped_at = now if self._stopped_at is None else self._stopped_at
            causes = list(self._faults.values())
            chosen = self._safeguards.stop(causes, readings, now - self._stopped_at)
            if self._coming_down and self._at_rest():
                self._mode, self._coming_down = Mode.PASSIVE, False
        elif self._mode is Mode.PASSIVE or command_faults:
            chosen = self._safeguards.passive(readings)
        else:
            share = min((now - self._armed_at) / self._timing.ramp, 1.0)
            self._mode = Mode.RAMP if share < 1 else Mode.ACTIVE
            chosen = self._safeguards.drive(share, self._at_arming, self._clipped(commands))
        return self._clipped(chosen)

    def _at_rest(self) -> bool:
        return not isinstance(self._safeguards, ComesDown) or self._safeguards.at_rest

    def _stop_if_stale(self) -> None:
        now = self._clock()
        paused, self._called_at = now - self._called_at, now
        if self.armed:
            self._allow_for(paused, now)
            waiting = now - self._armed_at <= self._timing.max_command_age  # for the first command
            late = self._inputs.overdue(now) + self._commands.overdue(now)
            self._stop([fault for fault in late if not (waiting and fault.kind == "silent")])
            self._count_stall(now)

    def _allow_for(self, paused: float, now: float) -> None:
        """After a pause of this loop, the sensors and the policy get a moment to be heard."""
        timing = self._timing
        if not (timing.stall and timing.stall < paused <= (timing.max_pause or 0)):
            return
        self._count_stall(now)
        if paused > timing.max_command_age:
            self._stop([Fault("pause", f"it was held up for {paused:.2f} s", urgent=False)])
        if self._gap(now) - paused <= timing.stall:  # they were on time until the pause
            self._inputs.extend(now + timing.stall)
            self._commands.extend(now + timing.stall)

    def _gap(self, now: float) -> float:
        return max(self._inputs.oldest(now), self._commands.oldest(now))

    def _count_stall(self, now: float) -> None:
        if not self.stalling:
            return
        stalls, began = self._stalls, now - self._gap(now)
        if stalls and began < stalls[-1][1]:
            began = stalls.pop()[0]
        else:
            self.stalls += 1
        stalls.append((began, now))
        while stalls[0][1] < now - STALL_WINDOW:
            stalls.popleft()
        lost = sum(end - start for start, end in stalls)
        if lost > MAX_STALLED_SHARE * STALL_WINDOW:
            message = f"stalls took {lost:.1f} of the last {STALL_WINDOW:g} s"
            self._stop([Fault("stalls", message, urgent=False)])

    def _clipped(self, commands: Values) -> dict[str, Array]:
        channels = self._commands.channels
        return {k: channels[k].clip(v) if k in channels else v for k, v in commands.items()}

    def _check_inputs(self, now: float) -> tuple[dict[str, Array], list[Fault]]:
        readings, faults = self._inputs.judge(now)
        return readings, [*faults, *self._safeguards.breaches(readings)]

    def _stop(self, faults: list[Fault]) -> None:
        if faults and self._mode is not Mode.SAFE_STOP:
            if not self.halting:
                self._faults.clear()
            urgent = any(fault.urgent for fault in faults)
            if urgent or self._mode is not Mode.ACTIVE or not self._halt_seconds:
                self._mode, self._stopped_at = Mode.SAFE_STOP, None
            elif not self.halting:
                self._halt_ends = self._clock() + self._halt_seconds
        for fault in faults:
            self._faults.setdefault((fault.kind, fault.channel, fault.urgent), fault)

"""An arm's limits, how it homes and parks, and its safe action: hold still, with the torque on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.robots.arm import JOINT_POSITION, JOINT_TARGET, PARK, SPEED_LIMIT
from realward_hardware.safety.arm_paths import JAW, way_home
from realward_hardware.safety.supervisor import Fault, Timing, require_within

GOAL = "joint_goal"  # what the servos get. It starts where the arm is, even outside the limits
LINKS = slice(0, 5)  # all but the gripper, which is meant to press on things
GENTLE_SPEED, SETTLE_SECONDS = 1.0, 0.3  # rad/s, and the rest at the end of a route
LONGEST_TICK = 0.025  # s: after a longer gap the goal falls behind, instead of leaping
MET = 0.1  # rad between goal and target, at which the full speed is allowed
HOLD_SLACK = 0.1  # rad: the sag of an outstretched arm. A held goal leads its joint by no more
PARKED = 0.15  # rad from PARK, within which the torque may be cut
BLOCKED_SECONDS, PROGRESS = 0.3, 0.05  # a lagging joint must gain this many rad in this time
RANGE_MARGIN = 0.2  # rad
OVERRUN = 0.35  # rad by which a real joint's stops may lie beyond the model's limits
REQUEST = Fault("request", "it was asked to park", urgent=False)
NO_WAY = Fault(
    "blocked", "it has no way home that keeps off the table; release it, and lift it out"
)
STALL_SHARE = 0.55  # of the longer age limit: a longer gap counts as a stall
IMMOBILISING = {
    *("estop", "hold", "blocked", "range"),
    *("port", "rival", "checksum", "silent servo", "servo", "torque"),
}
"""The kinds of fault after which it is not safe even to park."""

_LOOSEST = {
    "max_speed": SPEED_LIMIT,
    "max_tracking_error": 1,
    "max_temperature": 80,
    "max_silence": 0.5,
    "max_command_age": 0.5,
    "max_bad_checksums": 50,
}


@dataclass(frozen=True)
class ArmLimits:
    """The limits past which an arm stops, and holds still."""

    max_speed: float = SPEED_LIMIT  # rad/s, of a goal
    max_tracking_error: float = 0.25  # rad, of a joint that is not gaining on its goal
    max_temperature: float = 65.0  # °C
    max_silence: float = 0.22  # s, of a servo: a gap of 0.12 s, and the wait for a lost reply
    max_command_age: float = 0.2  # s
    max_bad_checksums: float = 12.0  # this many within a second, of some 500 replies, stop it

    def __post_init__(self) -> None:
        require_within(self, _LOOSEST)

    @property
    def timing(self) -> Timing:
        """The supervisor's age limits, within which the bus can first name a silent servo."""
        stall = STALL_SHARE * max(self.max_silence, self.max_command_age)
        return Timing(2 * self.max_silence, self.max_command_age, SETTLE_SECONDS, stall)


class _Route:
    """Eases from each pose to the next, at `speed` at the most."""

    def __init__(self, poses: Sequence[Array], speed: float) -> None:
        self._poses, self._seconds = np.array(poses), 0.0
        legs = 1.5 * np.abs(np.diff(self._poses, axis=0)).max(axis=1) / speed
        self._times = np.cumsum([0, *np.maximum(legs, 0.01)])

    @property
    def done(self) -> bool:
        return bool(self._seconds >= self._times[-1] + SETTLE_SECONDS)

    def advance(self, seconds: float) -> Array:
        self._seconds += seconds
        place = float(np.interp(self._seconds, self._times, np.arange(len(self._times))))
        leg = min(int(place), len(self._poses) - 2)
        start, end, share = self._poses[leg], self._poses[leg + 1], place - leg
        return start + (end - start) * (share * share * (3 - 2 * share))


class ArmSafeguards:
    """Limits the speed of an arm's goals, and homes, parks or holds it.

    `reach` is the least and greatest angle that was recorded for each joint, in rad. `locate` gives
    each joint's latest angle, even when one is silent and there are no readings.
    """

    needs = (JOINT_POSITION,)

    def __init__(
        self,
        limits: ArmLimits,
        reach: Array,
        names: Sequence[str],
        locate: Callable[[], Array],
        clock: Callable[[], float],
    ) -> None:
        self._limits, self._names, self._clock = limits, names, clock
        # A range of a whole turn would let through a reading that has wrapped from 4095 to 0.
        widest = np.subtract(JOINT_TARGET.low, OVERRUN), np.add(JOINT_TARGET.high, OVERRUN)
        self._reach = np.clip(reach, *widest)
        self._low, self._high = np.clip(reach, JOINT_TARGET.low, JOINT_TARGET.high)
        self._gentle = min(GENTLE_SPEED, limits.max_speed)
        self.goal: Array | None = None  # None unless this driver is steering the servos
        self.waiting = False  # for a servo's reply. The goal stands, or the arm would leap later
        self.paused = False  # on the way home, by a sentence such as "stop"
        self._route: _Route | None = None
        self._trapped = False
        self._parking = self._held = self._met = False
        self._locate, self._ticked_at = locate, clock()
        self._gained_at, self._gained_to = np.zeros(6), np.zeros(6)

    @property
    def homing(self) -> bool:
        """Whether it is on its way to HOME."""
        return self._route is not None and not self._parking

    @property
    def parking(self) -> bool:
        """Whether it is on its way to PARK, or has arrived there."""
        return self._parking

    @property
    def parked(self) -> bool:
        """Whether the joints have reached PARK, so that the torque may be cut."""
        return self._folded and not self._unparked().any()

    @property
    def _folded(self) -> bool:
        """Whether the goal has reached PARK."""
        return self._parking and self._route is not None and self._route.done

    def begin(self, goal: Array) -> None:
        """Start steering from `goal`, in rad, which the servos now hold, and go home."""
        self.goal, self._ticked_at = goal, self._clock()
        self._gained_at[:] = self._ticked_at
        self.home()

    def end(self) -> None:
        """Stop steering the servos."""
        self.goal, self._route, self._parking, self._trapped = None, None, False, False

    def home(self) -> None:
        """Start for HOME. The jaw stays as it is, since it may be holding something."""
        self.paused = False
        self._follow([], parking=False)

    def park(self) -> None:
        """Start for PARK by way of HOME, which is off the table. The jaw never opens."""
        assert self.goal is not None
        folded = np.append(PARK[:JAW], min(PARK[JAW], self.goal[JAW]))
        self._follow([folded], parking=True)

    def breaches(self, readings: Values) -> Iterator[Fault]:
        """Yield a fault for a joint that is out of range or stuck, or for having no way home."""
        if self._trapped:
            yield NO_WAY
        if (position := readings.get(JOINT_POSITION.name)) is None:
            return
        excess = np.abs(position - np.clip(position, self._reach[0], self._reach[1]))
        if excess.max() > RANGE_MARGIN:
            message = f"{self._names[excess.argmax()]} is {excess.max():.2f} rad outside"
            yield Fault("range", f"{message} the range of its calibration")
        if self.goal is not None:
            yield from self._blocked(self.goal - position, position)

    def passive(self, readings: Values) -> Values:
        """Return the present goal, if there is one."""
        return {} if self.goal is None else {GOAL: self.goal}

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Move the goal along the way home, or else towards the target within the speed limit."""
        assert self.goal is not None
        seconds = self._elapsed()
        if self._route:
            self.goal = self._route.advance(0.0 if self.paused else seconds)
            self._route = None if self._route.done else self._route
        else:
            gap = np.clip(command[JOINT_TARGET.name], self._low, self._high) - self.goal
            self._met = self._met or bool(np.abs(gap).max() <= MET)
            most = seconds * (self._limits.max_speed if self._met else self._gentle)
            self.goal = self.goal + np.clip(gap, -most, most)
        return {GOAL: self.goal}

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """Go on parking if that is safe, and otherwise hold still."""
        if self.goal is None:
            return {}
        if self._parking and self._route and can_park(faults):
            self.goal = self._route.advance(self._elapsed())
        elif not self._held:
            self._route, self._parking, self._held = None, False, True
            self.goal = holding(self.goal, self._locate())
        return {GOAL: self.goal}

    def _follow(self, after_home: list[Array], parking: bool) -> None:
        assert self.goal is not None
        if (way := way_home(self.goal)) is None:
            self._trapped = True
            return
        poses = [*way, *after_home]
        # A joint that begins beyond its limits may stay there, until its turn to move.
        allowed = np.where(np.equal(poses, self.goal), poses, np.clip(poses, self._low, self._high))
        self._route, self._parking = _Route([self.goal, *allowed], self._gentle), parking
        self._held = self._met = False

    def _elapsed(self) -> float:
        before, self._ticked_at = self._ticked_at, self._clock()
        return 0.0 if self.waiting else min(max(self._ticked_at - before, 0.0), LONGEST_TICK)

    def _unparked(self) -> Array:
        return np.abs(self._locate() - self.goal)[LINKS] > PARKED

    def _blocked(self, lag: Array, position: Array) -> Iterator[Fault]:
        now = self._clock()
        gained = np.sign(lag) * (position - self._gained_to) >= PROGRESS
        well = gained | (np.abs(lag) <= self._limits.max_tracking_error)
        self._gained_at[well], self._gained_to[well] = now, position[well]
        stuck = now - self._gained_at[LINKS] > BLOCKED_SECONDS
        for joint in np.flatnonzero(stuck | (self._folded and self._unparked())).tolist():
            message = f"{self._names[joint]} is stuck {abs(lag[joint]):.2f} rad from its goal"
            yield Fault("blocked", message)


def can_park(faults: list[Fault]) -> bool:
    """Return whether the arm may still move after these faults."""
    return not any(fault.kind in IMMOBILISING for fault in faults)


def holding(goal: Array, position: Array) -> Array:
    """A goal that stops pushing, but keeps the grip, and the lead that carries the arm's weight."""
    held = goal.copy()
    held[LINKS] = np.clip(goal, position - HOLD_SLACK, position + HOLD_SLACK)[LINKS]
    return held

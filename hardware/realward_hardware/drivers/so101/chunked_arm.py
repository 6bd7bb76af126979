"""Plays a slow policy's chunks to an arm's driver, on the robot's own clock. It never blocks."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.chunks import ChunkPlayer
from realward_hardware.drivers import Driver, Status
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.errors import InputError
from realward_hardware.robots.arm import HOME, JOINT_TARGET
from realward_hardware.safety.supervisor import Fault, Mode

TARGET = JOINT_TARGET.name
DRY = Fault("dry", "the action chunk ran out before the next came")
HOLD_SECONDS = 0.8  # for which one call of `hold` lasts
ASKED_STEP, SENT_STEP = "largest join asked (rad)", "largest join sent (rad)"  # in one period


class ChunkedArm(Driver):
    """Wraps an `So101Driver`, and feeds it one target a step from the latest action chunk.

    After homing, the arm holds still until a chunk comes that was observed since. That chunk plays
    from its first step, as the arm has not moved meanwhile. Later ones skip the steps that passed
    while they were computed.
    """

    def __init__(
        self, arm: So101Driver, rate_hz: float, blend_steps: int, clock: Callable[[], float]
    ) -> None:
        self.rate_hz, self.sensors, self.wants = arm.rate_hz, arm.sensors, arm.wants
        self._arm, self._step_hz, self._clock = arm, rate_hz, clock
        self.machine = arm.machine
        self._player = ChunkPlayer(arm.wants, rate_hz, blend_steps)
        self._blend_steps = blend_steps
        self._mode = Mode.PASSIVE
        self._chunk_seconds = 0.0  # of the last one; 0 while commands come some other way
        self._still_since: float | None = None
        self._held_until = -math.inf
        self._target: Array | None = None
        self._joining_until = -math.inf
        self._goals: deque[tuple[float, Array]] = deque(maxlen=round(arm.rate_hz / rate_hz))
        self._dry, self._joins, self._age = 0, 0, math.nan
        self._largest = {ASKED_STEP: 0.0, SENT_STEP: 0.0}

    @property
    def estopped(self) -> bool:
        """Whether the arm's emergency stop is latched."""
        return self._arm.estopped

    def add(self, chunk: Values, observed_at: float) -> None:
        """Play a chunk from now on. Raises InputError if it has expired or is malformed."""
        now, seconds = self._clock(), len(chunk[TARGET]) / self._step_hz
        if not (age := now - observed_at) < seconds:
            when = f"came {age:.2f} s after its observation" if age < math.inf else "is too old"
            raise InputError(f"it {when}, and lasts only {seconds:.2f} s")
        if self._still_since is not None:
            if observed_at < self._still_since:
                return
            observed_at = now
        self._arm.pause_homing(False)
        if self._player.add(chunk, observed_at, now):
            self._chunk_seconds, self._age, self._still_since = seconds, age, None
            self._held_until = -math.inf
            if self._mode is Mode.ACTIVE:
                self._joins += 1
                self._joining_until = self._clock() + (self._blend_steps + 1) / self._step_hz

    def hold(self) -> None:
        """Drop the chunk and hold the goal, still armed. Repeat the call within HOLD_SECONDS."""
        now = self._clock()
        if now >= self._held_until:  # a hold from before the homing began does not pause it
            self._arm.pause_homing(True)
        self._player.clear()
        self._chunk_seconds, self._held_until = HOLD_SECONDS, now + HOLD_SECONDS
        if self._still_since is None:
            self._still_since = now

    def step(self) -> dict[str, Array]:
        """Send the chunk's current target, step the arm, and return its new readings."""
        now = self._clock()
        if self._chunk_seconds:
            self._play(now)
        readings = self._arm.step()
        before, self._mode = self._mode, self._arm.status().mode
        if self._mode is not Mode.ACTIVE:
            self._still_since = None
        elif before is not Mode.ACTIVE and self._chunk_seconds:
            self._player.clear()
            self._still_since = self._clock()
        self._watch_goal(now)
        return readings

    def receive(self, values: Values) -> None:
        """Pass a single target straight to the arm."""
        self._arm.receive(values)

    def sent(self) -> dict[str, Array]:
        """The arm's extra values for a recording."""
        return self._arm.sent()

    def arm(self) -> list[Fault]:
        """Switch the torque on and go home. Returns the reasons for refusing, if any."""
        return self._arm.arm()

    def home(self) -> list[Fault]:
        """Send an active arm to its home pose. Returns the reasons for refusing, if any."""
        if (status := self._arm.status()).mode is not Mode.ACTIVE:
            return [Fault("mode", f"the arm is in the phase '{status.phase}', not active")]
        self._arm.home()
        return []

    def disarm(self) -> None:
        """Park the arm if that is safe, and go passive."""
        self._arm.disarm()

    def estop(self) -> None:
        """Hold the arm still, and latch until `reset_estop`."""
        self._arm.estop()

    def unconfirmed_stop(self) -> str:
        """After `estop`: why the arm may not have stopped, or ""."""
        return self._arm.unconfirmed_stop()

    def reset_estop(self) -> list[Fault]:
        """Release the emergency stop. Returns the reasons for refusing, if any."""
        return self._arm.reset_estop()

    def report(self, fault: Fault) -> None:
        """Stop for a fault that was found elsewhere, if the arm is ramping or active."""
        if self._arm.status().mode in (Mode.RAMP, Mode.ACTIVE):  # parking needs no policy
            self._arm.report(fault)

    def status(self) -> Status:
        """The arm's status, with details of the chunks and their joins."""
        status = self._arm.status()
        status.details.update(
            {
                "steps queued": str(self._player.remaining(self._clock())),
                "chunk age (ms)": f"{1e3 * self._age:.0f}",
                "ran dry": str(self._dry),
                "joins": str(self._joins),
                **{name: f"{step:.4f}" for name, step in self._largest.items()},
            }
        )
        return status

    def close(self) -> None:
        """Close the arm's port."""
        self._arm.close()

    def _play(self, now: float) -> None:
        target = self._arm.goal
        if now < self._held_until:
            target = np.array(HOME) if target is None else target  # any target is a heartbeat
        elif self._still_since is None or now - self._still_since >= self._chunk_seconds:
            target = (self._player.command(now) or {}).get(TARGET)
        if target is None:
            self._dry += self._mode in (Mode.RAMP, Mode.ACTIVE)
            self._chunk_seconds = 0.0
            self.report(DRY)
        else:
            if now < self._joining_until and self._target is not None:
                self._note(ASKED_STEP, target - self._target)
            self._arm.receive({TARGET: target})
        self._target = target

    def _watch_goal(self, began: float) -> None:
        """Track the goal's largest move around a join, scaled to one period of the policy."""
        if self._mode is not Mode.ACTIVE or (goal := self._arm.goal) is None:
            self._goals.clear()
            return
        # One period more than the join, since a step of the targets takes that long to follow.
        if self._goals and began < self._joining_until + 1 / self._step_hz:
            then, before = self._goals[0]
            self._note(SENT_STEP, (goal - before) / max((self._clock() - then) * self._step_hz, 1))
        self._goals.append((began, goal))

    def _note(self, name: str, step: Array) -> None:
        self._largest[name] = max(self._largest[name], float(np.abs(step).max()))

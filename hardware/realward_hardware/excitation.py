"""A gentle chirp through a robot's driver, and so under its supervisor, for `realward identify`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.drivers import Driver
from realward_hardware.errors import CheckError, InputError
from realward_hardware.robots import arm, go2
from realward_hardware.safety.supervisor import HALTING, Fault, Mode

if TYPE_CHECKING:
    from realward_hardware.recording.writer import Recorder

SWEEP_SECONDS, FADE_SECONDS = 6.0, 0.5
SIZES = (1.0, 0.4, 0.7, 0.85)  # of each sweep. Friction shows in small ones, and damping in large
CONNECT_SECONDS, ARMING_SECONDS, HOIST_SECONDS, ENDING_SECONDS = 5.0, 40.0, 60.0, 40.0
CLEAR_SECONDS = 2.0  # for which the legs must carry nothing, before they move
HANGING_TORQUE = 2.5  # N m at a knee. Standing takes 5 or more, and a free shin 0.3
HANGING_SPIN = 0.5  # rad/s of the trunk, above which it is still being handled, or swings
TOUCHING_TORQUE = 8.0  # N m at a knee during the chirp, which alone takes under 5


@dataclass(frozen=True)
class Chirp:
    """Sweeps of rising pitch around a pose, which shrink so that no target outruns `max_speed`."""

    centre: Array
    amplitude: Array  # rad; a sign reverses a joint
    phase: Array  # rad
    frequencies: tuple[float, float]  # Hz
    max_speed: float  # rad/s
    rate_hz: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.scale <= 1:
            raise InputError(f"scale is {self.scale:g}, but must be above 0 and at most 1.")

    @property
    def seconds(self) -> float:
        return SWEEP_SECONDS * len(SIZES)

    def at(self, seconds: float) -> Array:
        if not 0 < seconds < self.seconds:
            return self.centre
        sweep, time = divmod(seconds, SWEEP_SECONDS)
        low, high = self.frequencies
        growth = math.log(high / low) / SWEEP_SECONDS
        turning = math.tau * low * math.exp(growth * time)
        edge = min(time, SWEEP_SECONDS - time, FADE_SECONDS) / FADE_SECONDS
        size = self.scale * SIZES[int(sweep)] * edge * edge * (3 - 2 * edge)
        share = np.minimum(1, 0.9 * self.max_speed / turning / np.abs(self.amplitude))
        angle = (turning - math.tau * low) / growth + self.phase * (1 + sweep)
        return np.asarray(self.centre + size * share * self.amplitude * np.sin(angle))


def go2_chirp(scale: float = 1.0) -> Chirp:
    """Left and right mirror each other, as do front and rear, so that the trunk stays still."""
    amplitude = np.tile([0.15, 0.3, 0.3], 4) * [-1, 1, 1, 1, 1, 1, -1, -1, -1, 1, -1, -1]
    return Chirp(go2.STANDING, amplitude, np.tile([0, 1.0, 2.3], 4), (0.4, 6.0), 3.0, 50.0, scale)


def so101_chirp(scale: float = 1.0) -> Chirp:
    """Around the home pose. The hand stays clear of the table."""
    amplitude = np.array([0.3, 0.22, 0.22, 0.12, 0.4, 0.3])
    phase = np.array([0.0, 1.1, 2.5, 4.0, 0.7, 1.9])
    return Chirp(np.array(arm.HOME), amplitude, phase, (0.3, 4.0), 2.0, arm.RATE_HZ, scale)


class Excitation:
    """Arms, plays the chirp, and disarms. Call `step` at the driver's rate until it is `done`.

    A legged robot first has to hang, and then waits for `go_ahead`, which is polled on every step
    and counts only while it hangs. Whatever goes wrong, the robot is brought to rest, and
    `problem` says why.
    """

    def __init__(
        self,
        driver: Driver,
        chirp: Chirp,
        clock: Callable[[], float],
        recorder: Recorder | None = None,
        say: Callable[[str], None] = lambda _: None,
        go_ahead: Callable[[], bool] = lambda: True,
    ) -> None:
        self.done, self.problem, self.played = False, "", 0.0
        self.readings: dict[str, Array] = {}
        self.target = chirp.centre
        self._driver, self._chirp, self._clock = driver, chirp, clock
        self._recorder, self._say, self._go_ahead = recorder, say, go_ahead
        self._legged = go2.JOINT_TORQUE in driver.sensors
        self._began: float | None = None
        self._due, self._interrupted = -math.inf, False
        self._script = self._run()

    def interrupt(self) -> None:
        self._interrupted = True

    def step(self) -> None:
        now = self._clock()
        sent: Values = {}
        if now >= self._due - 1e-6:
            period = 1 / self._chirp.rate_hz
            self._due = max(self._due, now - period / 2) + period
            if self._began is not None:
                self.played = now - self._began
                self.target = self._chirp.at(self.played)
            sent = {"joint_target": self.target}
            self._driver.receive(sent)
        readings = self._driver.step()
        self.readings |= readings
        if self._recorder:
            mode = self._driver.status().mode
            waiting = mode is Mode.ACTIVE and self._began is None
            self._recorder.note_mode(now, "holding" if waiting else mode.value)
            self._recorder.write(now, {**readings, **sent})
        self.done = next(self._script, True) is True

    def _run(self) -> Iterator[None]:
        driver = self._driver
        try:
            yield from self._until(lambda: not driver.status().blockers, CONNECT_SECONDS, "arm")
            _require_none(driver.arm(), "It cannot arm")
            self._say("Arming. Ctrl-C ends it gently.")
            yield from self._until(
                lambda: driver.status().mode is Mode.ACTIVE, ARMING_SECONDS, "reach its pose"
            )
            if self._legged:
                self._say(
                    "Hoist it, with its feet well clear of everything, and step back. Once it has "
                    f"hung still for {CLEAR_SECONDS:g} s, Enter starts its legs swinging."
                )
                yield from self._until_hanging()
            self._say(f"The chirp takes {self._chirp.seconds:g} s. Keep clear.")
            self._began = self._clock()
            yield from self._until(self._has_played, self._chirp.seconds + 1, "finish")
        except CheckError as error:
            self.problem = str(error)
        self._began = None
        self._say("Bringing it to rest.")
        driver.disarm()
        deadline = self._clock() + ENDING_SECONDS
        while driver.status().mode is not Mode.PASSIVE and self._clock() < deadline:
            yield
        status = driver.status()
        # A passive arm may be holding its pose, and one with a silent servo cannot say.
        holding = not self._legged and status.details.get("torque") != "off"
        if status.mode is not Mode.PASSIVE or holding:
            self.problem = f"{self.problem} Its motors may still be on.".strip()

    def _until(self, reached: Callable[[], bool], seconds: float, what: str) -> Iterator[None]:
        deadline = self._clock() + seconds
        while True:
            status = self._driver.status()
            if self._interrupted:
                raise CheckError("It was interrupted.")
            _require_none(status.faults, "The supervisor stopped it")
            # A Go2 that was told to lie down stays active while it halts.
            if status.phase == HALTING or (
                self._began is not None and status.mode is not Mode.ACTIVE
            ):
                raise CheckError("It was disarmed.")
            if self._recorder and self._recorder.problem:
                raise CheckError(f"The {self._recorder.problem}.")
            if reached():
                return
            if self._clock() > deadline:
                _require_none(status.blockers, f"It cannot {what}")
                raise CheckError(f"It did not {what} within {seconds:g} s.")
            yield

    def _knee_load(self) -> float:
        return float(np.abs(self.readings[go2.JOINT_TORQUE.name][2::3]).max())

    def _until_hanging(self) -> Iterator[None]:
        loaded_at = self._clock()

        def hangs() -> bool:
            nonlocal loaded_at
            spin = np.linalg.norm(self.readings["angular_velocity"])
            if not (self._knee_load() <= HANGING_TORQUE and spin <= HANGING_SPIN):
                loaded_at = self._clock()
            return self._go_ahead() and self._clock() - loaded_at >= CLEAR_SECONDS

        yield from self._until(hangs, HOIST_SECONDS, "hang still, and get the go-ahead,")

    def _has_played(self) -> bool:
        if self._legged and (load := self._knee_load()) > TOUCHING_TORQUE:
            self._driver.estop()  # to disarm would press on, and then fold the legs stiffly
            raise CheckError(f"A knee took {load:.1f} N m, so a leg is touching something.")
        return self.played >= self._chirp.seconds


def _require_none(faults: list[Fault], what: str) -> None:
    if faults:
        raise CheckError(f"{what}: {'; '.join(fault.message for fault in faults)}.")

"""Plays a chirp through a robot's driver, under its supervisor, for `realward identify`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.drivers import Driver
from realward_hardware.errors import CheckError
from realward_hardware.robots import arm, go2
from realward_hardware.safety.supervisor import HALTING, Fault, Mode
from realward_hardware.tools.chirp import HANGING_TORQUE, ArmContact, Chirp, LegContact

if TYPE_CHECKING:
    from realward_hardware.recording.writer import Recorder

CONNECT_SECONDS, ARMING_SECONDS, HOIST_SECONDS, ENDING_SECONDS = 5.0, 40.0, 60.0, 40.0
CLEAR_SECONDS = 2.0  # for which the legs must carry nothing, before they move
RESTING_ANGLE, RESTING_SECONDS = 0.01, 1.0  # an arm is at rest once it moves less in this time
CONFIRMING_SECONDS = 2.0  # for the robot to show that an emergency stop has taken effect
HANGING_SPIN = 0.5  # rad/s of the trunk, above which it is still being handled, or swings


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
        """End early, and bring the robot to rest."""
        self._interrupted = True

    def step(self) -> None:
        """Send the current target, step the driver, record, and advance the procedure."""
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
            self._recorder.write(now, {**readings, **sent, **self._driver.sent()})
        self.done = next(self._script, True) is True

    def _run(self) -> Iterator[None]:
        try:
            yield from self._prepare()
            yield from self._play()
        except CheckError as error:
            self.problem = str(error)
        self._began = None
        yield from self._come_to_rest()

    def _prepare(self) -> Iterator[None]:
        driver = self._driver
        _require_none(driver.vetoes(), "It cannot arm")
        yield from self._until(lambda: not driver.status().blockers, CONNECT_SECONDS, "arm")
        _require_none(driver.vetoes() or driver.arm(), "It cannot arm")
        self._say("Arming.")
        yield from self._until(
            lambda: driver.status().mode is Mode.ACTIVE, ARMING_SECONDS, "reach its pose"
        )
        if self._legged:
            self._say(
                "Hoist it, with its feet well clear of everything, and step back. Once it has "
                f"hung still for {CLEAR_SECONDS:g} s, Enter starts its legs swinging."
            )
            yield from self._until_hanging()
        else:
            yield from self._until_resting()

    def _play(self) -> Iterator[None]:
        chirp, angles = self._chirp, self.readings[arm.JOINT_POSITION.name]
        contact = LegContact(chirp) if self._legged else ArmContact(chirp, angles)

        def has_played() -> bool:
            if evidence := contact.find(self.played, self.readings):
                # To disarm alone would press on, and then fold or park against the obstacle.
                self._driver.report(Fault("blocked", evidence))
                raise CheckError(f"It is touching something: {evidence}.")
            return self.played >= chirp.seconds

        self._say(f"The chirp takes {chirp.seconds:g} s. Keep clear.")
        self._began = self._clock()
        yield from self._until(has_played, chirp.seconds + 1, "finish")

    def _come_to_rest(self) -> Iterator[None]:
        driver = self._driver
        if driver.status().mode is not Mode.PASSIVE and not driver.estopped:
            self._say("Bringing it to rest.")
        driver.disarm()
        yield from self._wait(
            lambda: driver.estopped or driver.status().mode is Mode.PASSIVE, ENDING_SECONDS
        )
        if driver.estopped:
            yield  # the stop goes out with a step
            yield from self._wait(lambda: not driver.unconfirmed_stop(), CONFIRMING_SECONDS)
            self.problem = "The emergency stop was pressed."
            if reason := driver.unconfirmed_stop():
                self.problem += f" It may NOT have stopped: {reason}. Cut its power."
        status = driver.status()
        if self._legged:
            powered = status.mode is not Mode.PASSIVE and not driver.estopped
        else:  # a passive arm may be holding its pose, and one with a silent servo cannot say
            powered = status.details.get("torque") != "off"
        if powered:
            self.problem = f"{self.problem} Its motors may still be on.".strip()

    def _wait(self, reached: Callable[[], bool], seconds: float) -> Iterator[None]:
        deadline = self._clock() + seconds
        while not reached() and self._clock() < deadline:
            yield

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

    def _until_resting(self) -> Iterator[None]:
        moved_at, angles = self._clock(), self.readings[arm.JOINT_POSITION.name]

        def rests() -> bool:
            nonlocal moved_at, angles
            if np.abs(self.readings[arm.JOINT_POSITION.name] - angles).max() > RESTING_ANGLE:
                moved_at, angles = self._clock(), self.readings[arm.JOINT_POSITION.name]
            return self._clock() - moved_at >= RESTING_SECONDS

        yield from self._until(rests, ARMING_SECONDS, "come to rest")

    def _until_hanging(self) -> Iterator[None]:
        loaded_at = self._clock()

        def hangs() -> bool:
            nonlocal loaded_at
            spin = np.linalg.norm(self.readings["angular_velocity"])
            load = np.abs(self.readings[go2.JOINT_TORQUE.name]).max()
            if not (load <= HANGING_TORQUE and spin <= HANGING_SPIN):
                loaded_at = self._clock()
            return self._go_ahead() and self._clock() - loaded_at >= CLEAR_SECONDS

        yield from self._until(hangs, HOIST_SECONDS, "hang still, and get the go-ahead,")


def _require_none(faults: list[Fault], what: str) -> None:
    if faults:
        raise CheckError(f"{what}: {'; '.join(fault.message for fault in faults)}.")

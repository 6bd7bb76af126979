"""The arm's real driver and its wired twin, stepped in turn on the twin's clock."""

import contextlib
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from realward.rehearsal.lockstep import stacked
from realward_hardware.channels import Array, Values
from realward_hardware.chunks import ChunkPlayer
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import TWIN, Calibration
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.manifest import Manifest
from realward_hardware.robots.arm import HOME, IMAGE_PREFIX, JOINT_POSITION, JOINT_TARGET
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.supervisor import Mode
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from realward_sim.arm.twin.so101 import ArmTwin

CONNECT_SECONDS, ROUTE_SECONDS = 0.1, 60.0
RETRY_SECONDS = 0.5  # more, for servos whose first replies were lost
Infer = Callable[[Values], Values]
"""From the images and the joints to a chunk."""


@dataclass(frozen=True)
class Episode:
    """One attempt, with a row in `log` for each tick: the twin's truth, and the queue's state."""

    log: dict[str, Array]  # has `target`, `queued`, `join` and `dry`
    stop: str  # why the supervisor ended it, if it did

    @property
    def success(self) -> bool:
        """Whether the instruction had been carried out at the last tick."""
        return bool(self.log["success"][-1])


class ArmLockstep:
    """The real driver, talking to the twin's servos through a pseudo-terminal."""

    def __init__(
        self,
        physics: ArmTwin,
        limits: ArmLimits | None = None,
        calibration: Calibration = TWIN,
        manifest: Manifest | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="realward-arm-"))
            self.twin = ArmSerialTwin(physics, Path(folder, "port"), calibration)
            stack.callback(self.twin.close)
            self.bus = Bus(str(self.twin.port), lambda: physics.time)
            self._unplug = stack.pop_all().close
        self.driver = So101Driver(self.bus, calibration, limits, manifest=manifest)
        self.target: Array | None = np.array(HOME)  # given to the driver on each `run`'s steps
        self.readings: dict[str, Array] = {}

    def __enter__(self) -> "ArmLockstep":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.close()
        self._unplug()

    @property
    def time(self) -> float:
        """The twin's clock, in seconds."""
        return self.twin.physics.time

    def step(self) -> None:
        """Step the driver once, and let its period pass."""
        self.readings |= self.driver.step()
        self.wait()

    def wait(self) -> None:
        """Let one period of the driver pass."""
        for _ in range(round(1 / self.driver.rate_hz / self.twin.period)):
            self.twin.step()

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """Send `target` on each step of the driver, for `seconds` or `until` it holds."""
        for _ in range(round(seconds * self.driver.rate_hz)):
            if until():
                return
            if self.target is not None:
                self.driver.receive({JOINT_TARGET.name: self.target})
            self.step()

    def arm(self) -> str:
        """Go to HOME. Returns why it could not, or nothing."""
        self.run(CONNECT_SECONDS)
        self.run(RETRY_SECONDS, lambda: not self.driver.status().blockers)
        if not (faults := self.driver.arm()):
            self.run(ROUTE_SECONDS, lambda: self.driver.status().mode is not Mode.RAMP)
            faults = self.driver.status().faults
        return faults[0].message if faults else ""

    def attempt(
        self, manifest: Manifest, infer: Infer | None, latency: float, seconds: float
    ) -> Episode:
        """One chunk is computed at a time, and takes `latency`.

        The arm holds still until the first, or throughout if there is no `infer`.
        """
        rate, began, rows = manifest.rate_hz, self.time, []
        player = ChunkPlayer(manifest.commands, rate, manifest.blend_steps)
        coming: Values | None = None
        late = math.ceil(latency * rate - 1e-9)  # ticks
        asked_at, target = -math.inf, np.array(self.driver.goal)
        for tick in range(math.ceil(seconds * rate)):
            now, join = tick / rate, False
            if coming is not None and tick - asked_at >= late:
                join, coming = player.add(coming, asked_at / rate, now), None
            if infer and coming is None and tick - asked_at >= manifest.decision_steps:
                frames = {IMAGE_PREFIX + name: image for name, image in self.twin.frames().items()}
                joints = {JOINT_POSITION.name: self.readings[JOINT_POSITION.name]}
                coming, asked_at = infer(frames | joints), tick
                if not late:
                    join, coming = player.add(coming, now, now), None
            command, waiting = player.command(now), tick < late or not infer
            if command or waiting:
                target = command[JOINT_TARGET.name] if command else target
                self.driver.receive({JOINT_TARGET.name: target})
            while self.time < began + (tick + 1) / rate - 1e-9:
                self.step()
            row = {"target": target, "queued": player.remaining(now), "join": join}
            if self.driver.goal is not None:  # the twin's own stands still for a lost packet
                row["joint_goal"] = self.driver.goal.copy()
            rows.append(self.twin.truth() | row | {"dry": not (command or waiting)})
            status = self.driver.status()
            if rows[-1]["success"] or status.mode is not Mode.ACTIVE:
                break
        stop = f"at {now:.1f} s, {status.faults[0].message}" if status.faults else ""
        return Episode(stacked(rows), stop)

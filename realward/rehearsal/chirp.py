"""Rehearses `realward-excite`: the same routine and driver, in lockstep with a twin."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from realward.rehearsal.mission import Mission, TwinMaker
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Channel
from realward_hardware.drivers import Driver
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.recording.writer import Recorder
from realward_hardware.robots import arm, go2
from realward_hardware.tools.chirp import Chirp, go2_chirp, so101_chirp
from realward_hardware.tools.excitation import Excitation
from realward_sim.interfaces import Evaluation, Plot, Series, Twin

Rig = tuple[Driver, Chirp, Callable[[], None]]
"""The last lets a period of the driver pass in the twin."""


class ChirpMission(Mission):
    scale: Annotated[float, Field(gt=0, le=1)]

    def open_recorder(self, path: str, manifest: Manifest) -> Recorder | None:
        channels: tuple[Channel, ...] = (arm.JOINT_POSITION, arm.JOINT_TARGET)
        if _robot_of(manifest) == "go2":
            from realward_hardware.drivers.go2.driver import Go2Driver, policy_target

            channels = (*Go2Driver.sensors, policy_target(manifest))
        return open_recorder(path, dataclasses.replace(manifest, checksums={}), channels, "driver")

    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        is_go2, twin, rows = _robot_of(bundle.manifest) == "go2", make_twin(0), []
        with contextlib.ExitStack() as stack:
            driver, chirp, wait = (
                self._go2(twin, bundle.manifest, stack) if is_go2 else self._so101(twin, stack)
            )
            routine = Excitation(driver, chirp, lambda: twin.time, recorder)
            while not routine.done:
                routine.step()
                if "joint_position" in routine.readings:
                    rows.append([twin.time, *routine.target, *routine.readings["joint_position"]])
                wait()
        names = go2.JOINTS[:3] if is_go2 else arm.JOINTS
        time, *columns = np.reshape(rows, (-1, 1 + 2 * len(chirp.centre))).T
        targets, angles = np.split(np.array(columns), 2)
        plots = [
            Plot(
                name, "time (s)", "rad", [Series("target", time, x, True), Series("angle", time, y)]
            )
            for name, x, y in zip(names, targets, angles, strict=False)
        ]
        metrics = {"chirp_seconds": min(routine.played, chirp.seconds), "seconds": twin.time}
        note = "The twin is a simulation. With record=true, realward identify can fit the file."
        failures = [routine.problem] if routine.problem else []
        return Evaluation(metrics, plots, None, failures, [note])

    def _go2(self, twin: Twin, manifest: Manifest, stack: contextlib.ExitStack) -> Rig:
        from realward.rehearsal.ros.loopback import spare_domains
        from realward_hardware.drivers.go2.driver import Go2Driver
        from realward_hardware.drivers.go2.network import LOOPBACK, Network
        from realward_sim.legged.twin.base import LeggedTwin
        from realward_sim.legged.twin.go2_dds import Go2DdsTwin

        if not isinstance(twin, LeggedTwin):
            raise InputError("The chirp needs the built-in kind of twin.")
        domain = spare_domains()[0]
        wired = stack.enter_context(contextlib.closing(Go2DdsTwin(twin, domain)))
        driver = Go2Driver(manifest, Network(LOOPBACK, domain), clock=lambda: twin.time)
        stack.callback(driver.close)

        def wait() -> None:
            for _ in range(int(1 / driver.rate_hz / wired.period)):
                wired.step()

        return driver, go2_chirp(self.scale), wait

    def _so101(self, twin: Twin, stack: contextlib.ExitStack) -> Rig:
        from realward.families.arm.lockstep import ArmLockstep
        from realward_sim.arm.twin.so101 import ArmTwin

        if not isinstance(twin, ArmTwin):
            raise InputError("The chirp needs the built-in kind of twin.")
        rig = stack.enter_context(ArmLockstep(twin))
        return rig.driver, so101_chirp(self.scale), rig.wait


def _robot_of(manifest: Manifest) -> str:
    if manifest.robot not in ("go2", "so101"):
        raise InputError(f"mission=chirp is for a go2 or an so101, not a {manifest.robot}.")
    try:
        if manifest.robot == "go2":
            import cyclonedds  # noqa: F401
    except ImportError as error:
        raise missing_extra("The Go2's chirp", "go2", error) from None
    return manifest.robot

"""Rehearses `realward-excite`: the same routine and driver, in lockstep with a twin."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from typing_extensions import override

from realward import registry
from realward.rehearsal.mission import Mission, TwinMaker
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Channel
from realward_hardware.drivers import Driver
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.recording.writer import Recorder
from realward_hardware.tools.chirp import Chirp
from realward_hardware.tools.excitation import Excitation
from realward_sim.interfaces import Evaluation, Plot, Series, Twin


class ChirpRig(ABC):
    """A robot's real driver, wired to its twin and running on the twin's clock."""

    plotted: ClassVar[tuple[str, ...]]  # the names of its first joints, or of all
    driver: Driver
    chirp: Chirp

    @abstractmethod
    def __init__(
        self, twin: Twin, manifest: Manifest, scale: float, closing: contextlib.ExitStack
    ) -> None: ...

    @staticmethod
    @abstractmethod
    def channels(manifest: Manifest) -> tuple[Channel, ...]:
        """What a recording of the chirp holds."""

    @abstractmethod
    def wait(self) -> None:
        """Let one period of the driver pass in the twin."""


class ChirpMission(Mission):
    """Sweep each joint through a range of frequencies, to make a log for `identify`."""

    subject = "Chirp with the gains of"  # it shows nothing of the policy's skill

    scale: Annotated[float, Field(gt=0, le=1)]

    @override
    def open_recorder(self, path: str, manifest: Manifest) -> Recorder | None:
        channels = _rig_for(manifest).channels(manifest)
        return open_recorder(path, dataclasses.replace(manifest, checksums={}), channels, "driver")

    @override
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        twin, rows = make_twin(0), []
        with contextlib.ExitStack() as closing:
            rig = _rig_for(bundle.manifest)(twin, bundle.manifest, self.scale, closing)
            routine = Excitation(rig.driver, rig.chirp, lambda: twin.time, recorder)
            while not routine.done:
                routine.step()
                if "joint_position" in routine.readings:
                    rows.append([twin.time, *routine.target, *routine.readings["joint_position"]])
                rig.wait()
        time, *columns = np.reshape(rows, (-1, 1 + 2 * len(rig.chirp.centre))).T
        targets, angles = np.split(np.array(columns), 2)
        plots = [
            Plot(
                name, "time (s)", "rad", [Series("target", time, x, True), Series("angle", time, y)]
            )
            for name, x, y in zip(rig.plotted, targets, angles, strict=False)
        ]
        metrics = {"chirp_seconds": min(routine.played, rig.chirp.seconds), "seconds": twin.time}
        note = "The twin is a simulation. With record=true, realward identify can fit the file."
        failures = [routine.problem] if routine.problem else []
        return Evaluation(metrics, plots, [], failures, [note])


def _rig_for(manifest: Manifest) -> type[ChirpRig]:
    rigs = {name: robot.chirp for name, robot in registry.merged("robots").items() if robot.chirp}
    if manifest.robot not in rigs:
        raise InputError(f"mission=chirp is for {' or '.join(sorted(rigs))}, not {manifest.robot}.")
    rig: type[ChirpRig] = registry.resolve(rigs[manifest.robot])
    return rig

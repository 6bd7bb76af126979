"""Matches a policy to a Crazyflie, and builds its controller app for a twin to fly.

Nothing in a bundle is ever executed, so the C is generated afresh from its graph.
"""

import dataclasses
import functools
import io
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from realward.artifacts.report.numbers import shown
from realward.artifacts.sources import Source
from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle, checksum
from realward_hardware.drivers.crazyflie.firmware import app, microcontroller
from realward_hardware.errors import CheckError, InputError
from realward_hardware.runtime import TOLERANCE, Network
from realward_sim.interfaces import Component
from realward_sim.interfaces.c_builder import find_compiler
from realward_sim.quadrotor.settings import QuadrotorSettings
from realward_sim.quadrotor.twin.board import CompiledApp

if TYPE_CHECKING:
    from realward.workflows.export import Export, ExportSettings

_STAND_INS = ("board.c", "stock_controller.c")


class CrazyflieFirmware:
    """The controller app that `export` writes, for the vehicle that its keys or the bundle name."""

    def __init__(self, source: Source, settings: "ExportSettings") -> None:
        stored = app.Build.of(source.content) if isinstance(source.content, Bundle) else None
        propellers, mass = settings.propellers, settings.mass
        if propellers is None:
            propellers = stored.propellers if stored else app.DEFAULT_PROPELLERS
            mass = stored.mass if stored and mass is None else mass
        self._build, self._proves = app.Build.choose(propellers, mass), settings.mcu
        robot = source.experiment.robot
        self.unfit = app.unfit(source.manifest) or untrained_for(robot, self._build)
        if self._proves and not self.unfit:
            microcontroller.require_tools()

    def add_to(self, export: "Export") -> None:
        """Adds `firmware/`. With `mcu=true`, also measures it on an emulated microcontroller."""
        files, manifest, found = export.files, export.manifest, export.evaluation
        build = self._build
        files |= app.app_files(manifest, files, build)
        found.notes.append(
            f"firmware/ is for a Crazyflie of {1000 * build.mass:g} g with {build.propellers} "
            "propellers. For another, set mass= and propellers=."
        )
        if not self._proves:
            return
        with np.load(io.BytesIO(files[TEST_VECTORS]), allow_pickle=False) as vectors:
            network = Network(files[NETWORK], manifest)
            proof = microcontroller.prove(files, build, manifest, network, dict(vectors))
        metrics = {f"mcu_{name}": value for name, value in dataclasses.asdict(proof).items()}
        found.metrics.update(metrics)
        found.failures.extend(
            f"{name} is {shown(metrics[name])}, over the limit of {shown(limit)}, "
            "so no bundle was written."
            for name, limit in ({"mcu_error": TOLERANCE} | microcontroller.BUDGET).items()
            if not metrics[name] < limit
        )


@dataclass(frozen=True)
class Sources:
    """The app's source files by their path in a bundle, generated afresh from its graph."""

    files: dict[str, bytes]
    build: app.Build
    period_ms: int

    @classmethod
    def of(cls, bundle: Bundle) -> "Sources":
        """Generates them for the vehicle that the bundle names, or else for the default one."""
        # ONNX takes most of a second to import, and a rehearsal of the graph needs none.
        from realward_policies.export.c_compiler import UnsupportedGraphError
        from realward_policies.export.c_source import to_c

        manifest, build = bundle.manifest, app.Build.of(bundle) or app.Build.choose()
        try:
            if reason := app.unfit(manifest):
                raise UnsupportedGraphError(reason)
            files = bundle.files | to_c(bundle.files[NETWORK], manifest)
        except UnsupportedGraphError as error:
            raise InputError(f"This policy cannot run on board a Crazyflie: {error}.") from None
        return cls(app.app_files(manifest, files, build), build, app.period_ms(manifest))

    def are_in(self, bundle: Bundle) -> bool:
        """Whether the bundle's own `firmware/` holds exactly these files."""
        stored = bundle.manifest.checksums
        return all(stored.get(name) == checksum(name, text) for name, text in self.files.items())

    def compile(self) -> CompiledApp:
        """Builds the app with this machine's C compiler, against a stand-in for the firmware."""
        compiler = find_compiler()
        if compiler is None:
            raise InputError("Flying the firmware app needs a C compiler. Install one, or set CC.")
        library = _library(tuple(self.files.items()), self.build, tuple(compiler))
        return CompiledApp(library, self.period_ms)


def compiled_app(bundle: Bundle) -> CompiledApp:
    """Generates and builds the controller app of a bundle, for a twin to fly."""
    return Sources.of(bundle).compile()


def untrained_for(robot: Component, build: app.Build) -> str | None:
    """Returns how the vehicle lies outside what the policy was trained on, if it does."""
    if not isinstance(robot, QuadrotorSettings):
        return f"it was trained on a robot of the kind {robot.kind!r}, whose mass is not known"
    (low, high), top = robot.mass, app.PROPELLERS[build.propellers].max_thrust
    if not low <= build.mass <= high:
        return (
            f"it was trained for {low:g} to {high:g} kg, and the vehicle has {build.mass:g} kg "
            "(weigh yours and set mass=, or train with a robot.mass that covers it)"
        )
    if top < (weakest := min(robot.max_thrust[0], robot.thrust_limit)):
        return (
            f"it was trained on rotors of {weakest:g} N or more, and {build.propellers} propellers "
            f"give {top:g} N (set propellers=, or train with a lower robot.max_thrust)"
        )
    return None


@functools.lru_cache(maxsize=4)
def _library(
    files: tuple[tuple[str, bytes], ...], build: app.Build, compiler: tuple[str, ...]
) -> bytes:
    with tempfile.TemporaryDirectory(prefix="realward-app-") as name:
        folder = Path(name)
        flags = app.lay_out_without_firmware(dict(files), build, folder)
        for source in _STAND_INS:
            (folder / source).write_bytes(app.packaged(f"stand_in/{source}"))
        sources = sorted(path.name for path in folder.glob("*.c"))
        command = [*compiler, *flags, "-O1", "-shared", "-fPIC", *sources, "-lm", "-o", "app.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CheckError(f"{compiler[0]} could not build the app:\n{done.stderr[-2000:]}")
        return (folder / "app.so").read_bytes()

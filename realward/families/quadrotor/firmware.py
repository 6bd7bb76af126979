"""Matches a policy to a Crazyflie, and builds its controller app for a twin to fly.

Nothing in a bundle is ever executed, so the C is generated afresh from its graph.
"""

import functools
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from realward_hardware.bundle import NETWORK, Bundle, checksum
from realward_hardware.drivers.crazyflie.firmware import app
from realward_hardware.errors import CheckError, InputError
from realward_policies.export.c_compiler import UnsupportedGraphError
from realward_policies.export.c_runner import find_compiler
from realward_policies.export.c_source import to_c
from realward_sim.interfaces import Component
from realward_sim.quadrotor.settings import QuadrotorSettings
from realward_sim.quadrotor.twin.board import CompiledApp

_STAND_INS = ("board.c", "stock_controller.c")


@dataclass(frozen=True)
class Sources:
    files: dict[str, bytes]
    build: app.Build
    period_ms: int

    @classmethod
    def of(cls, bundle: Bundle) -> "Sources":
        """For the vehicle that the bundle's firmware names, or else the default one."""
        manifest, build = bundle.manifest, app.Build.of(bundle) or app.Build.choose()
        try:
            if reason := app.unfit(manifest):
                raise UnsupportedGraphError(reason)
            files = bundle.files | to_c(bundle.files[NETWORK], manifest)
        except UnsupportedGraphError as error:
            raise InputError(f"This policy cannot run on board a Crazyflie: {error}.") from None
        return cls(app.app_files(manifest, files, build), build, app.period_ms(manifest))

    def are_in(self, bundle: Bundle) -> bool:
        stored = bundle.manifest.checksums
        return all(stored.get(name) == checksum(name, text) for name, text in self.files.items())

    def compile(self) -> CompiledApp:
        compiler = find_compiler()
        if compiler is None:
            raise InputError("Flying the firmware app needs a C compiler. Install one, or set CC.")
        library = _library(tuple(self.files.items()), self.build, tuple(compiler))
        return CompiledApp(library, self.period_ms)


def compiled_app(bundle: Bundle) -> CompiledApp:
    return Sources.of(bundle).compile()


def untrained_for(robot: Component, build: app.Build) -> str | None:
    """How the vehicle lies outside what the policy was trained on, if it does."""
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

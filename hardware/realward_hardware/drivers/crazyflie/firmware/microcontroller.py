"""Cross-compiles a controller app, and runs it on QEMU's STM32F405: the Crazyflie's chip."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from realward_hardware.channels import NEXT_STATE, STATE, Array, Values
from realward_hardware.drivers.crazyflie.firmware import AppMode, app
from realward_hardware.errors import CheckError, InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots.quadrotor import INPUTS
from realward_hardware.runtime import Network, disagreement

COMPILER, OBJCOPY, QEMU = "arm-none-eabi-gcc", "arm-none-eabi-objcopy", "qemu-system-arm"
BUDGET = {"mcu_flash_bytes": 128 * 1024, "mcu_ram_bytes": 8 * 1024, "mcu_instructions": 100_000}
TIMEOUT_SECONDS = 120
_CALIBRATION_INSTRUCTIONS = 1_000_000  # between the harness's two loops
# Code generation is as in the firmware's Makefile.
_FLAGS = (
    "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os -fno-math-errno "
    "-ffunction-sections -fdata-sections -Wl,--gc-sections -nostartfiles --specs=nano.specs"
)
# 16 ns an instruction is more than two of SysTick's ticks, so no instruction goes uncounted.
_MACHINE = "-M netduinoplus2 -icount shift=4 -semihosting -nodefaults -display none"


@dataclass(frozen=True)
class Proof:
    """What the emulated chip measured. The sizes include the harness, and so are upper bounds."""

    error: float  # the largest `disagreement` with ONNX Runtime
    flash_bytes: int
    ram_bytes: int  # with the stack
    stack_bytes: int
    instructions: int  # the most in one call of the controller, supervisor and policy included


def missing_tools() -> list[str]:
    """Return the names of the cross-compiler's and QEMU's programs that are not on PATH."""
    return [tool for tool in (COMPILER, OBJCOPY, QEMU) if not shutil.which(tool)]


def require_tools() -> None:
    """Raise InputError, with the packages to install, if any tool is missing."""
    if missing := missing_tools():
        raise InputError(
            f"The microcontroller check needs {', '.join(missing)}. On Debian or Ubuntu: "
            "apt install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm"
        )


def prove(
    files: Mapping[str, bytes],
    build: app.Build,
    manifest: Manifest,
    network: Network,
    vectors: Values,
) -> Proof:
    """Steps the app in `files` once for each row of a bundle's test `vectors`."""
    require_tools()
    rows = _rows(vectors, manifest)
    with tempfile.TemporaryDirectory(prefix="realward-mcu-") as name:
        folder = Path(name)
        flags = app.lay_out_without_firmware(files, build, folder)
        for source in ("harness.c", "stm32f405.ld"):
            (folder / source).write_bytes(app.packaged(f"qemu/{source}"))
        (folder / "rows.bin").write_bytes(_as_on_board(rows).astype("<f4").tobytes())
        sources = ["harness.c", "realward_supervisor.c", "realward_policy.c", "-lm"]
        _run([COMPILER, *flags, *_FLAGS.split(), "-Tstm32f405.ld", *sources, "-oapp.elf"], folder)
        _run([OBJCOPY, "-Obinary", "app.elf", "app.bin"], folder)
        _run([QEMU, *_MACHINE.split(), "-kernel", "app.elf"], folder)
        words = np.fromfile(folder / "results.bin", "<u4")
        flash_bytes = (folder / "app.bin").stat().st_size

    (short, long), (stack_bytes, static_bytes) = words[:2].tolist(), words[-2:].tolist()
    steps = words[2:-2].reshape(len(rows[STATE]), 6 + manifest.state_size)
    ticks_per_instruction = (long - short) / _CALIBRATION_INSTRUCTIONS
    if ticks_per_instruction < 2:
        raise CheckError(f"This {QEMU} does not count instructions on SysTick.")
    if (steps[:, 1] != AppMode.POLICY).any():
        raise CheckError("On the microcontroller, the app's supervisor stopped the policy.")
    top = app.PROPELLERS[build.propellers].max_thrust
    got = {"rotor_thrust": steps[:, 2:6].view("<f4") * top, NEXT_STATE: steps[:, 6:].view("<f4")}
    expected = network(rows)
    expected["rotor_thrust"] = np.minimum(expected["rotor_thrust"], top)
    return Proof(
        disagreement(manifest, got, expected),
        flash_bytes,
        static_bytes + stack_bytes,
        stack_bytes,
        round(int(steps[:, 0].max()) / ticks_per_instruction),
    )


def _rows(vectors: Values, manifest: Manifest) -> dict[str, Array]:
    """Every input of the app, with values for those that only its supervisor reads."""
    count = len(vectors["rotor_thrust"])
    moving = np.linspace(0, 1, count, dtype=np.float32)[:, None].repeat(3, axis=1)
    level = np.tile(np.array([1, 0, 0, 0], np.float32), (count, 1))
    rows = {c.name: vectors.get(c.name, moving if c.size == 3 else level).copy() for c in INPUTS}
    # Training has no floor, but the app does.
    places = rows["position"], rows["target_position"]
    depth = min(0.0, *(place[:, 2].min() for place in places))
    for place in places:
        place[:, 2] -= depth
    return rows | {STATE: vectors.get(STATE, np.zeros((count, manifest.state_size), np.float32))}


def _as_on_board(rows: Values) -> Array:
    firmware = {
        "orientation": rows["orientation"][:, [1, 2, 3, 0]],
        "angular_velocity": np.degrees(rows["angular_velocity"]),
    }
    return np.hstack([firmware.get(name, values) for name, values in rows.items()])


def _run(command: list[str], folder: Path) -> None:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CheckError(f"{command[0]} did not finish within {TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        raise CheckError(f"{command[0]} failed on the controller app:\n{done.stderr[-2000:]}")

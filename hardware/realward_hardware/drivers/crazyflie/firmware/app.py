"""Puts together the `firmware/` folder of a bundle, and builds of it that need no firmware."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path

from realward_hardware.bundle import NETWORK, Bundle
from realward_hardware.channels import require_channels
from realward_hardware.drivers.crazyflie.firmware import FOLDER, PROTOCOL, limit_parameters
from realward_hardware.errors import InputError, suggest
from realward_hardware.manifest import Manifest
from realward_hardware.robots.quadrotor import GRAVITY, quadrotor
from realward_hardware.safety.quadrotor import FlightLimits

BUILD = f"{FOLDER}build.json"
MIN_THRUST_TO_WEIGHT = 1.25  # with less, there is nothing left to steer with
_TEMPLATES = ("Makefile", "Kbuild", "app-config", "src/Kbuild")
_SOURCES = ("src/realward_app.c", "src/realward_supervisor.c", "src/realward_supervisor.h")


@dataclass(frozen=True)
class Propellers:
    """A propeller variant's build options and thrust, from the firmware's platform_defaults_*.h."""

    options: tuple[str, ...]  # of Kconfig; the first tells this variant from the others
    min_thrust: float  # N a rotor: the firmware turns less into none
    max_thrust: float  # N a rotor, at a normalised force of 1
    stock_mass: float  # kg


_BRUSHLESS = ("PLATFORM_CF21BL", "MOTORS_REQUIRE_ARMING", "MOTORS_ESC_PROTOCOL_DSHOT")
DEFAULT_PROPELLERS = "2.1+"
PROPELLERS = {
    "2.1+": Propellers(("CRAZYFLIE_21_PLUS",), 0.012818, 0.12, 0.029),
    "legacy": Propellers(("CRAZYFLIE_LEGACY_PROPELLERS",), 0.012818, 0.12, 0.029),
    "thrust_upgrade": Propellers(("CRAZYFLIE_THRUST_UPGRADE_KIT",), 0.019226, 0.18, 0.0325),
    "brushless": Propellers(_BRUSHLESS, 0.021363, 0.20, 0.0393),
}


@dataclass(frozen=True)
class Build:
    """The vehicle that an app is for."""

    propellers: str
    mass: float  # kg, with battery and decks

    @classmethod
    def choose(cls, propellers: str = DEFAULT_PROPELLERS, mass: float | None = None) -> "Build":
        """Return the build for these propellers and a mass in kg, by default the stock one."""
        if propellers not in PROPELLERS:
            raise InputError(
                f"There are no propellers {propellers!r}. {suggest(propellers, PROPELLERS)}"
            )
        variant = PROPELLERS[propellers]
        mass = variant.stock_mass if mass is None else mass
        heaviest = 4 * variant.max_thrust / GRAVITY / MIN_THRUST_TO_WEIGHT
        if not 0.02 <= mass <= heaviest:
            raise InputError(
                f"mass={mass:g} is not between 0.02 and {heaviest:.4f} kg, the most that "
                f"propellers={propellers} can fly with thrust to spare. Is it in kilograms?"
            )
        return cls(propellers, mass)

    @classmethod
    def of(cls, bundle: Bundle) -> "Build | None":
        """What the bundle's firmware is for, if it has any."""
        if BUILD not in bundle.files:
            return None
        try:
            return cls.choose(**json.loads(bundle.files[BUILD]))
        except (TypeError, ValueError) as error:
            raise InputError(f"{bundle.folder / BUILD} is malformed: {error}") from None

    @property
    def id(self) -> int:
        """The number that an app of this build reports as realward.build."""
        return _id(f"{self.propellers} {self.mass:.6f}".encode())


def policy_id(files: Mapping[str, bytes]) -> int:
    """What an app reports as realward.policy. `files` are those of its bundle."""
    return _id(files[NETWORK])


def _id(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:4], "big")


def unfit(manifest: Manifest) -> str | None:
    """Why the app cannot run this policy, or nothing if it can."""
    if manifest.robot_family != "quadrotor" or not str(manifest.robot).startswith("crazyflie"):
        return f"it is for the robot {manifest.robot!r}, not a Crazyflie"
    if any(len(channel.shape) > 1 for channel in manifest.outputs):
        return "its output is an action chunk, and the app takes one command a step"
    if not (1000 / manifest.rate_hz).is_integer():
        return f"its rate of {manifest.rate_hz:g} Hz does not divide the firmware's 1000 Hz"
    robot = quadrotor("crazyflie", 1.0)
    try:
        require_channels(manifest.inputs, robot.inputs, "a Crazyflie")
        require_channels(manifest.outputs, robot.outputs, "a Crazyflie")
    except InputError as error:
        return f"its channels do not fit ({error})"
    return None


def period_ms(manifest: Manifest) -> int:
    """Return the policy's period, in the firmware's ticks of 1 ms."""
    return round(1000 / manifest.rate_hz)


def app_files(manifest: Manifest, files: Mapping[str, bytes], build: Build) -> dict[str, bytes]:
    """The app by path in the bundle. `files` has the policy's graph and its C."""
    app = {name: packaged(f"crazyflie/{name}") for name in _TEMPLATES + _SOURCES}
    app |= {f"src/realward_policy.{end}": files[f"c/realward_policy.{end}"] for end in "ch"}
    options = [f"{name}=y" for name in PROPELLERS[build.propellers].options]
    options += ["MODIFY_CF_MASS=y", f"MODIFIED_CF_MASS={round(build.mass * 1e6)}"]
    app["app-config"] += "".join(f"CONFIG_{option}\n" for option in options).encode()
    app["src/realward_config.h"] = _config_header(manifest, policy_id(files), build).encode()
    described = (json.dumps(asdict(build), indent=2) + "\n").encode()
    return {FOLDER + name: content for name, content in app.items()} | {BUILD: described}


def _config_header(manifest: Manifest, policy: int, build: Build) -> str:
    limits = ", ".join(f"{value!r}f" for value in limit_parameters(FlightLimits()).values())
    inputs = " ".join(f"DO({channel.name})" for channel in manifest.inputs)
    return f"""\
/* Generated by Realward. Do not edit: export again. */
#pragma once

#define REALWARD_PROTOCOL {PROTOCOL}
#define REALWARD_POLICY_ID {policy:#010x}u
#define REALWARD_BUILD_ID {build.id:#010x}u
#define REALWARD_POLICY_PERIOD_MS {period_ms(manifest)}u
#define REALWARD_MASS {build.mass:.6f}f /* kg */
#define REALWARD_DEFAULT_LIMITS {{{limits}}}
#define REALWARD_EACH_INPUT(DO) {inputs}

#ifdef CONFIG_{PROPELLERS[build.propellers].options[0]}
#define REALWARD_PROPELLERS_CONFIGURED 1
#else
#define REALWARD_PROPELLERS_CONFIGURED 0
#endif
"""


def packaged(name: str) -> bytes:
    """One of this package's files, with LF line ends however it was checked out."""
    return (resources.files(__package__) / name).read_bytes().replace(b"\r\n", b"\n")


def lay_out_without_firmware(app: Mapping[str, bytes], build: Build, folder: Path) -> list[str]:
    """Write the app's sources and stand-in headers to `folder`. Returns the compiler's flags."""
    for name, content in app.items():
        if name.startswith(FOLDER) and name.endswith((".c", ".h")):
            (folder / Path(name).name).write_bytes(content)
    (folder / "stand_in.h").write_bytes(packaged("stand_in/stand_in.h"))
    for header in re.findall(r'#include "(\w+\.h)"', app[FOLDER + _SOURCES[0]].decode()):
        if not (folder / header).exists():
            (folder / header).write_text('#include "stand_in.h"\n', encoding="utf-8")
    variant = PROPELLERS[build.propellers]
    return [
        "-std=gnu11",
        f"-DTHRUST_MIN={variant.min_thrust}f",
        f"-DTHRUST_MAX={variant.max_thrust}f",
        *(f"-DCONFIG_{option}" for option in variant.options),
    ]

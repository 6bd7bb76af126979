"""`realward doctor`: tries each part on this machine, and says how to get what is missing."""

import importlib
import os
import platform
from collections.abc import Callable, Sequence
from importlib import metadata

from realward import __version__
from realward_hardware.errors import CheckError, InputError, missing_library


class UnavailableError(Exception):
    """An optional part is absent. The message says how to get it."""


def _torch() -> str:
    import torch

    return f"{torch.__version__}, using {torch.get_num_threads()} of {os.cpu_count()} cores"


def _gpu() -> str:
    import torch

    if not torch.backends.cuda.is_built():
        raise UnavailableError(
            "this torch is a CPU build; device=cuda needs a CUDA build and a GPU"
        )
    if not torch.cuda.is_available():
        raise UnavailableError("torch finds no NVIDIA GPU and driver; device=cpu works without")
    return ", ".join(torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count()))


def _warp() -> str:
    import torch

    from realward_sim.engines.warp_engine import warp_device

    return f"{metadata.version('warp-lang')} on {warp_device(torch.device('cpu')).name}"


def _mujoco() -> str:
    import mujoco

    mujoco.MjModel.from_xml_string("<mujoco/>")
    return str(mujoco.__version__)


def _onnx_runtime() -> str:
    from realward.experiment.catalogue import pretrained
    from realward_hardware.bundle import Bundle
    from realward_hardware.runtime import checked_network

    for folder in pretrained().values():
        checked_network(Bundle.load(folder))
    return f"{metadata.version('onnxruntime')}; the pretrained bundles match their test vectors"


def _c_compiler() -> str:
    from realward_policies.export.c_runner import find_compiler

    if compiler := find_compiler():
        return " ".join(compiler)
    raise UnavailableError("export leaves out C; install gcc or clang, or set CC")


def _ros() -> str:
    from realward.rehearsal.ros import require_ros

    try:
        require_ros()
    except InputError as error:
        raise UnavailableError(f"for rehearse ros=true. {error}") from None
    return os.environ.get("ROS_DISTRO") or f"wheels of rclpy {metadata.version('ros-rclpy')}"


def _library(name: str, extra: str) -> Callable[[], str]:
    def check() -> str:
        try:
            return f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            raise _needs(extra) from None

    return check


def _compiled(name: str, extra: str) -> Callable[[], str]:
    """Only an import shows whether the system has the libraries that the module links to."""

    def check() -> str:
        try:
            return f"{name} {importlib.import_module(name).__version__}"
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            raise _needs(extra) from None

    return check


def _needs(extra: str) -> UnavailableError:
    return UnavailableError(f"in the checkout: pip install '.[{extra}]'")


def _microcontroller() -> str:
    from realward_hardware.drivers.crazyflie.firmware.microcontroller import missing_tools

    if missing := missing_tools():
        raise UnavailableError(f"export mcu=true needs {', '.join(missing)}")
    return "the Arm compiler and QEMU"


def _carla() -> str:
    """It contacts no server, and starts none."""
    from realward_sim.driving.carla.launcher import ROOT, installed_script

    client = _library("carla", "carla")()
    try:
        script = installed_script()
    except InputError as error:
        raise UnavailableError(f"{client} can attach to a server, but {error}") from None
    return f"{client}; " + (f"starts {script}" if script else f"set {ROOT}, or give sim.servers")


def _isaac_lab() -> str:
    """It imports nothing of Isaac Lab, since 2.3 would start Isaac Sim."""
    from realward_sim.isaac.launch import is_installed

    if not is_installed():
        raise UnavailableError("install Realward in Isaac Lab's environment: docs/isaaclab.md")
    return "installed; sim=isaaclab starts it"


CHECKS: dict[str, Callable[[], str]] = {
    "torch": _torch,
    "GPU": _gpu,
    "Warp": _warp,
    "MuJoCo": _mujoco,
    "ONNX Runtime": _onnx_runtime,
    "C compiler": _c_compiler,
    "MCU check": _microcontroller,
    "ROS 2": _ros,
    "CARLA": _carla,
    "Isaac Lab": _isaac_lab,
    "CommonRoad": _library("commonroad-io", "commonroad"),
    "Terrain scans": _compiled("open3d", "scan"),
    "PyBullet twin": _library("pybullet", "pybullet"),
    "Go2 driver": _library("cyclonedds", "go2"),
    "Crazyflie": _library("cflib", "crazyflie"),
    "Arm": _compiled("av", "arm"),
    "VLM and CLIP": _library("peft", "vlm"),
}


def run(overrides: Sequence[str]) -> None:
    print(f"Realward {__version__}, Python {platform.python_version()}, {platform.platform()}")
    broken = []
    for name, check in CHECKS.items():
        try:
            status, detail = "ok", check()
        except UnavailableError as absent:
            status, detail = "absent", str(absent)
        except Exception as error:  # a broken installation can fail in any way
            if library := missing_library(error):
                status, detail = "absent", f"needs {library}"
            else:
                status, detail = "BROKEN", f"{type(error).__name__}: {error}"
                broken.append(name)
        print(f"  {status:<7} {name:<13} {detail}")
    if any(metadata.distributions(name="realward-hardware")):
        print(
            "Warning: realward-hardware is installed beside realward, and both own the same files. "
            "Uninstall both, then install one."
        )
    if broken:
        raise CheckError(f"Broken: {', '.join(broken)}. Install Realward again (make install).")

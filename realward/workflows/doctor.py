"""`realward doctor`: tries each part on this machine, and says how to get what is missing."""

import os
import platform
from collections.abc import Mapping
from importlib import metadata

from realward import registry
from realward.experiment.keys import Keys
from realward.families import Ref
from realward.installation import UnavailableError, library
from realward.version import __version__
from realward_hardware.errors import CheckError, InputError, missing_library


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
    from realward_sim.interfaces.c_builder import find_compiler

    if compiler := find_compiler():
        return " ".join(compiler)
    raise UnavailableError("export leaves out C; install gcc or clang, or set CC")


def _vector_path() -> str:
    from realward_sim.interfaces import native

    if reason := native.why_unavailable():
        raise UnavailableError(f"training takes the slower paths of Warp and torch: {reason}")
    return native.describe()


def _ros() -> str:
    from realward.rehearsal.ros import require_ros

    try:
        require_ros()
    except InputError as error:
        raise UnavailableError(f"for rehearse ros=true. {error}") from None
    return os.environ.get("ROS_DISTRO") or f"wheels of rclpy {metadata.version('ros-rclpy')}"


def _isaac_lab() -> str:
    """It imports nothing of Isaac Lab, since 2.3 would start Isaac Sim."""
    from realward_sim.isaac.launch import is_installed

    if not is_installed():
        raise UnavailableError("install Realward in Isaac Lab's environment: docs/isaaclab.md")
    return "installed; sim=isaaclab starts it"


CHECKS: dict[str, Ref] = {
    "torch": _torch,
    "GPU": _gpu,
    "Warp": _warp,
    "MuJoCo": _mujoco,
    "ONNX Runtime": _onnx_runtime,
    "C compiler": _c_compiler,
    "Vector path": _vector_path,
    "Matrices": "realward_policies.kernels.arithmetic:describe",
    "ROS 2": _ros,
    "Isaac Lab": _isaac_lab,
    "VLM and CLIP": library("peft", "vlm"),
}


def parse(keys: Keys) -> dict[str, Ref]:
    """The checks to make, by heading: the core's, and then each family's."""
    return CHECKS | registry.merged("checks")


def run(checks: Mapping[str, Ref]) -> None:
    """Print a line for each part. Raises CheckError if one, or an installed plugin, is broken."""
    print(f"Realward {__version__}, Python {platform.python_version()}, {platform.platform()}")
    broken = []
    for name, check in checks.items():
        try:
            status, detail = "ok", registry.resolve(check)()
        except UnavailableError as absent:
            status, detail = "absent", str(absent)
        except Exception as error:  # a broken installation can fail in any way
            if lacking := missing_library(error):
                status, detail = "absent", f"needs {lacking}"
            else:
                status, detail = "BROKEN", f"{type(error).__name__}: {error}"
                broken.append(name)
        print(f"  {status:<7} {name:<13} {detail}")
    for name, reason in (plugins := registry.broken_plugins()).items():
        print(f"  {'BROKEN':<7} plugin {name}: {reason}")
    if any(metadata.distributions(name="realward-hardware")):
        print(
            "Warning: realward-hardware is installed beside realward, and both own the same files. "
            "Uninstall both, then install one."
        )
    if broken:
        raise CheckError(f"Broken: {', '.join(broken)}. Install Realward again (make install).")
    if plugins:
        raise CheckError(f"Broken plugins: {', '.join(plugins)}. Mend or uninstall them.")

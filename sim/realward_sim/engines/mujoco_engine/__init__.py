"""One batched MuJoCo engine with two back ends, so that a task is written once."""

import mujoco
import torch

from realward_hardware.errors import InputError
from realward_sim.engines.mujoco_engine.engine import Engine

__all__ = ["Engine", "back_end_for", "make_engine"]


def back_end_for(sim: str, device: torch.device) -> str:
    """Return the back end for `sim=` on a device, or raise InputError if they do not fit."""
    if sim == "auto":
        return "mujoco_warp" if device.type == "cuda" else "mujoco"
    if sim not in ("mujoco", "mujoco_warp"):
        raise InputError(f"This task does not run on sim={sim}. Use mujoco or mujoco_warp.")
    if sim == "mujoco" and device.type != "cpu":
        raise InputError(f"sim=mujoco runs on a CPU only. With device={device}, use mujoco_warp.")
    return sim


def make_engine(back_end: str, model: mujoco.MjModel, worlds: int, device: torch.device) -> Engine:
    """Return `worlds` copies of a model on the back end `mujoco` or `mujoco_warp`."""
    if back_end == "mujoco":
        from realward_sim.engines.mujoco_engine.cpu import CpuEngine

        return CpuEngine(model, worlds)
    from realward_sim.engines.mujoco_engine.gpu import WarpEngine

    return WarpEngine(model, worlds, device)

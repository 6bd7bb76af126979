"""The two interpolations by which a config file gives a size for a CPU and another for GPUs.

They are ordinary values, so a later file or a typed key replaces them, and a run stores the result.
"""

import os
from typing import Any

from omegaconf import DictConfig, OmegaConf


def register() -> None:
    """Make `${sized:CPU,EACH_GPU}` and `${scaled:STEPS,WORLDS}` known to OmegaConf."""
    OmegaConf.register_new_resolver("sized", _sized, replace=True)
    OmegaConf.register_new_resolver("scaled", _scaled, replace=True)


def _sized(on_cpu: int, on_each_gpu: int, *, _root_: DictConfig) -> int:
    """A total over the workers, of which each GPU gets a full share."""
    workers = int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    return on_each_gpu * workers if _on_gpu(_root_) else on_cpu


def _scaled(steps: int, for_worlds: int, *, _root_: DictConfig) -> int:
    """On a GPU, `steps` grow with `algo.num_envs` beyond `for_worlds`, to keep the iterations."""
    worlds: Any = OmegaConf.select(_root_, "algo.num_envs") if _on_gpu(_root_) else None
    # A value that is no count is refused later, under its own name.
    return max(steps, steps * worlds // for_worlds) if isinstance(worlds, int) else steps


def _on_gpu(config: DictConfig) -> bool:
    return str(config.get("device")).startswith("cuda")

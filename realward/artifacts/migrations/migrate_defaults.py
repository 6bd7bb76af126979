"""Fills in the keys that were added while the format had version 1, with their earlier effect."""

from typing import Any

from realward.artifacts.migrations import StoredConfig
from realward_sim.interfaces import StateTree

_IDLE_CLIP_MODEL = {
    "model": None,
    "device": "cpu",
    "picture_size": None,
    "service": {
        "batch_size": 8,
        "batch_timeout": 0.01,
        "queue_size": 8,
        "deadline": 300.0,
        "threads": 1,
        "niceness": 10,
        "workers": 1,
    },
}
_BY_KIND: dict[str, dict[str, Any]] = {
    "algo=ppo": {"algo.distribution": "gaussian"},
    **{f"algo={kind}": {"algo.memory_steps": 16} for kind in ("td3", "sac", "guided_sac", "drq")},
    "algo=srl": {"algo.memory_steps": 16, "algo.blend_steps": 0},
    "teacher=remote": {"teacher.max_tokens": None, "teacher.request": {}},
}


def config_to_v2(config: StoredConfig) -> None:
    """Adds `init`, `precision`, the teacher, and the later keys of the learner and the teacher."""
    config.fill({"init": None, "precision": "float32", "teacher.kind": "none"})
    if config.get("teacher.clip") is None:
        config.set("teacher.clip", _IDLE_CLIP_MODEL)
    for group in ("algo", "teacher"):
        config.fill(_BY_KIND.get(f"{group}={config.get(f'{group}.kind')}", {}))


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Adds the teachers' empty state to a checkpoint from before there were teachers."""
    state.setdefault("teachers", {})

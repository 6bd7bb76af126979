"""Helps a family's step to give saved worlds the state that terms carry."""

from collections.abc import Iterator
from typing import Any

import torch

from realward.artifacts.migrations.stored_config import StoredConfig
from realward_sim.interfaces import StateTree

CUDA_GENERATOR_BYTES = 16  # a seed and an offset


def add_term_state(state: StateTree, config: StoredConfig) -> list[StateTree]:
    """Give each worker's saved environment an unused `terms`, and return those environments."""
    is_cuda = str(config.get("device")).startswith("cuda")
    holders = list(_holders([state["learner"], *state.get("workers", [])]))
    for holder in holders:
        unused = torch.zeros(CUDA_GENERATOR_BYTES, dtype=torch.uint8)
        holder["env"]["terms"] = {
            "env_steps": holder["env"].pop("env_steps", holder["env_steps"]),
            "random": unused if is_cuda else torch.Generator().get_state(),
            "commands": {},
            "memories": [],
            "changes": "{}",
        }
    return [holder["env"] for holder in holders]


def _holders(nodes: Any) -> Iterator[StateTree]:
    for node in nodes:
        if isinstance(node, dict) and isinstance(node.get("env"), dict) and "env_steps" in node:
            yield node
        elif isinstance(node, dict):
            yield from _holders(node.values())

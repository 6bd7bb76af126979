"""Fills in the keys that were added while the format had version 1, with their earlier effect."""

from realward.artifacts.migrations import StoredConfig


def config_to_v2(config: StoredConfig) -> None:
    """Adds the flow deck, switched off."""
    if config.get("task.kind") == "quadrotor":
        config.fill({"task.flow_deck": {"enabled": False, "drift": 0.01, "lag": [0.02, 0.08]}})

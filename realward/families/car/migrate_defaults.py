"""Fills in the keys that were added while the format had version 1, with their earlier effect."""

from realward.artifacts.migrations import StoredConfig


def config_to_v2(config: StoredConfig) -> None:
    """Gives each style of learned traffic full caution."""
    if config.get("task.kind") == "traffic":
        for style in config.get("task.styles").values():
            style.setdefault("caution", 1.0)

"""Fills in the keys that were added while the format had version 1, with their earlier effect."""

from realward.artifacts.migrations import StoredConfig


def config_to_v2(config: StoredConfig) -> None:
    """Stops the gait as soon as the command ends, and keeps the model's friction and armature."""
    if config.get("task.kind") == "legged":
        config.fill({"task.gait.linger": 0.0})
        config.fill({f"task.randomisation.{key}": None for key in ("joint_friction", "armature")})

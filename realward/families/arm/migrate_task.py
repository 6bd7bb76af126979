"""Version 2 lists a task's terms in tables, and saves the state that they carry."""

from realward.artifacts.migrations import StoredConfig
from realward.artifacts.migrations.saved_worlds import add_term_state
from realward_sim.interfaces import StateTree

_TABLES: dict[str, object] = {
    "task.reward": {"success": 1.0},
    "task.terminations": {"carried_out": {}},
    "task.events": {},
    "task.commands": {},
    "task.curriculum": {},
    "task.sensors": {},
    "task.left_out": [],
}


def config_to_v2(config: StoredConfig) -> None:
    """List the terms that version 1 always ran."""
    if config.get("task.kind") == "arm":
        config.fill(_TABLES)


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Add the terms' state to the saved worlds."""
    if config.get("task.kind") == "arm":
        for env in add_term_state(state, config):
            env["reward"] = env["success"].float()

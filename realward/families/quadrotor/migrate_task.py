"""Version 2 lists a task's terms in tables, and saves the state that they carry.

A key that was added while the format had version 1 gets the value of its earlier effect.
"""

from realward.artifacts.migrations import StoredConfig
from realward.artifacts.migrations.saved_worlds import add_term_state
from realward_sim.interfaces import StateTree

_TABLES: dict[str, object] = {
    "task.terminations": {"off_target": {}, "runaway": {}},
    "task.events": {"disturbance": {}},
    "task.commands": {"target_position": {}},
    "task.sensors": {
        "position": {},
        "orientation": {},
        "linear_velocity": {},
        "angular_velocity": {},
    },
    "task.left_out": [],
}
_ADDED = {"task.flow_deck": {"enabled": False, "drift": 0.01, "lag": [0.02, 0.08]}}


def config_to_v2(config: StoredConfig) -> None:
    """List the terms that version 1 always ran."""
    if config.get("task.kind") == "quadrotor":
        config.fill(_TABLES | _ADDED)


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Add the terms' state to the saved worlds."""
    if config.get("task.kind") == "quadrotor":
        add_term_state(state, config)

"""Version 2 lists a task's terms in tables, and saves the state that they carry.

A key that was added while the format had version 1 gets the value of its earlier effect.
"""

from realward.artifacts.migrations import StoredConfig
from realward.artifacts.migrations.saved_worlds import add_term_state
from realward_sim.interfaces import StateTree

_TABLES: dict[str, object] = {
    "task.reward.completion": 1.0,
    "task.terminations": {
        name: {}
        for name in (
            *("collisions_vehicle", "collisions_pedestrian", "collisions_layout", "red_light"),
            *("stop_infraction", "route_dev", "vehicle_blocked", "arrived"),
        )
    },
    "task.events": {"hazards": {}},
    "task.commands": {},
    "task.curriculum": {},
    "task.sensors": {"speed": {}, "actors": {}},
    "task.left_out": [],
}


def config_to_v2(config: StoredConfig) -> None:
    """List the terms that version 1 always ran, and give learned traffic full caution."""
    if config.get("task.kind") in ("driving", "traffic"):
        config.fill(_TABLES)
    if config.get("task.kind") == "traffic":
        for style in config.get("task.styles").values():
            style.setdefault("caution", 1.0)


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Add the terms' state to the saved worlds."""
    if config.get("task.kind") == "driving":
        add_term_state(state, config)

"""Version 2 lists a task's terms in tables, and saves the state that they carry.

A key that was added while the format had version 1 gets the value of its earlier effect.
"""

from realward.artifacts.migrations import StoredConfig
from realward.artifacts.migrations.saved_worlds import add_term_state
from realward_sim.interfaces import StateTree

_TABLES: dict[str, object] = {
    "task.terminations": {"toppled": {}, "too_low": {}, "left_tile": {}},
    "task.events": {"pushes": {}},
    "task.commands.velocity_command": {},
    "task.curriculum": {"terrain": {}},
    "task.sensors": {
        name: {}
        for name in (
            "orientation",
            "angular_velocity",
            "joint_position",
            "joint_velocity",
            "height_scan",
        )
    },
    "task.left_out": [],
}
_ADDED = {
    "task.gait.linger": 0.0,  # the gait stopped as soon as the command ended
    "task.randomisation.joint_friction": None,  # always the model's own, as was the armature
    "task.randomisation.armature": None,
}


def config_to_v2(config: StoredConfig) -> None:
    """List the terms that version 1 always ran."""
    if config.get("task.kind") == "legged":
        config.fill(_TABLES | _ADDED)


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Add the terms' state to the saved worlds."""
    if config.get("task.kind") == "legged":
        for env in add_term_state(state, config):
            task = env["task"]
            env["terms"] |= {
                "random": env.pop("random"),
                "commands": {"velocity_command": task.pop("command")},
                "steps": task.pop("step"),
                "step_limits": task.pop("step_limit"),
            }

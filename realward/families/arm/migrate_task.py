"""Version 2 lists a task's terms in tables, and saves the state that they carry.

A key that was added while the format had version 1 gets the value of its earlier effect.
"""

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
_SERVOS = ("stiffness_gain", "damping_gain", "friction", "armature", "delay")
_ADDED = {
    "task.sentence": None,
    "task.requests": None,  # a dataset's sentences were not noted
    "task.randomise.jaw": None,  # always open at the start
    "task.randomise.supply": None,  # always the rated voltage
    "task.randomise.servos": dict.fromkeys(_SERVOS),
}


def config_to_v2(config: StoredConfig) -> None:
    """List the terms that version 1 always ran, and take a dataset's zeros on trust as it did."""
    if config.get("task.kind") == "arm":
        config.fill(_TABLES | _ADDED)
    if "algo.recording" in config:
        config.fill({"algo.recording.assume_zeros": True})


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Add the terms' state to the saved worlds."""
    if config.get("task.kind") == "arm":
        for env in add_term_state(state, config):
            env["reward"] = env["success"].float()

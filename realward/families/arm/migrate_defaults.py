"""Fills in the keys that were added while the format had version 1, with their earlier effect."""

from realward.artifacts.migrations import StoredConfig

_SERVOS = ("stiffness_gain", "damping_gain", "friction", "armature", "delay")
_TASK = {
    "task.sentence": None,
    "task.requests": None,  # a dataset's sentences were not noted
    "task.randomise.jaw": None,  # always open at the start
    "task.randomise.supply": None,  # always the rated voltage
    "task.randomise.servos": dict.fromkeys(_SERVOS),
}


def config_to_v2(config: StoredConfig) -> None:
    """Leaves off what training did not vary, and takes a dataset's zeros on trust as it did."""
    if config.get("task.kind") == "arm":
        config.fill(_TASK)
    if "algo.recording" in config:
        config.fill({"algo.recording.assume_zeros": True})

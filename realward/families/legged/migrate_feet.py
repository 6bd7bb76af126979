"""Keeps a policy of 0.1.0 on the joints, pose and gains that it had on a user's own model.

That release left them to be found in the model, where other values may be found now. It is known
by having no record of its input files.
"""

import sys
from collections.abc import Mapping
from typing import Any

from realward.artifacts.migrations import StoredConfig
from realward.experiment.settings import typed
from realward_hardware.errors import InputError
from realward_sim.interfaces import EnvSpec, StateTree

_BUILT_IN_MODELS = ("go2", "g1")


def config_to_v2(config: StoredConfig) -> None:
    """Takes the joints, and if the feet have moved the pose and gains, from the action channel."""
    target = next((channel for channel in config.outputs if channel.name == "joint_target"), None)
    if target is None or not _is_affected(config):
        return
    config.set("robot.joints", list(target.labels))
    if _has_the_same_feet(config.get("robot")):
        return  # pose and gains are still worked out, so that they show a model that has changed
    config.set("robot.pose", list(target.default))
    config.set("robot.stiffness", list(target.stiffness))
    config.set("robot.damping", list(target.damping))
    print(
        f"Note: an earlier Realward may have placed the feet of {config.get('robot.model')} less "
        "exactly. The policy keeps the joints, pose and gains that it was trained with, and "
        "stands on the file's own feet from here on.",
        file=sys.stderr,
    )


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Keeps a network asymmetric: misplaced feet may have been all that hid its mirror image."""
    if _is_affected(config) and not EnvSpec.from_json(state["spec"]).mirrors:
        config.set("features.symmetric", False)


def _is_affected(config: StoredConfig) -> bool:
    is_own_model = config.get("robot.model") not in _BUILT_IN_MODELS
    return config.get("robot.kind") == "legged" and is_own_model and not config.records_inputs


def _has_the_same_feet(robot: Mapping[str, Any]) -> bool:
    from realward_sim.legged.feet import ends_in_own_sphere  # other robots need no MuJoCo
    from realward_sim.legged.robot import LeggedSettings

    try:
        skeleton = typed(LeggedSettings, robot, "robot").skeleton()
    except InputError:
        return False  # it may have moved; a command that needs it says what is wrong
    return all(ends_in_own_sphere(skeleton.links[leg[-1]]) for leg in skeleton.legs)

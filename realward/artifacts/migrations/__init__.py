"""Brings what an earlier Realward stored up to date as it is loaded. No file is rewritten."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from realward.experiment.settings import typed
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_sim.interfaces import EnvSpec, StateTree


def of_checkpoint(state: StateTree) -> StateTree:
    if "inputs" in state or not _has_own_legged_model(state["experiment"]):
        return state
    spec = EnvSpec.from_json(state["spec"])
    config = _with_robot_as_trained(state["experiment"], spec.actions)
    if not spec.mirrors:  # misplaced feet may have been all that made it lopsided
        config["features"] = {**config["features"], "symmetric": False}
    return {**state, "experiment": config}


def of_manifest(manifest: Manifest) -> Manifest:
    provenance = manifest.provenance
    if "inputs" in provenance or not _has_own_legged_model(provenance.get("config")):
        return manifest
    config = _with_robot_as_trained(provenance["config"], manifest.outputs)
    return dataclasses.replace(manifest, provenance={**provenance, "config": config})


def _has_own_legged_model(config: Any) -> bool:
    robot = config.get("robot") if isinstance(config, Mapping) else None
    if not isinstance(robot, Mapping) or robot.get("kind") != "legged":
        return False
    from realward_sim.legged.robot import BUILT_IN  # other robots need no MuJoCo

    return robot.get("model") not in BUILT_IN


def _with_robot_as_trained(config: Mapping[str, Any], actions: Sequence[Channel]) -> dict[str, Any]:
    """Such a config left joints, pose and gains to be found in the model, where others may be
    found now. The action channel has those of training."""
    target = next((channel for channel in actions if channel.name == "joint_target"), None)
    if target is None:
        return dict(config)
    robot = {**config["robot"], "joints": list(target.labels)}
    if not _has_the_same_feet(robot):
        drives = {"pose": target.default, "stiffness": target.stiffness, "damping": target.damping}
        robot |= {key: list(values) for key, values in drives.items()}
        print(
            f"Note: an earlier Realward may have placed the feet of {robot.get('model')} less "
            "exactly. The policy keeps the joints, pose and gains that it was trained with, and "
            "stands on the file's own feet from here on.",
            file=sys.stderr,
        )
    return {**config, "robot": robot}


def _has_the_same_feet(robot: Mapping[str, Any]) -> bool:
    """Then pose and gains are still worked out, so that they show a model that has changed."""
    from realward_sim.legged.feet import ends_in_own_sphere
    from realward_sim.legged.robot import LeggedSettings

    try:
        skeleton = typed(LeggedSettings, robot, "robot").skeleton()
    except InputError:
        return False  # it may have moved; a command that needs it says what is wrong
    return all(ends_in_own_sphere(skeleton.links[leg[-1]]) for leg in skeleton.legs)

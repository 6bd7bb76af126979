"""Turns a run of `sim=isaaclab` into a legged robot's policy, by translating Isaac Lab's terms."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from realward.artifacts import sources
from realward.experiment.keys import Keys
from realward.importing import isaac_descriptors, placement
from realward_hardware.errors import InputError
from realward_policies.policy import Policy
from realward_sim.legged.robot import BUILT_IN


class _Opaque(nn.Module):
    """A policy from `observation` to `action`, as the network stage of another."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.hidden_size = policy, policy.state_size

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        commands, hidden = self.policy({"observation": features}, hidden)
        return commands["action"], hidden


def for_export(source: sources.Source, keys: Keys) -> tuple[sources.Source, Keys, list[str]]:
    """Returns what to export, the keys that are left, and notes for the user.

    A velocity task is translated, and so is any other once a robot is named. The rest stay opaque.
    """
    policy, robot = source.content, keys.text("robot")
    assert isinstance(policy, Policy) and policy.spec.terms
    commands = [term.get("command") or {} for term in policy.spec.terms["observations"]["policy"]]
    walks = any("lin_vel_x" in (command.get("ranges") or {}) for command in commands)
    if robot == "none" or not (walks or robot):
        return source, keys.without("robot"), []
    own = placement.placement_keys(keys)
    translation, notes = _translated(source, policy, policy.spec.terms, own)
    return translation, keys.without(*placement.KEYS), notes


def _translated(
    source: sources.Source, policy: Policy, terms: Mapping[str, Any], keys: Keys
) -> tuple[sources.Source, list[str]]:
    if others := [channel.name for channel in policy.inputs if channel.name != "observation"]:
        raise InputError(f"The actor reads {others[0]}, which only the simulator has.")
    if policy.chunk_steps:
        raise InputError("A policy that gives sequences cannot be translated. Use robot=none.")
    description = isaac_descriptors.describe(terms)
    if (size := policy.inputs[0].size) != description.observation.size:
        raise InputError(
            f"The policy takes {size} values, but its terms add up to "
            f"{description.observation.size}: {description.observation.itemised()}."
        )
    if not keys.text("robot"):
        keys = keys.with_defaults({"robot": _robot_with(description.joint_names)})
    placed = placement.place(description, keys)
    trained = dict(source.manifest.provenance)
    provenance = {key: trained[key] for key in ("seed", "env_steps")}
    provenance["imported"] = {"config_format": "isaac_lab_run", "trained": trained["config"]}
    return placed.source(source.name, _Opaque(policy), provenance), placed.notes


def _robot_with(joints: Sequence[str]) -> str:
    for name in BUILT_IN:
        skeleton = placement.chosen_robot(Keys.of({"robot": name})).load().skeleton
        if {joint.name for joint in skeleton.joints} == set(joints):
            return name
    raise InputError(
        f"No built-in robot has the joints {', '.join(joints)}. Give robot=quadruped with "
        "robot.model=FILE, or robot=none for a bundle that takes Isaac Lab's own observation."
    )

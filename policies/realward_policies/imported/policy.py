"""Another trainer's network between our feature and action stages."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots import Robot
from realward_policies.action_map import ActionMap, ActionSettings
from realward_policies.features import VECTOR, Features
from realward_policies.imported.description import Description, Joint
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import EnvSpec, Tensors

_OFFSET = ActionSettings(map="offset")


def feature_settings(description: Description) -> FeatureSettings:
    """Returns the `features` config whose one term builds the described observation."""
    actor = {"imported": {"observation": description.observation.model_dump(mode="json")}}
    return FeatureSettings(actor=actor, critic={}, critic_sees_actor=True, action=_OFFSET)


def joints_of(description: Description, robot: Robot) -> list[Joint]:
    """Returns the described joints in the order of the robot's, which must be the same ones."""
    labels, described = robot.outputs[0].labels, {j.name: j for j in description.joints}
    if unknown := [name for name in described if name not in labels]:
        raise InputError(
            f"The policy drives {', '.join(unknown)}, which the robot {robot.name} does not have. "
            f"It has: {', '.join(labels)}."
        )
    if idle := [name for name in labels if name not in described]:
        raise InputError(f"The policy has no action for the robot's {', '.join(idle)}.")
    return [described[name] for name in labels]


class _JointActions(ActionMap):
    """The action that it remembers is clipped as in training, not to the joint's range. Only the
    target is held to that range."""

    order: Tensor

    def __init__(self, target: Channel, joints: list[Joint], order: list[int]) -> None:
        super().__init__((target,), _OFFSET)
        self.register_buffer("order", torch.tensor(order), persistent=False)
        self.centre = torch.tensor([joint.offset for joint in joints])
        self.scale = torch.tensor([joint.scale for joint in joints])
        self.action_low, self.action_high = torch.tensor([j.action_clip for j in joints]).T.clone()
        clip = torch.tensor([joint.target_clip for joint in joints]).T
        self.low, self.high = (bound.clamp(self.low, self.high) for bound in clip)

    def forward(self, action: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        return super().forward(action.index_select(1, self.order))


class ImportedPolicy(Policy):
    """`network` has a `hidden_size`, and takes (features, hidden) to (action, next hidden), as a
    `Network` does. The pose and gains are the description's, and the limits the robot's."""

    def __init__(self, description: Description, network: nn.Module, robot: Robot) -> None:
        nn.Module.__init__(self)
        joints = joints_of(description, robot)
        target = dataclasses.replace(
            robot.outputs[0],
            default=tuple(joint.pose for joint in joints),
            stiffness=tuple(joint.stiffness for joint in joints),
            damping=tuple(joint.damping for joint in joints),
        )
        self.robot = dataclasses.replace(robot, outputs=(target,))
        self.spec = EnvSpec(self.robot, description.rate_hz, robot.inputs, (target,))
        try:
            self.features = Features(self.spec, feature_settings(description).actor, "")
        except InputError as error:
            raise InputError(str(error).removeprefix(".imported: ")) from None
        if not self.features.channels:
            raise InputError("No observation term reads a sensor: the policy would be blind.")
        order = [description.joint_names.index(name) for name in target.labels]
        self.action_map = _JointActions(target, joints, order)
        self.network = network  # type: ignore[assignment]
        self.inputs, self.outputs = self.features.channels, (target,)
        self.state_size = self.features.memory_size + self.network.hidden_size

    @override
    def _act(self, features: Tensors, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(features[VECTOR], hidden)

    def manifest(self, provenance: Mapping[str, Any]) -> Manifest:
        """Returns the manifest of this policy's bundle, before any file has a checksum."""
        robot, channels = self.robot, (self.inputs, self.outputs)
        shape = (self.spec.rate_hz, *channels, self.state_size)
        return Manifest(robot.name, robot.family, *shape, provenance=provenance)

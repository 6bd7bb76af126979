"""A vision-language-action policy: a backbone, hidden layers, and a head of action tokens."""

import dataclasses
from typing import cast

import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import JOINT_POSITION, JOINT_TARGET
from realward_policies.encoders.backbone import VLASettings
from realward_policies.features import VECTOR
from realward_policies.heads.gaussian import GaussianSettings
from realward_policies.heads.tokens import ActionTokens
from realward_policies.network import Network
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import EnvSpec, Tensors

FEATURES = "features"
"""Among stored channels: the network's input, which is all that a frozen backbone needs kept."""


class VLAPolicy(Policy):
    """Gives a chunk of joint targets from cameras, an instruction and the joint angles."""

    ships_weights = True

    def __init__(self, spec: EnvSpec, features: FeatureSettings, model: VLASettings) -> None:
        # The network is built again below, once the backbone's size is known.
        super().__init__(spec, features, model, GaussianSettings(kind="gaussian"))
        if self.features.memory_size:
            raise InputError("A vision-language-action policy takes no feature with memory.")
        self.backbone, target = model.backbone(spec), spec.actions[0]
        self.feature_size = self.features.size + self.backbone.size
        shapes = {VECTOR: (self.feature_size,)}
        self.network = Network(model, shapes, lambda inputs: ActionTokens(inputs, target, model))
        read = {*self.features.channels, *self.backbone.channels, JOINT_POSITION}
        self.inputs = tuple(channel for channel in spec.observations if channel in read)
        self.chunk_steps, self.decision_steps = self.tokens.steps, model.decision_steps
        self.outputs = (dataclasses.replace(target, shape=(self.chunk_steps, target.size)),)
        self.exportable = self.backbone.exportable

    @property
    def tokens(self) -> ActionTokens:
        """The network's head."""
        return cast(ActionTokens, self.network.head)

    @override
    def forward(self, channels: Tensors, state: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        chunk = self.tokens.chunk(self.peaks(channels), channels[JOINT_POSITION.name])
        return {JOINT_TARGET.name: chunk}, state

    def perceive(self, channels: Tensors) -> Tensor:
        """The network's (batch, feature_size) input: the feature terms, then the backbone's."""
        if FEATURES in channels:
            return channels[FEATURES]
        own, _ = self.features(channels, channels[JOINT_POSITION.name][:, :0])
        return torch.cat([own[VECTOR], self.backbone(channels)], dim=1)

    def peaks(self, channels: Tensors) -> Tensor:
        """The most likely value of each token, as (batch, knots, joints)."""
        features = self.perceive(channels)
        return self.network({VECTOR: features}, features[:, :0])[0]

    @torch.no_grad()
    def perceive_all(self, channels: Tensors) -> Tensor:
        """Like `perceive`, for any number of rows, wherever they are kept."""
        rows, device = len(channels[JOINT_POSITION.name]), self.tokens.values.device
        return torch.cat(
            [
                self.perceive({c.name: channels[c.name][part].to(device) for c in self.inputs})
                for part in slices(rows, self.backbone.rows_at_once)
            ]
        )


def slices(rows: int, size: int) -> list[slice]:
    """Split `rows` into slices of at most `size`."""
    return [slice(start, start + size) for start in range(0, rows, size)]

"""The policy around a backbone, and what its three learners share."""

import dataclasses
from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import JOINT_POSITION, JOINT_TARGET
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import AlgoSettings, Learner, LearningRate
from realward_policies.networks import ModelSettings, Network
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.vla.backbone import VLASettings
from realward_policies.vla.tokens import ActionTokens
from realward_sim.interfaces import Command, EnvSpec, IdleKeys, Tensors
from realward_sim.interfaces.trials import Trials

FEATURES = "features"
"""Among stored channels: the head's input, which is all that a frozen backbone leaves of them."""
PEAK_SCALE = 0.25  # most tokens lie near 0, and the head's outputs should be of unit size


class VLAPolicy(Policy):
    """It acts greedily. A token's peak is not rounded to a bin: on the edge between two, rounding
    would let an export differ from training by a whole bin."""

    ships_weights = True

    def __init__(self, spec: EnvSpec, features: FeatureSettings, model: VLASettings) -> None:
        super().__init__(spec, features, model, squash=False)
        if self.features.memory_size:
            raise InputError("A vision-language-action policy takes no feature with memory.")
        self.backbone, self.tokens = model.backbone(spec), ActionTokens(spec.actions[0], model)
        self.feature_size = self.features.size + self.backbone.size
        knots, joints = self.tokens.shape
        self.network = Network(model, self.feature_size, knots * joints, squash=False)
        read = {*self.features.channels, *self.backbone.channels, JOINT_POSITION}
        self.inputs = tuple(channel for channel in spec.observations if channel in read)
        self.chunk_steps, self.decision_steps = self.tokens.steps, model.decision_steps
        self.outputs = (dataclasses.replace(spec.actions[0], shape=(self.chunk_steps, joints)),)
        self.exportable = self.backbone.exportable

    def forward(self, channels: Tensors, state: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        chunk = self.tokens.chunk(self.peaks(channels), channels[JOINT_POSITION.name])
        return {JOINT_TARGET.name: chunk}, state

    def perceive(self, channels: Tensors) -> Tensor:
        if FEATURES in channels:
            return channels[FEATURES]
        own, _ = self.features(channels, channels[JOINT_POSITION.name][:, :0])
        return torch.cat([own, self.backbone(channels)], dim=1)

    def peaks(self, channels: Tensors) -> Tensor:
        """(batch, knots, joints): the most likely value of each token."""
        features = self.perceive(channels)
        outputs, _ = self.network(features, features[:, :0])
        return PEAK_SCALE * outputs.reshape(-1, *self.tokens.shape)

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
    return [slice(start, start + size) for start in range(0, rows, size)]


class VLAAlgoSettings(AlgoSettings):
    learning_rate: LearningRate
    tune_backbone: bool | Literal["auto"]
    backbone_learning_rate: LearningRate
    max_gradient_norm: PositiveFloat

    def needs_tuning(self) -> bool:
        """Whether `tune_backbone=auto` tunes even a small backbone."""
        return False

    def tunes(self, small: bool) -> bool:
        automatic = self.needs_tuning() or not small
        return automatic if self.tune_backbone == "auto" else self.tune_backbone

    def idle_keys(self, command: Command) -> IdleKeys:
        yield from super().idle_keys(command)
        if not self.tunes(small=command.value("model.kind") != "vla_smolvlm"):
            yield ["backbone_learning_rate"], "the backbone is frozen: see algo.tune_backbone"

    def make_policy(self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings) -> Policy:
        if spec.actions != (JOINT_TARGET,) or not isinstance(model, VLASettings):
            raise InputError(
                f"algo={self.kind} needs task=arm, and model=vla_small or model=vla_smolvlm."
            )
        return VLAPolicy(spec, features, model)


class VLALearner(Learner):
    policy: VLAPolicy

    def __init__(self, settings: VLAAlgoSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(interaction, seed)
        if not isinstance(interaction.env, Trials):
            raise InputError(f"algo={settings.kind} needs an environment with trials: task=arm.")
        self.trials: Trials = interaction.env
        policy = self.policy
        self.tunes = settings.tunes(small=policy.exportable)
        self.rates = (settings.learning_rate, settings.backbone_learning_rate)
        tuned = [p for p in policy.backbone.parameters() if p.requires_grad and self.tunes]
        groups = ([*policy.network.parameters(), policy.tokens.log_spread], tuned)
        self.optimiser = torch.optim.Adam(
            [{"params": p, "lr": rate} for p, rate in zip(groups, self.rates, strict=True)]
        )
        self._max_norm = settings.max_gradient_norm

    def scale_rates(self, share: float) -> None:
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = share * rate

    def kept(self, channels: Tensors, features: Tensor) -> dict[str, Tensor]:
        """What an update needs of some observations, given the `features` that they gave."""
        if not self.tunes:
            return {FEATURES: features}
        return {channel.name: channels[channel.name] for channel in self.policy.inputs}

    def pieces(
        self, seen: Tensors, rows: Tensor, noise: float = 0.0
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Some of the rows at a time, with their peaks. Gradients add up over the pieces."""
        for part in rows.split(self.policy.backbone.rows_at_once if self.tunes else len(rows)):
            channels = {k: v[part.to(v.device)].to(self.device) for k, v in seen.items()}
            features = self.policy.perceive(channels)
            if noise:
                features = features + noise * self.noise_like(features)
            yield part, self.policy.peaks({FEATURES: features})

    def descend(self, samples: int = 1) -> None:
        """This worker's gradients are a mean over `samples`."""
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        self.ranks.average_gradients(weights, samples)
        nn.utils.clip_grad_norm_(weights, self._max_norm)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def draw(self, below: int, count: int) -> Tensor:
        return torch.randint(below, (count,), generator=self.random, device=self.device)

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.random, device=self.device)

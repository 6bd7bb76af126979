"""What the three learners of vision-language-action policies share."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import JOINT_TARGET
from realward_policies.algorithms.learner import AlgoSettings, Learner, weights_of
from realward_policies.bounds import LearningRate
from realward_policies.data.context import TrainingContext
from realward_policies.encoders import ModelSettings
from realward_policies.encoders.backbone import VLASettings
from realward_policies.heads import AUTO, HeadSettings
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.vla_policy import FEATURES, VLAPolicy
from realward_sim.interfaces import Command, EnvSpec, IdleKeys, Tensors
from realward_sim.interfaces.trials import Trials


class VLAAlgoSettings(AlgoSettings):
    """The keys that `algo=vla_sft`, `algo=vla_grpo` and `algo=vla_ppo` all have."""

    learning_rate: LearningRate
    tune_backbone: bool | Literal["auto"]
    backbone_learning_rate: LearningRate
    max_gradient_norm: PositiveFloat
    needs: ClassVar[tuple[str, ...]] = ("mode", "sample", "log_prob")

    def needs_tuning(self) -> bool:
        """Whether `tune_backbone=auto` tunes even a small backbone."""
        return False

    def tunes(self, small: bool) -> bool:
        """Whether the backbone is trained too."""
        automatic = self.needs_tuning() or not small
        return automatic if self.tune_backbone == "auto" else self.tune_backbone

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.tunes(small=command.value("model.kind") != "vla_smolvlm"):
            yield ["backbone_learning_rate"], "the backbone is frozen: see algo.tune_backbone"

    @override
    def usual_head(self) -> HeadSettings:
        return AUTO

    @override
    def _new_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> Policy:
        if spec.actions != (JOINT_TARGET,) or not isinstance(model, VLASettings):
            raise InputError(
                f"algo={self.kind} needs task=arm, and model=vla_small or model=vla_smolvlm."
            )
        return VLAPolicy(spec, features, model)


class VLALearner(Learner):
    """Trains the network, and maybe the backbone, with gradients added up over small pieces."""

    policy: VLAPolicy
    saved: tuple[str, ...] = ("optimiser",)

    def __init__(self, settings: VLAAlgoSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(context, seed)
        self.settings, policy = settings, self.policy
        self.tunes = settings.tunes(small=policy.exportable)
        self._rates = (settings.learning_rate, settings.backbone_learning_rate)
        tuned = [p for p in policy.backbone.parameters() if p.requires_grad and self.tunes]
        groups = zip((policy.network.parameters(), tuned), self._rates, strict=True)
        self.optimiser = torch.optim.Adam([{"params": p, "lr": rate} for p, rate in groups])

    @property
    def trials(self) -> Trials:
        """The simulator, which plays whole episodes and gives demonstrations."""
        if not isinstance(env := self.interaction.env, Trials):
            kind = self.settings.kind
            raise InputError(f"algo={kind} needs an environment with trials: task=arm.")
        return env

    def scale_rates(self, share: float) -> None:
        """Set both learning rates to this share of those in the settings."""
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = share * rate

    def pieces(
        self, seen: Tensors, rows: Tensor, noise: float = 0.0
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield as many of the `rows` as fit in memory at a time, with their tokens' peaks."""
        for part in rows.split(self.policy.backbone.rows_at_once if self.tunes else len(rows)):
            channels = {k: v[part.to(v.device)].to(self.device) for k, v in seen.items()}
            features = self.policy.perceive(channels)
            if noise:
                features = features + noise * self.noise_like(features)
            yield part, self.policy.peaks({FEATURES: features})

    def optimiser_step(self, samples: int = 1) -> None:
        """Apply the gradients added up so far, which are this worker's mean over `samples`."""
        weights = weights_of(self.optimiser)
        self.ranks.average_gradients(weights, samples)
        nn.utils.clip_grad_norm_(weights, self.settings.max_gradient_norm)
        self.optimiser.step()
        self.optimiser.zero_grad()

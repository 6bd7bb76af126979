"""TD3 (Fujimoto et al., 2018) as in Learning to Fly in Seconds (Eschmann et al., 2024)."""

import copy

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor
from typing_extensions import override

from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.critics import update_target
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.off_policy import OffPolicyLearner, OffPolicySettings
from realward_policies.data.batch import Batch
from realward_policies.data.context import TrainingContext


class TD3Settings(OffPolicySettings):
    """`algo=td3`."""

    critic_warmup_steps: NonNegativeInt
    actor_warmup_steps: NonNegativeInt
    weight_decay: NonNegativeFloat
    exploration_std: NonNegativeFloat
    target_noise_std: NonNegativeFloat
    target_noise_clip: NonNegativeFloat

    @override
    def build(self, context: TrainingContext, seed: int) -> "TD3":
        return TD3(self, context, seed)


class TD3(OffPolicyLearner):
    """A deterministic actor climbs the first of two asymmetric critics, and updates less often."""

    settings: TD3Settings
    saved = (*OffPolicyLearner.saved, "target_actor")

    def __init__(self, settings: TD3Settings, context: TrainingContext, seed: int) -> None:
        super().__init__(settings, context, seed)
        self.critics = self.make_critics(self.actor.hidden_size)
        self.target_actor, self.target_critics = copy.deepcopy((self.actor, self.critics))
        self.target_actor.normaliser = self.actor.normaliser
        rate, decay = settings.learning_rate, settings.weight_decay
        self.actor_optimiser, self.critic_optimiser = (
            Adam(part.parameters(), rate=rate, weight_decay=decay)
            for part in (self.actor, self.critics)
        )

    @override
    def can_update(self) -> bool:
        return self.context.env_steps >= self.settings.critic_warmup_steps and super().can_update()

    @override
    @torch.no_grad()
    def collect(self) -> None:
        action = self.actor.head.mode(self.interaction.propose())
        noise = self.settings.exploration_std * self.noise_like(action)
        self.replay.take((action + noise).clamp(-1, 1))

    @override
    def update(self, number: int) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.replay.sample(settings.batch_size, self.random)
        state = self.critic_state(self.critics, batch)
        loss = self.critics.error(state, batch["action"], self.value_target(batch))
        optimiser_step(self.critic_optimiser, loss)
        update_target(self.target_critics, self.critics, settings.target_rate)

        warmed_up = self.context.env_steps >= settings.actor_warmup_steps
        if warmed_up and number % settings.actor_every == 0:
            action = self.actor.head.mode(self.replay.outputs(self.actor, batch))
            optimiser_step(self.actor_optimiser, -self.critics(state.detach(), action)[0].mean())
            update_target(self.target_actor, self.actor, settings.target_rate)
        return {"critic_loss": loss.detach()}

    @torch.no_grad()
    def value_target(self, batch: Batch) -> Tensor:
        """r + discount * min Q(s', a'), where a' is the target actor's plus clipped noise."""
        actor, clip = self.target_actor, self.settings.target_noise_clip
        action = actor.head.mode(self.replay.outputs(actor, batch, "next_"))
        noise = (self.settings.target_noise_std * self.noise_like(action)).clamp(-clip, clip)
        state = self.critic_state(self.target_critics, batch, "next_")
        value = self.target_critics.lower(state, (action + noise).clamp(-1, 1))
        return self.bootstrapped(batch, value)

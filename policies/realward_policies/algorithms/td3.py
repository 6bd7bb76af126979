"""TD3 (Fujimoto et al., 2018) as in Learning to Fly in Seconds (Eschmann et al., 2024).

The critics are asymmetric.
"""

import copy
from itertools import pairwise
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.off_policy import OffPolicyLearner, OffPolicySettings
from realward_policies.networks import ACTIVATIONS, Activation


class TD3Settings(OffPolicySettings):
    critic_warmup_steps: NonNegativeInt
    actor_warmup_steps: NonNegativeInt
    weight_decay: NonNegativeFloat
    exploration_std: NonNegativeFloat
    target_noise_std: NonNegativeFloat
    target_noise_clip: NonNegativeFloat

    def build(self, interaction: Interaction, seed: int) -> "TD3":
        return TD3(self, interaction, seed)


class TwinCritics(nn.Module):
    """Two independent action-value networks, evaluated in one batched product per layer."""

    def __init__(self, inputs: int, widths: list[int], activation: Activation) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[activation]()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([inputs, *widths, 1]):
            bound = before**-0.5
            self.weights.append(torch.empty(2, before, after).uniform_(-bound, bound))
            self.biases.append(torch.empty(2, 1, after).uniform_(-bound, bound))

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        """(2, batch, 1)"""
        code = torch.cat([features, action], dim=1).expand(2, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            code = torch.baddbmm(bias, self.activation(code) if depth else code, weight)
        return code


class TD3(OffPolicyLearner):
    def __init__(self, settings: TD3Settings, interaction: Interaction, seed: int) -> None:
        super().__init__(settings, interaction, seed)
        self.settings, self.actor = settings, self.policy.network
        if self.actor.hidden_size:
            raise InputError("TD3 cannot train a recurrent model. Use model=mlp, or algo=ppo.")
        actions = self.policy.action_map.size
        self.critics = TwinCritics(
            interaction.critic_size + actions, settings.critic_hidden, settings.critic_activation
        ).to(self.device)
        self.target_actor, self.target_critics = map(copy.deepcopy, (self.actor, self.critics))
        self.target_actor.normaliser = self.actor.normaliser
        self.actor_optimiser, self.critic_optimiser = (
            torch.optim.AdamW(
                part.parameters(),
                settings.learning_rate,
                weight_decay=settings.weight_decay,
                fused=True,
            )
            for part in (self.actor, self.critics)
        )
        self._no_state = torch.zeros(0, device=self.device)

    def parts(self) -> dict[str, Any]:
        names = "replay normaliser critics target_actor target_critics"
        names += " actor_optimiser critic_optimiser"
        return {name: getattr(self, name) for name in names.split()}

    def iterate(self, progress: float) -> dict[str, float]:
        settings, losses = self.settings, []
        for _ in range(self.steps_per_iteration):
            self.collect()
            steps = self.interaction.env_steps
            if steps < settings.critic_warmup_steps or len(self.replay) < settings.batch_size:
                continue
            for update in self.updates_due():
                batch = self.replay.sample(settings.batch_size, self.random)
                losses.append(self.update_critics(batch))
                if steps >= settings.actor_warmup_steps and update % settings.actor_every == 0:
                    self.update_actor(batch)
        return {"td3/critic_loss": torch.stack(losses).mean().item()} if losses else {}

    @torch.no_grad()
    def collect(self) -> None:
        action, _ = self.actor(self.interaction.actor_input, self._no_state)
        self.take((action + self.settings.exploration_std * self.noise_like(action)).clamp(-1, 1))

    @torch.no_grad()
    def value_target(self, batch: dict[str, Tensor]) -> Tensor:
        settings = self.settings
        action, _ = self.target_actor(batch["next_actor_input"], self._no_state)
        noise = settings.target_noise_std * self.noise_like(action)
        noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
        values: Tensor = self.target_critics(
            self.normaliser(batch["next_critic_input"]), (action + noise).clamp(-1, 1)
        )
        return self.backed_up(batch, values.amin(dim=0))

    def update_critics(self, batch: dict[str, Tensor]) -> Tensor:
        values: Tensor = self.critics(self.normaliser(batch["critic_input"]), batch["action"])
        loss = (values - self.value_target(batch)).square().mean()
        self._descend(loss, self.critic_optimiser, self.critics, self.target_critics)
        return loss.detach()

    def update_actor(self, batch: dict[str, Tensor]) -> None:
        action, _ = self.actor(batch["actor_input"], self._no_state)
        loss = -self.critics(self.normaliser(batch["critic_input"]), action)[0].mean()
        self._descend(loss, self.actor_optimiser, self.actor, self.target_actor)

    def _descend(
        self, loss: Tensor, optimiser: torch.optim.Optimizer, online: nn.Module, target: nn.Module
    ) -> None:
        weights: list[Tensor] = list(online.parameters())
        optimiser.zero_grad()
        loss.backward(inputs=weights)
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(target.parameters()), weights, self.settings.target_rate)

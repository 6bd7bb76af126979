"""TD3 (Fujimoto et al., 2018) as in Learning to Fly in Seconds (Eschmann et al., 2024).

The critics are asymmetric. Replay keeps unweighted reward terms, so when the task's curriculum
raises a weight, every stored reward changes with it.
"""

import copy
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import AlgoSettings, Fraction, Learner, LearningRate
from realward_policies.algorithms.replay import Replay
from realward_policies.networks import ACTIVATIONS, Activation, Normaliser, Widths

STEPS_PER_ITERATION = 500  # environment steps between two chances to log, save or stop


class TD3Settings(AlgoSettings):
    squash: ClassVar[bool] = True

    replay_size: PositiveInt
    batch_size: Annotated[int, Field(ge=1, le=1_048_576)]
    updates_per_step: PositiveInt
    actor_every: PositiveInt
    critic_warmup_steps: NonNegativeInt
    actor_warmup_steps: NonNegativeInt
    learning_rate: LearningRate
    weight_decay: NonNegativeFloat
    discount: Annotated[float, Field(ge=0, lt=1)]
    target_rate: Fraction
    exploration_std: NonNegativeFloat
    target_noise_std: NonNegativeFloat
    target_noise_clip: NonNegativeFloat
    normalise: bool
    critic_hidden: Widths
    critic_activation: Activation

    @model_validator(mode="after")
    def _replay_fits(self) -> Self:
        if self.replay_size < max(self.num_envs, self.batch_size):
            raise ValueError("replay_size must be at least num_envs and batch_size")
        return self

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


class TD3(Learner):
    def __init__(self, settings: TD3Settings, interaction: Interaction, seed: int) -> None:
        super().__init__(interaction, seed)
        self.settings, self.actor = settings, self.policy.network
        if self.actor.hidden_size:
            raise InputError("TD3 cannot train a recurrent model. Use model=mlp, or algo=ppo.")
        features, actions = self.policy.features.size, self.policy.action_map.size
        widths = {
            "actor_input": features,
            "critic_input": interaction.critic_size,
            "action": actions,
            "reward_terms": len(interaction.env.reward_names),
            "terminated": 1,
            "next_actor_input": features,
            "next_critic_input": interaction.critic_size,
        }
        self.replay = Replay(settings.replay_size, widths, self.device)
        self.normaliser = Normaliser(interaction.critic_size).to(self.device)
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
        for _ in range(max(1, STEPS_PER_ITERATION // settings.num_envs)):
            self.collect()
            steps = self.interaction.env_steps
            if steps < settings.critic_warmup_steps or len(self.replay) < settings.batch_size:
                continue
            first = steps // settings.num_envs * settings.updates_per_step
            for update in range(first, first + settings.updates_per_step):
                batch = self.replay.sample(settings.batch_size, self.random)
                losses.append(self.update_critics(batch))
                if steps >= settings.actor_warmup_steps and update % settings.actor_every == 0:
                    self.update_actor(batch)
        return {"td3/critic_loss": torch.stack(losses).mean().item()} if losses else {}

    @torch.no_grad()
    def collect(self) -> None:
        interaction = self.interaction
        actor_input, critic_input = interaction.actor_input, interaction.critic_input
        action, _ = self.actor(actor_input, self._no_state)
        action = (action + self.settings.exploration_std * self.noise_like(action)).clamp(-1, 1)
        outcome = interaction.advance(action)
        step, keep = outcome.step, ~outcome.step.invalid
        following = interaction.actor_input, interaction.critic_input
        if step.final_observation is None:
            keep &= ~step.truncated  # its next state is lost
        else:
            following = interaction.inputs_for(step.final_observation, outcome.memory)
        transition = {
            "actor_input": actor_input,
            "critic_input": critic_input,
            "action": action,
            "reward_terms": step.reward_terms,
            "terminated": step.terminated[:, None],
            "next_actor_input": following[0],
            "next_critic_input": following[1],
        }
        self.replay.add(transition, keep)
        if self.settings.normalise:
            self.actor.normaliser.update(actor_input[keep])
            self.normaliser.update(critic_input[keep])

    @torch.no_grad()
    def value_target(self, batch: dict[str, Tensor]) -> Tensor:
        settings = self.settings
        action, _ = self.target_actor(batch["next_actor_input"], self._no_state)
        noise = settings.target_noise_std * self.noise_like(action)
        noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
        values: Tensor = self.target_critics(
            self.normaliser(batch["next_critic_input"]), (action + noise).clamp(-1, 1)
        )
        reward = batch["reward_terms"] @ self.interaction.env.reward_weights[:, None]
        return reward + settings.discount * (1 - batch["terminated"]) * values.amin(dim=0)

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

"""Proximal Policy Optimisation (Schulman et al., 2017) with an asymmetric critic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.algorithms.constraints import ConstraintSettings, ConstraintTerminations
from realward_policies.algorithms.exploration import Gaussian, exploration_for
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import AlgoSettings, Fraction, Learner, LearningRate
from realward_policies.networks import (
    Activation,
    BetaNetwork,
    ModelSettings,
    Normaliser,
    Widths,
    hidden_layers,
)
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import EnvSpec, StateTree

MAX_ROLLOUT_SAMPLES = 2**24
VALUE_SCALE_RATE = 0.2  # per iteration


class PPOSettings(AlgoSettings):
    rollout_steps: PositiveInt
    epochs: PositiveInt
    minibatches: PositiveInt
    learning_rate: LearningRate
    final_learning_rate: Fraction
    max_kl: PositiveFloat
    discount: Annotated[float, Field(ge=0, lt=1)]
    gae_lambda: Fraction
    clip: PositiveFloat
    entropy_weight: NonNegativeFloat
    initial_std: PositiveFloat
    max_gradient_norm: PositiveFloat
    critic_hidden: Widths
    critic_activation: Activation
    cat: ConstraintSettings
    distribution: Literal["gaussian", "beta"] = "gaussian"

    @model_validator(mode="after")
    def _batches_fit(self) -> Self:
        samples = self.num_envs * self.rollout_steps
        if not max(2, self.minibatches) <= samples <= MAX_ROLLOUT_SAMPLES:
            raise ValueError(
                f"num_envs * rollout_steps is {samples:,}; it must be at least 2 and at least "
                f"minibatches ({self.minibatches}), and at most {MAX_ROLLOUT_SAMPLES:,}"
            )
        return self

    def make_policy(self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings) -> Policy:
        if self.distribution == "gaussian":
            return super().make_policy(spec, features, model)
        policy = Policy(spec, features, model, squash=False, network=BetaNetwork)
        assert isinstance(policy.network, BetaNetwork)
        policy.network.start_at(policy.action_map.resting_action(), self.initial_std)
        return policy

    def shard_multiple(self) -> int:
        return 1

    def build(self, interaction: Interaction, seed: int) -> "PPO":
        return PPO(self, interaction, seed)


def advantages_of(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    survival: Tensor,
    ended: Tensor,
    valid: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimates. Every tensor is (steps, worlds).

    `next_value` is that of the state a step led to, before any reset, and `survival` is the chance
    that reward can follow it: 0 at a termination, but 1 at a time limit.
    """
    errors = (reward + discount * survival * next_value - value) * valid
    carried = discount * gae_lambda * survival * ~ended
    advantages = errors.clone()
    for t in reversed(range(len(errors) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def clipped_objective(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


@dataclass
class Rollout:
    """Every tensor but `hidden` starts with (steps, worlds)."""

    hidden: Tensor  # the recurrent state before the first step
    actor_input: Tensor
    critic_input: Tensor
    action: Tensor
    log_probability: Tensor
    ended: Tensor
    valid: Tensor
    advantage: Tensor
    value_target: Tensor


class Critic(nn.Module):
    """What PPO trains or carries beside the policy, and leaves out of an export."""

    hidden: Tensor

    def __init__(self, settings: PPOSettings, interaction: Interaction) -> None:
        super().__init__()
        policy, widths = interaction.policy, settings.critic_hidden
        initial = torch.full((policy.action_map.size,), math.log(settings.initial_std))
        self.log_std = nn.Parameter(initial)
        self.critic = hidden_layers(interaction.critic_size, widths, settings.critic_activation)
        self.critic.append(nn.Linear(widths[-1], 1))
        for layer in self.critic:
            if isinstance(layer, nn.ReLU):
                layer.inplace = True  # on a CPU, fresh memory costs more than the function
        self.critic_normaliser = Normaliser(interaction.critic_size)
        self.value_normaliser = Normaliser(1, limit=None)
        worlds = settings.num_envs // interaction.ranks.count
        self.register_buffer("hidden", torch.zeros(worlds, policy.network.hidden_size))

    def value(self, critic_input: Tensor) -> Tensor:
        scaled = self.critic(self.critic_normaliser(critic_input))
        return self.value_normaliser.restore(scaled)[..., 0]

    @torch.no_grad()
    def rescale_values(self, targets: Tensor, ranks: Ranks = ALONE) -> None:
        """Follow the targets' mean and spread without changing any value (PopArt).

        Returns spread far less once a policy stops failing; the critic's precision must follow.
        """
        normaliser, head = self.value_normaliser, self.critic[-1]
        assert isinstance(head, nn.Linear)
        scale, bias = normaliser.scale.clone(), normaliser.restore(head.bias)
        first = normaliser.count == 0
        normaliser.update(targets[:, None], VALUE_SCALE_RATE, ranks)
        head.weight *= torch.where(first, 1.0, normaliser.scale / scale)
        head.bias.copy_(torch.where(first, head.bias, normaliser(bias)))

    def log_probability(self, action: Tensor, mean: Tensor) -> Tensor:
        """Of a Gaussian, less the constant that cancels in every ratio."""
        return Gaussian(self.log_std).log_probability(action, mean)


class PPO(Learner):
    def __init__(self, settings: PPOSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(interaction, seed)
        self.settings, self.network = settings, self.policy.network
        worlds = settings.num_envs // self.ranks.count
        each = f", {worlds} a worker" * (self.ranks.count > 1)
        if self.network.hidden_size and worlds < settings.minibatches:
            raise InputError(
                f"A recurrent model needs algo.num_envs ({settings.num_envs}{each}) to be at least "
                f"algo.minibatches ({settings.minibatches}): each minibatch holds whole worlds."
            )
        if worlds * settings.rollout_steps < settings.minibatches:
            raise InputError(
                f"algo.num_envs ({settings.num_envs}{each}) gives each worker fewer samples than "
                f"algo.minibatches ({settings.minibatches})."
            )
        if settings.cat.enabled and not interaction.env.has_constraints:
            raise InputError("algo.cat.enabled=true needs constraints, and task.limits has none.")
        self.terminations = ConstraintTerminations(settings.cat, self.device, self.ranks)
        self.companion = Critic(settings, interaction).to(self.device)
        self.exploration = exploration_for(self.network, self.companion.log_std)
        self._actor_weights = [*self.network.parameters(), self.companion.log_std]
        self._critic_weights = list(self.companion.critic.parameters())
        self.optimiser = torch.optim.Adam(
            self._actor_weights + self._critic_weights, settings.learning_rate, fused=True
        )

    def parts(self) -> dict[str, Any]:
        return {"companion": self.companion, "optimiser": self.optimiser, "cat": self.terminations}

    def own_state(self) -> StateTree:
        return super().own_state() | {"companion": {"hidden": self.companion.hidden}}

    def with_own_state(self, state: StateTree, own: StateTree) -> StateTree:
        return state | own | {"companion": state["companion"] | own["companion"]}

    def iterate(self, progress: float) -> dict[str, float]:
        first, last = self.settings.learning_rate, self.settings.final_learning_rate
        (group,) = self.optimiser.param_groups
        group["lr"] = min(group["lr"], first + progress * (last - first))
        rollout = self.collect(progress)
        report = self.learn(rollout) | {"ppo/learning_rate": group["lr"]}
        # Back off while updates move the policy too far; otherwise return to the schedule.
        group["lr"] *= 1 / 1.5 if report.get("ppo/kl", 0) > self.settings.max_kl else 1.1
        # Updated last, so that the epochs saw the same scaling as the sampled actions did.
        self.network.normaliser.update(rollout.actor_input[rollout.valid], ranks=self.ranks)
        self.companion.critic_normaliser.update(
            rollout.critic_input[rollout.valid], ranks=self.ranks
        )
        return report

    @torch.no_grad()
    def collect(self, progress: float) -> Rollout:
        interaction, companion = self.interaction, self.companion
        first_hidden, rows, finals = companion.hidden, [], []
        for _ in range(self.settings.rollout_steps):
            inputs = interaction.actor_input, interaction.critic_input
            proposal, hidden = self.network.propose(inputs[0], companion.hidden)
            action = self.exploration.sample(proposal, self.random)
            outcome = interaction.advance(action)
            companion.hidden = hidden.masked_fill(outcome.ended[:, None], 0.0)
            step = outcome.step
            flags = torch.stack([step.terminated, step.truncated, step.invalid], dim=1)
            reward, survival = step.reward.clone(), (~step.terminated).float()
            if self.settings.cat.enabled and step.constraints is not None:
                spared = 1 - self.terminations.chance(step.constraints, progress)
                # Never negative, or ending the episode would be a gain.
                reward, survival = (reward * spared).clamp(min=0), survival * spared
            rows.append((*inputs, proposal, action, reward, survival, flags))
            finals.append(interaction.keep_final(outcome))
        actor_input, critic_input, proposal, action, reward, survival, flags = map(
            torch.stack, zip(*rows, strict=True)
        )
        _, truncated, invalid = flags.unbind(dim=-1)
        ended = flags.any(dim=-1)

        # In parts, which a CPU's cache can hold.
        parts = critic_input.chunk(self.settings.minibatches)
        value = torch.cat([companion.value(part.flatten(0, 1)) for part in parts]).view_as(reward)
        next_value = torch.cat([value[1:], companion.value(interaction.critic_input)[None]])
        if interaction.env.has_final_observation:
            next_value[truncated] = companion.value(interaction.critic_input_at(finals, truncated))
        else:
            next_value[truncated] = value[truncated]
        advantage = advantages_of(
            reward,
            value,
            next_value,
            survival,
            ended,
            ~invalid,
            self.settings.discount,
            self.settings.gae_lambda,
        )
        action = action.masked_fill(invalid[..., None], 0.0)
        return Rollout(
            first_hidden,
            actor_input,
            critic_input,
            action,
            self.exploration.log_probability(action, proposal).masked_fill(invalid, 0.0),
            ended,
            ~invalid,
            advantage,
            advantage + value,
        )

    def learn(self, rollout: Rollout) -> dict[str, float]:
        settings, companion, ranks = self.settings, self.companion, self.ranks
        if ranks.sum(rollout.valid.sum()) < 2:
            return {}
        companion.rescale_values(rollout.value_target[rollout.valid], ranks)
        deviation, mean = ranks.std_mean(rollout.advantage[rollout.valid])
        columns = (
            self.network.normaliser(rollout.actor_input),
            companion.critic_normaliser(rollout.critic_input),
            rollout.action,
            rollout.log_probability,
            (rollout.advantage - mean) / (deviation + 1e-8),
            companion.value_normaliser(rollout.value_target),
            rollout.valid.float(),
            rollout.ended,
        )
        figures = []
        for hidden, batch in self._minibatches(columns, rollout.hidden):
            actor_input, critic_input, action, before, advantage, target, valid, ended = batch
            samples = valid.sum()
            weight = valid / samples.clamp(min=1)
            proposal = self.network.unroll(actor_input, hidden, ended)
            log_ratio = (self.exploration.log_probability(action, proposal) - before) * valid
            gain = (weight * clipped_objective(log_ratio, advantage, settings.clip)).sum()
            value_loss = (weight * (companion.critic(critic_input)[..., 0] - target).square()).sum()
            entropy = self.exploration.entropy(proposal, weight)
            self.optimiser.zero_grad()
            (value_loss - gain - settings.entropy_weight * entropy).backward()
            ranks.average_gradients(self._actor_weights + self._critic_weights, samples)
            for weights in (self._actor_weights, self._critic_weights):
                nn.utils.clip_grad_norm_(weights, settings.max_gradient_norm, foreach=True)
            self.optimiser.step()
            with torch.no_grad():
                divergence = (weight * (log_ratio.exp() - 1 - log_ratio)).sum()
                figures.append(torch.stack([value_loss, divergence]))
        value_error, kl = ranks.mean(torch.stack(figures)).tolist()
        std = ranks.mean(self.exploration.spread(proposal)[None]).item()
        return {"ppo/value_loss": value_error, "ppo/kl": kl, "ppo/action_std": std}

    def _minibatches(
        self, columns: tuple[Tensor, ...], hidden: Tensor
    ) -> Iterator[tuple[Tensor, list[Tensor]]]:
        """Shuffled single steps, or whole worlds for a recurrent actor."""
        recurrent = bool(self.network.hidden_size)
        if not recurrent:
            columns = tuple(column.flatten(0, 1) for column in columns)
        axis = int(recurrent)
        for _ in range(self.settings.epochs):
            order = torch.randperm(
                columns[0].shape[axis], generator=self.random, device=self.device
            )
            for chosen in order.tensor_split(self.settings.minibatches):
                batch = [column.index_select(axis, chosen) for column in columns]
                yield hidden[chosen] if recurrent else hidden, batch

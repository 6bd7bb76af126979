"""Proximal Policy Optimisation (Schulman et al., 2017) with an asymmetric critic."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch.nn.functional import mse_loss
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.constraints import ConstraintSettings, ConstraintTerminations
from realward_policies.algorithms.critics import Critic
from realward_policies.algorithms.learner import AlgoSettings, Learner
from realward_policies.algorithms.returns import (
    clipped_objective,
    estimated_kl,
    generalised_advantages,
)
from realward_policies.algorithms.schedules import linear
from realward_policies.bounds import Discount, Fraction, LearningRate, Widths
from realward_policies.data.batch import ACTOR, Batch, as_columns, features_in
from realward_policies.data.context import TrainingContext
from realward_policies.data.rollouts import collect_rollout
from realward_policies.encoders import ModelSettings
from realward_policies.heads import HeadSettings
from realward_policies.heads.beta import BetaSettings
from realward_policies.kernels.rows import chosen_rows
from realward_policies.layers import Activation
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import Command, EnvSpec, IdleKeys

MAX_ROLLOUT_SAMPLES = 2**24


class PPOSettings(AlgoSettings):
    """`algo=ppo`."""

    rollout_steps: PositiveInt
    epochs: PositiveInt
    minibatches: PositiveInt
    learning_rate: LearningRate
    final_learning_rate: Fraction
    max_kl: PositiveFloat
    discount: Discount
    gae_lambda: Fraction
    clip: PositiveFloat
    entropy_weight: NonNegativeFloat
    initial_std: PositiveFloat
    max_gradient_norm: PositiveFloat
    critic_hidden: Widths
    critic_activation: Activation
    cat: ConstraintSettings
    distribution: Literal["gaussian", "beta"]
    needs: ClassVar[tuple[str, ...]] = ("mode", "sample", "log_prob", "entropy")
    collects_rollouts: ClassVar[bool] = True

    @model_validator(mode="after")
    def _batches_fit(self) -> Self:
        samples = self.num_envs * self.rollout_steps
        if not max(2, self.minibatches) <= samples <= MAX_ROLLOUT_SAMPLES:
            raise ValueError(
                f"num_envs * rollout_steps is {samples:,}; it must be at least 2 and at least "
                f"minibatches ({self.minibatches}), and at most {MAX_ROLLOUT_SAMPLES:,}"
            )
        return self

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.value("head.kind") not in ("auto", None):
            yield ["distribution"], "head= has chosen the distribution"

    @override
    def idle_keys_for(self, policy: Policy, pretrained: bool) -> IdleKeys:
        if not policy.network.head.gives("start_with"):
            yield ["initial_std"], "this head has no method start_with"
        elif pretrained and not policy.with_own_exploration({}):
            yield ["initial_std"], "this head takes its deviation from the weights of init="

    @override
    def usual_head(self) -> HeadSettings:
        return BetaSettings(kind="beta") if self.distribution == "beta" else super().usual_head()

    @override
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    @override
    def shard_multiple(self) -> int:
        return 1

    @override
    def build(self, context: TrainingContext, seed: int) -> "PPO":
        return PPO(self, context, seed)

    @override
    def _new_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> Policy:
        policy = Policy(spec, features, model, head)
        policy.network.head.start_with(self.initial_std)
        return policy


class PPO(Learner):
    """Collects a rollout, and then climbs the clipped objective on it for a few epochs."""

    saved = ("critic", "optimiser", "cat")

    def __init__(self, settings: PPOSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(context, seed)
        self.settings, self.actor = settings, self.policy.network
        self._require_possible()
        self.cat = ConstraintTerminations(settings.cat, self.device, self.ranks)
        layers = settings.critic_hidden, settings.critic_activation
        self.critic = Critic(self.interaction.critic_size, *layers).to(self.device)
        groups, limit = (
            (self.actor.parameters(), self.critic.parameters()),
            settings.max_gradient_norm,
        )
        self.optimiser = Adam(*groups, rate=settings.learning_rate, max_norm=limit)

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        settings, (group,) = self.settings, self.optimiser.param_groups
        scheduled = linear(settings.learning_rate, settings.final_learning_rate, progress)
        group["lr"] = min(group["lr"], scheduled)
        rollout = self.collect(progress)
        metrics = self.learn(rollout) | {"ppo/learning_rate": group["lr"]}
        # Back off while updates move the policy too far; otherwise return to the schedule.
        group["lr"] *= 1 / 1.5 if metrics.get("ppo/kl", 0) > settings.max_kl else 1.1
        # Updated last, so that the epochs saw the same scaling as the sampled actions did.
        self.actor.normaliser.update(rollout[ACTOR], ranks=self.ranks, keep=rollout["valid"])
        self.critic.normaliser.update(
            rollout["critic_input"], ranks=self.ranks, keep=rollout["valid"]
        )
        return metrics

    @torch.no_grad()
    def collect(self, progress: float) -> Batch:
        """A rollout, with each step's `advantage` and `value_target`."""
        settings, critic = self.settings, self.critic
        count = settings.rollout_steps
        rollout = collect_rollout(self.interaction, count, self.random, normalise=False)
        reward, survival = rollout["reward"], (~rollout["terminated"]).float()
        if settings.cat.enabled:
            spared = 1 - torch.stack([self.cat.chance(c, progress) for c in rollout["constraints"]])
            # Never negative, or ending the episode would be a gain.
            reward, survival = (reward * spared).clamp(min=0), survival * spared

        parts = rollout["critic_input"].chunk(settings.minibatches)  # which a CPU's cache can hold
        value = torch.cat([critic.value(part.flatten(0, 1)) for part in parts]).view_as(reward)
        next_value = torch.cat([value[1:], critic.value(self.interaction.critic_input)[None]])
        next_value[rollout["truncated"]] = critic.value(rollout.pop("final_critic_input"))
        steps = reward, value, next_value, survival, rollout["ended"], rollout["valid"]
        advantage = generalised_advantages(*steps, settings.discount, settings.gae_lambda)
        return rollout | {"advantage": advantage, "value_target": advantage + value}

    def learn(self, rollout: Batch) -> dict[str, float]:
        """Update the actor and the critic on a rollout's valid steps, and return metrics."""
        settings, ranks, head, rows = self.settings, self.ranks, self.actor.head, []
        if ranks.sum(rollout["valid"].sum()) < 2:
            return {}
        self.critic.rescale_values(rollout["value_target"][rollout["valid"]], ranks)
        for batch in self._minibatches(rollout):
            outputs = self.actor.outputs(features_in(batch), batch["hidden"], batch["ended"])
            valid, samples = batch["valid"], batch["valid"].sum()
            weight = valid / samples.clamp(min=1)  # for a mean over the valid steps

            log_ratio = (head.log_prob(outputs, batch["action"]) - batch["log_prob"]) * valid
            gain = clipped_objective(log_ratio, batch["advantage"], settings.clip, settings.clip)
            gain = gain.add(head.entropy(outputs), alpha=settings.entropy_weight)
            value = self.critic.layers(batch["critic_input"]).squeeze(-1)
            value_loss = mse_loss(value, batch["value_target"], reduction="none")

            self.optimiser.zero_grad()
            (weight * (value_loss - gain)).sum().backward()
            ranks.average_gradients(self.optimiser.weights, samples)
            self.optimiser.step()
            rows.append((weight, value_loss.detach(), log_ratio.detach()))
        weight, value_loss, log_ratio = (
            torch.cat(column, -1) for column in zip(*rows, strict=True)
        )
        totals = torch.stack(
            [(weight * value_loss).sum(), (weight * estimated_kl(log_ratio)).sum()]
        )
        value_error, kl = ranks.mean(totals[None] / len(rows)).tolist()
        metrics = {"ppo/value_loss": value_error, "ppo/kl": kl}
        if head.gives("std"):
            metrics["ppo/action_std"] = ranks.mean(head.std(outputs)[None]).item()
        return metrics

    def _minibatches(self, rollout: Batch) -> Iterator[Batch]:
        """Standardised columns, as shuffled single steps, or whole worlds for a recurrent actor."""
        deviation, mean = self.ranks.std_mean(rollout["advantage"][rollout["valid"]])
        columns = as_columns(self.actor.normalised(features_in(rollout))) | {
            "critic_input": self.critic.normaliser(rollout["critic_input"]),
            "advantage": (rollout["advantage"] - mean) / (deviation + 1e-8),
            "value_target": self.critic.value_normaliser(rollout["value_target"]),
            "valid": rollout["valid"].float(),
            **{name: rollout[name] for name in ("action", "log_prob", "ended")},
        }
        hidden, recurrent = rollout["hidden"], bool(self.actor.hidden_size)
        if not recurrent:
            columns = {name: column.flatten(0, 1) for name, column in columns.items()}
        axis = 1 if recurrent else 0
        for _ in range(self.settings.epochs):
            order = self.shuffled(columns["valid"].shape[axis])
            for chosen in order.tensor_split(self.settings.minibatches):
                batch = chosen_rows(columns, chosen, axis)
                yield batch | {"hidden": hidden[chosen] if recurrent else hidden}

    def _require_possible(self) -> None:
        settings = self.settings
        worlds = settings.num_envs // self.ranks.count
        each = f", {worlds} a worker" if self.ranks.count > 1 else ""
        if self.actor.hidden_size and worlds < settings.minibatches:
            raise InputError(
                f"A recurrent model needs algo.num_envs ({settings.num_envs}{each}) to be at least "
                f"algo.minibatches ({settings.minibatches}): each minibatch holds whole worlds."
            )
        if worlds * settings.rollout_steps < settings.minibatches:
            raise InputError(
                f"algo.num_envs ({settings.num_envs}{each}) gives each worker fewer samples than "
                f"algo.minibatches ({settings.minibatches})."
            )
        if settings.cat.enabled and not self.interaction.env.has_constraints:
            raise InputError("algo.cat.enabled=true needs constraints, and task.limits has none.")

"""Soft Actor-Critic with a learned temperature (Haarnoja et al., 2018, arXiv:1812.05905)."""

import copy
import math
from typing import ClassVar

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from typing_extensions import override

from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.critics import update_target
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.off_policy import OffPolicyLearner, OffPolicySettings
from realward_policies.algorithms.schedules import linear, set_learning_rate
from realward_policies.bounds import LearningRate
from realward_policies.data.batch import Batch
from realward_policies.data.context import TrainingContext
from realward_policies.heads import HeadSettings
from realward_policies.heads.gaussian import SquashedGaussianSettings


class SACSettings(OffPolicySettings):
    """`algo=sac`."""

    random_steps: NonNegativeInt
    initial_temperature: PositiveFloat
    entropy_per_action: float
    final_learning_rate: LearningRate | None
    needs: ClassVar[tuple[str, ...]] = ("mode", "rsample", "bounded")

    @override
    def usual_head(self) -> HeadSettings:
        return SquashedGaussianSettings(kind="squashed_gaussian")

    @override
    def build(self, context: TrainingContext, seed: int) -> "SAC":
        return SAC(self, context, seed)


class Temperature(nn.Module):
    """The weight of entropy in the return, which is learned so as to reach a target entropy."""

    def __init__(self, initial: float, entropy: float) -> None:
        super().__init__()
        self.logarithm, self._entropy = nn.Parameter(torch.tensor(math.log(initial))), entropy

    def value(self) -> Tensor:
        """The temperature, with no gradient."""
        return self.logarithm.detach().exp()

    def loss(self, log_prob: Tensor) -> Tensor:
        """Raises the temperature while sampled actions show less than the target entropy."""
        return self.logarithm * (-self._entropy - log_prob.detach().mean())


class SAC(OffPolicyLearner):
    """Maximises reward plus entropy, with twin critics of that soft value."""

    settings: SACSettings
    saved = (*OffPolicyLearner.saved, "temperature")
    critics_remember = True  # whether a recurrent actor's critics get a memory of the same size

    def __init__(
        self, settings: SACSettings, context: TrainingContext, seed: int, **columns: int
    ) -> None:
        super().__init__(settings, context, seed, **columns)
        memory_size = self.actor.hidden_size if self.critics_remember else 0
        self.critics = self.make_critics(memory_size, one_by_one=True)
        self.target_critics = copy.deepcopy(self.critics)
        entropy = settings.entropy_per_action * self.policy.action_map.size
        self.temperature = Temperature(settings.initial_temperature, entropy).to(self.device)
        self._optimisers: list[Adam] = []
        self.critic_optimiser = self._adam(self.critics)
        self.actor_optimiser = self._adam(self.actor, self.temperature)

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        first, last = self.settings.learning_rate, self.settings.final_learning_rate
        for optimiser in self._optimisers:
            set_learning_rate(optimiser, linear(first, last or first, progress))
        if metrics := super().iterate(progress):
            metrics[f"{self.settings.kind}/temperature"] = self.temperature.value().item()
        return metrics

    @override
    def collect(self) -> None:
        self.replay.take(self.explore())

    @override
    def update(self, number: int) -> dict[str, Tensor]:
        batch = self.replay.sample(self.settings.batch_size, self.random)
        target = self.value_target(batch)
        state = self.critic_state(self.critics, batch)
        critic_loss = self.critics.error(state, batch["action"], target)
        self.update_critics(critic_loss)
        if number % self.settings.actor_every == 0:
            outputs = self.replay.outputs(self.actor, batch)
            optimiser_step(self.actor_optimiser, self.actor_loss(state.detach(), outputs))
        return {"critic_loss": critic_loss.detach()}

    @torch.no_grad()
    def value_target(self, batch: Batch) -> Tensor:
        """r + discount * (min Q(s', a') - temperature * log p(a')), with a' from the actor."""
        action, log_prob = self.next_action(batch)
        state = self.critic_state(self.target_critics, batch, "next_")
        value = self.target_critics.lower(state, action)
        return self.bootstrapped(batch, value - self.temperature.value() * log_prob[:, None])

    def next_action(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """An action drawn in each transition's next state, and its log-probability."""
        outputs = self.replay.outputs(self.actor, batch, "next_")
        return self.actor.head.rsample(outputs, self.random)

    def actor_loss(self, state: Tensor, outputs: Tensor) -> Tensor:
        """temperature * log p(a) - min Q(s, a), with a from the actor, and the temperature's."""
        action, log_prob = self.actor.head.rsample(outputs, self.random)
        value = self.critics.lower(state, action).squeeze(1)
        loss = (self.temperature.value() * log_prob - value).mean()
        return loss + self.temperature.loss(log_prob)

    def update_critics(self, loss: Tensor) -> None:
        """Take a step down `loss`, and let the target critics follow."""
        optimiser_step(self.critic_optimiser, loss)
        update_target(self.target_critics, self.critics, self.settings.target_rate)

    @torch.no_grad()
    def explore(self) -> Tensor:
        """An action for each world: uniform for the first `random_steps`, and then the actor's."""
        outputs, action = self.interaction.propose(), self._random_action()
        return self.actor.head.rsample(outputs, self.random)[0] if action is None else action

    def _random_action(self) -> Tensor | None:
        if self.context.env_steps >= self.settings.random_steps:
            return None
        shape = (self.interaction.env.num_envs, self.policy.action_map.size)
        return 2 * torch.rand(shape, generator=self.random, device=self.device) - 1

    def _adam(self, *modules: nn.Module) -> Adam:
        weights = [weight for module in modules for weight in module.parameters()]
        self._optimisers.append(Adam(weights, rate=self.settings.learning_rate))
        return self._optimisers[-1]

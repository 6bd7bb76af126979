"""The soft actor-critic core of SAC and SRL: twin critics, a learned temperature, and the loop."""

import copy
import math
from abc import abstractmethod
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import LearningRate
from realward_policies.algorithms.off_policy import Batch, OffPolicyLearner, OffPolicySettings
from realward_policies.algorithms.perceptron import Critics
from realward_policies.networks import ModelSettings

LOG_STD_RANGE = (-20.0, 2.0)
SQUASH_FLOOR = 1e-6  # keeps the logarithm finite where tanh saturates


class SoftSettings(OffPolicySettings):
    random_steps: NonNegativeInt
    initial_temperature: PositiveFloat
    entropy_per_action: float
    final_learning_rate: LearningRate | None = None

    def require_plain(self, model: ModelSettings) -> None:
        if model.recurrent_size or type(model).build is not ModelSettings.build:
            raise InputError(
                f"algo={self.kind} cannot train a recurrent or custom model. Use model=mlp, "
                "or algo=ppo."
            )


def log_probability(noise: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
    """Of `action = tanh(mean + exp(log_std) * noise)`, summed over the last axis, which stays."""
    stretch = (1 - action.square() + SQUASH_FLOOR).log()
    terms = torch.addcmul(log_std + stretch, noise, noise, value=0.5)
    return -0.5 * math.log(2 * math.pi) * action.shape[-1] - terms.sum(dim=-1, keepdim=True)


class Temperature(nn.Module):
    """The weight of entropy. It rises while the actor has less than `entropy`, and else falls."""

    def __init__(self, initial: float, entropy: float) -> None:
        super().__init__()
        self.logarithm, self._entropy = nn.Parameter(torch.tensor(math.log(initial))), entropy

    def value(self) -> Tensor:
        return self.logarithm.detach().exp()

    def set_gradient(self, log_probabilities: Tensor) -> None:
        self.logarithm.grad = -self._entropy - log_probabilities.detach().mean()


class SoftLearner(OffPolicyLearner):
    def __init__(
        self, settings: SoftSettings, interaction: Interaction, seed: int, **extra_widths: int
    ) -> None:
        super().__init__(settings, interaction, seed, **extra_widths)
        self._soft, actions = settings, self.policy.action_map.size
        self.critics = Critics(
            interaction.critic_size + actions, settings.critic_hidden, settings.critic_activation
        ).to(self.device)
        self.target_critics = copy.deepcopy(self.critics)
        self.temperature = Temperature(
            settings.initial_temperature, settings.entropy_per_action * actions
        ).to(self.device)
        self._online: list[Tensor] = list(self.critics.parameters())
        self._targets: list[Tensor] = list(self.target_critics.parameters())
        self._optimisers: list[Adam] = []
        self.critic_optimiser = self.adam(self.critics)
        self.actor_optimiser = self.adam(self.policy.network, self.temperature)

    @abstractmethod
    def collect(self) -> None:
        """Take one step in every world."""

    @abstractmethod
    def update(self, number: int) -> dict[str, Tensor]:
        """Learn from replay once. Returns the losses to log."""

    def parts(self) -> dict[str, Any]:
        names = "replay normaliser critics target_critics temperature"
        names += " critic_optimiser actor_optimiser"
        return {name: getattr(self, name) for name in names.split()}

    def adam(self, *modules: nn.Module) -> Adam:
        weights = [weight for module in modules for weight in module.parameters()]
        self._optimisers.append(Adam(weights, self._soft.learning_rate))
        return self._optimisers[-1]

    def iterate(self, progress: float) -> dict[str, float]:
        settings, losses = self._soft, []
        first, last = settings.learning_rate, settings.final_learning_rate or settings.learning_rate
        for optimiser in self._optimisers:
            optimiser.learning_rate = first + progress * (last - first)
        for _ in range(self.steps_per_iteration):
            self.collect()
            if len(self.replay) >= settings.batch_size:
                losses += [self.update(number) for number in self.updates_due()]
        if not losses:
            return {}
        temperature = self.temperature.value().item()
        return self.mean_figures(losses) | {f"{settings.kind}/temperature": temperature}

    def random_action(self) -> Tensor | None:
        """Uniform, while the run is within its first `random_steps`."""
        if self.interaction.env_steps >= self._soft.random_steps:
            return None
        shape = (self.interaction.env.num_envs, self.policy.action_map.size)
        return 2 * torch.rand(shape, generator=self.random, device=self.device) - 1

    def value_target(self, batch: Batch, action: Tensor, log_probability: Tensor) -> Tensor:
        """`action` was sampled in the batch's next states."""
        value = self.target_critics.lower(self.normaliser(batch["next_critic_input"]), action)
        return self.backed_up(batch, value - self.temperature.value() * log_probability)

    def update_critics(self, features: Tensor, action: Tensor, target: Tensor) -> Tensor:
        loss = self.critics.set_gradients(features, action, target)
        self.step_critics()
        return loss

    def step_critics(self) -> None:
        self.critic_optimiser.step()
        torch._foreach_lerp_(self._targets, self._online, self._soft.target_rate)

"""Soft Actor-Critic with a learned temperature (Haarnoja et al., 2018, arXiv:1812.05905)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.perceptron import Perceptron, Trace
from realward_policies.algorithms.sac_base import (
    LOG_STD_RANGE,
    SQUASH_FLOOR,
    SoftLearner,
    SoftSettings,
    log_probability,
)
from realward_policies.networks import GaussianNetwork, ModelSettings
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import EnvSpec


class SACSettings(SoftSettings):
    def make_policy(self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings) -> Policy:
        self.require_plain(model)
        return Policy(spec, features, model, self.squash, GaussianNetwork)

    def build(self, interaction: Interaction, seed: int) -> "SAC":
        return SAC(self, interaction, seed)


@dataclass(frozen=True)
class Sample:
    action: Tensor
    log_probability: Tensor
    offset: Tensor  # from the mean, before the tanh
    unclamped: Tensor  # where log_std was within its range, and so has a gradient
    output: Tensor  # the network's: the mean, then log_std
    trace: Trace


class SAC(SoftLearner):
    def __init__(
        self, settings: SACSettings, interaction: Interaction, seed: int, **extra_widths: int
    ) -> None:
        super().__init__(settings, interaction, seed, **extra_widths)
        self.settings, network = settings, self.policy.network
        assert isinstance(network, GaussianNetwork)
        layers = [layer for layer in network.layers if isinstance(layer, nn.Linear)]
        self.actor = Perceptron([*layers, network.head], network.activation)
        self._normalised = network.normaliser.forward

    def sample(self, actor_input: Tensor) -> Sample:
        output, trace = self.actor.run(self._normalised(actor_input))
        mean, wanted = output.chunk(2, dim=1)
        log_std, noise = wanted.clamp(*LOG_STD_RANGE), self.noise_like(mean)
        offset = log_std.exp() * noise
        action = (mean + offset).tanh()
        likelihood = log_probability(noise, log_std, action)
        return Sample(action, likelihood, offset, log_std == wanted, output, trace)

    @torch.no_grad()
    def explore(self) -> Tensor:
        action = self.random_action()
        return self.sample(self.interaction.actor_input).action if action is None else action

    def collect(self) -> None:
        self.take(self.explore())

    @torch.no_grad()
    def update(self, number: int) -> dict[str, Tensor]:
        batch = self.replay.sample(self.settings.batch_size, self.random)
        following = self.sample(batch["next_actor_input"])
        target = self.value_target(batch, following.action, following.log_probability)
        features = self.normaliser(batch["critic_input"])
        loss = self.update_critics(features, batch["action"], target)
        if number % self.settings.actor_every == 0:
            sample = self.sample(batch["actor_input"])
            self.step_actor(sample, self.actor_gradient(sample, features))
        return {"critic_loss": loss}

    def actor_gradient(self, sample: Sample, features: Tensor) -> Tensor:
        """At its output, of the mean of temperature * log probability - the lower value."""
        temperature = self.temperature.value()
        action, squash_slope = sample.action, 1 - sample.action.square()
        by_action = 2 * temperature * action / (squash_slope + SQUASH_FLOOR)
        by_mean = (by_action - self.critics.slope_of_lower(features, action)) * squash_slope
        by_log_std = (by_mean * sample.offset - temperature) * sample.unclamped
        return torch.cat([by_mean, by_log_std], 1) / len(action)

    def step_actor(self, sample: Sample, gradient: Tensor) -> None:
        self.actor.set_gradients(sample.trace, gradient)
        self.temperature.set_gradient(sample.log_probability)
        self.actor_optimiser.step()

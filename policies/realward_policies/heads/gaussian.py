"""Heads built on a normal distribution, and the deterministic one."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_policies.action_map import ActionMap
from realward_policies.heads import HeadSettings, LinearHead
from realward_policies.kernels.losses import for_each_row, squashed_draw

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = (-20.0, 2.0)
SQUASH_FLOOR = 1e-6  # keeps the logarithm finite where tanh saturates
EDGE = 0.999  # a given action is kept this far inside ±1, where tanh has no inverse


def noise_like(tensor: Tensor, random: torch.Generator) -> Tensor:
    """Standard normal noise of the tensor's shape, on its device."""
    return torch.randn(tensor.shape, generator=random, device=tensor.device)


def normal_log_prob(value: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """The log-density of independent normal distributions, summed over the last axis."""
    distance = ((value - mean) * (-log_std).exp()).square().sum(dim=-1)
    return -0.5 * distance - (log_std + LOG_ROOT_TWO_PI).sum(dim=-1)


class GaussianHead(LinearHead):
    """A normal distribution whose deviation is learned for each action, whatever the state."""

    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__(inputs, actions)
        self.log_std = nn.Parameter(torch.zeros(actions))

    @override
    def start_with(self, std: float) -> None:
        nn.init.constant_(self.log_std, math.log(std))

    @override
    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    @override
    def sample(self, outputs: Tensor, random: torch.Generator) -> Tensor:
        return torch.addcmul(outputs, self.log_std.exp(), noise_like(outputs, random))

    @override
    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        varied, fixed = {"mean": outputs, "log_std": self.log_std}, {"action": action}
        plain = partial(normal_log_prob, action, outputs, self.log_std)
        width = {"width": outputs.shape[-1]}
        fits = action.shape == outputs.shape and action.shape[-1:] == varied["log_std"].shape
        return for_each_row(
            "normal", plain, varied, fixed, width, action.shape[:-1] if fits else None
        )

    @override
    def entropy(self, outputs: Tensor) -> Tensor:
        return (self.log_std + (0.5 + LOG_ROOT_TWO_PI)).sum().expand(outputs.shape[:-1])

    @override
    def std(self, outputs: Tensor) -> Tensor:
        return self.log_std.exp().mean()


class SquashedGaussianHead(LinearHead):
    """The tanh of a normal draw, whose mean and log deviation both depend on the state."""

    bounded, signed = True, (True, False)

    @override
    def mode(self, outputs: Tensor) -> Tensor:
        return outputs[..., : self.out_features // 2].tanh()

    @override
    def sample(self, outputs: Tensor, random: torch.Generator) -> Tensor:
        return self.rsample(outputs, random)[0]

    @override
    def rsample(self, outputs: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        noise = noise_like(outputs[..., : self.out_features // 2], random)

        def plain() -> tuple[Tensor, Tensor]:
            mean, log_std = mean_and_log_std(outputs)
            action = torch.addcmul(mean, log_std.exp(), noise).tanh()
            return action, squashed_log_prob(action, log_std, noise)

        limits = {"low": LOG_STD_RANGE[0], "high": LOG_STD_RANGE[1], "floor": SQUASH_FLOOR}
        return squashed_draw(plain, outputs, noise, limits)

    @override
    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        action = action.clamp(-EDGE, EDGE)
        log_slope = torch.log1p(-action.square()).sum(dim=-1)
        return normal_log_prob(action.atanh(), *mean_and_log_std(outputs)) - log_slope


def squashed_log_prob(action: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
    """The log-density of `action = tanh(mean + exp(log_std) * noise)`, over the last axis."""
    log_slope = (1 - action.square() + SQUASH_FLOOR).log()
    return -(log_std + log_slope + (0.5 * noise.square() + LOG_ROOT_TWO_PI)).sum(dim=-1)


def mean_and_log_std(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """A squashed Gaussian's parameters before the tanh, with the deviation kept in range."""
    mean, log_std = outputs.chunk(2, dim=-1)
    return mean, log_std.clamp(*LOG_STD_RANGE)


class DeterministicHead(LinearHead):
    """The tanh of a linear layer. A learner that explores with it adds noise of its own."""

    bounded = True

    @override
    def combined(self, sides: Sequence[Tensor]) -> Tensor:
        return super().combined([side.tanh() for side in sides])

    @override
    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    @override
    def loss(self, outputs: Tensor, action: Tensor) -> Tensor:
        return (outputs - action).square().sum(dim=-1)


class GaussianSettings(HeadSettings):
    """`head=gaussian`, PPO's usual head."""

    @override
    def build(self, inputs: int, action_map: ActionMap) -> GaussianHead:
        return GaussianHead(inputs, action_map.size)


class SquashedGaussianSettings(HeadSettings):
    """`head=squashed_gaussian`, SAC's usual head."""

    @override
    def build(self, inputs: int, action_map: ActionMap) -> SquashedGaussianHead:
        return SquashedGaussianHead(inputs, action_map.size)


class DeterministicSettings(HeadSettings):
    """`head=deterministic`, the usual head of TD3 and DrQ."""

    @override
    def build(self, inputs: int, action_map: ActionMap) -> DeterministicHead:
        return DeterministicHead(inputs, action_map.size)

"""The distributions from which PPO draws its actions."""

from typing import Protocol

import torch
from torch import Tensor, nn

from realward_policies.networks import BetaNetwork

EDGE = 1e-6  # a Beta sample is kept this far from either end, where its density has no logarithm


class Exploration(Protocol):
    """`proposal` is what `Network.propose` gives: the distribution's parameters for each row."""

    def sample(self, proposal: Tensor, random: torch.Generator) -> Tensor: ...

    def log_probability(self, action: Tensor, proposal: Tensor) -> Tensor:
        """Less any constant, since it cancels in every ratio."""

    def entropy(self, proposal: Tensor, weight: Tensor) -> Tensor:
        """Its mean by `weight`, less any constant."""

    def spread(self, proposal: Tensor) -> Tensor:
        """The mean standard deviation."""


class Gaussian:
    """Around the network's output, with one learned deviation per action."""

    def __init__(self, log_std: nn.Parameter) -> None:
        self._log_std = log_std

    def sample(self, proposal: Tensor, random: torch.Generator) -> Tensor:
        noise = torch.randn(proposal.shape, generator=random, device=proposal.device)
        return proposal + self._log_std.exp() * noise

    def log_probability(self, action: Tensor, proposal: Tensor) -> Tensor:
        distance = ((action - proposal) * (-self._log_std).exp()).square().sum(dim=-1)
        return -0.5 * distance - self._log_std.sum()

    def entropy(self, proposal: Tensor, weight: Tensor) -> Tensor:
        return self._log_std.sum()

    def spread(self, proposal: Tensor) -> Tensor:
        return self._log_std.exp().mean()


class Beta:
    """Stretched over -1 to 1, so that no action is ever clipped (Chou et al., 2017)."""

    def sample(self, proposal: Tensor, random: torch.Generator) -> Tensor:
        first, second = torch._standard_gamma(proposal, generator=random).chunk(2, dim=-1)
        return 2 * (first / (first + second)).clamp(EDGE, 1 - EDGE) - 1

    def log_probability(self, action: Tensor, proposal: Tensor) -> Tensor:
        return self._of(proposal).log_prob((action.double() + 1) / 2).sum(dim=-1).float()

    def entropy(self, proposal: Tensor, weight: Tensor) -> Tensor:
        return (self._of(proposal).entropy().sum(dim=-1).float() * weight).sum()

    def spread(self, proposal: Tensor) -> Tensor:
        return 2 * self._of(proposal).stddev.mean()

    @staticmethod
    def _of(proposal: Tensor) -> torch.distributions.Beta:
        # In float32 the log-gamma terms of a narrow distribution cancel to noise.
        alpha, beta = proposal.double().chunk(2, dim=-1)
        return torch.distributions.Beta(alpha, beta, validate_args=False)


def exploration_for(network: nn.Module, log_std: nn.Parameter) -> Exploration:
    return Beta() if isinstance(network, BetaNetwork) else Gaussian(log_std)

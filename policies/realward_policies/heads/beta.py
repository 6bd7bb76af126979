"""Beta distributions over -1 to 1, so that no action is ever clipped (Chou et al., 2017)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from typing_extensions import override

from realward_policies.action_map import ActionMap
from realward_policies.heads import HeadSettings, LinearHead
from realward_policies.kernels.losses import for_each_row

EDGE = 1e-6  # an action is kept this far from either end, where its density has no logarithm
MAX_LOG_CONCENTRATION = 10.0


class BetaHead(LinearHead):
    """Its outputs are every action's alpha, and then every beta. It acts by the mean.

    The layer sets the peak and the logarithm of the concentration. Both parameters stay above 1,
    as with a softplus on each, but a narrow distribution needs no large weights.
    """

    bounded, signed = True, (True, False)

    def __init__(self, inputs: int, resting_action: Tensor) -> None:
        super().__init__(inputs, len(resting_action))
        with torch.no_grad():
            self.bias.chunk(2)[0].copy_(resting_action.clamp(-0.9, 0.9).atanh())

    @override
    @torch.no_grad()
    def start_with(self, std: float) -> None:
        self.bias.chunk(2)[1].fill_(max(1 / std**2 - 3, 0.5)).log_()

    @override
    def combined(self, sides: Sequence[Tensor]) -> Tensor:
        peak, log_concentration = super().combined(sides).chunk(2, dim=-1)
        half = 0.5 * log_concentration.clamp(max=MAX_LOG_CONCENTRATION).exp()
        lean = half * peak.tanh()
        return torch.cat([1 + half + lean, 1 + half - lean], dim=-1)

    @override
    def mode(self, outputs: Tensor) -> Tensor:
        alpha, beta = outputs.chunk(2, dim=-1)
        return (alpha - beta) / (alpha + beta)

    @override
    def sample(self, outputs: Tensor, random: torch.Generator) -> Tensor:
        # Unlike torch.distributions, this takes a generator. Gradients pass through it too.
        first, second = torch._standard_gamma(outputs, generator=random).chunk(2, dim=-1)
        return 2 * (first / (first + second)).clamp(EDGE, 1 - EDGE) - 1

    @override
    def rsample(self, outputs: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        action = self.sample(outputs, random)
        return action, self.log_prob(outputs, action)

    @override
    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        def plain() -> Tensor:
            share = ((action.double() + 1) / 2).clamp(EDGE / 2, 1 - EDGE / 2)
            return (_distribution(outputs).log_prob(share) - math.log(2)).sum(dim=-1).float()

        *rows, width = action.shape
        shape = action.shape[:-1] if outputs.shape == (*rows, 2 * width) else None
        constants = {"width": width, "edge": EDGE / 2}
        return for_each_row(
            "beta", plain, {"outputs": outputs}, {"action": action}, constants, shape
        )

    @override
    def entropy(self, outputs: Tensor) -> Tensor:
        def plain() -> Tensor:
            return (_distribution(outputs).entropy() + math.log(2)).sum(dim=-1).float()

        constants = {"width": outputs.shape[-1] // 2, "edge": 0, "action": None}
        return for_each_row("beta", plain, {"outputs": outputs}, {}, constants, outputs.shape[:-1])

    @override
    def std(self, outputs: Tensor) -> Tensor:
        return 2 * _distribution(outputs).stddev.mean()


def _distribution(outputs: Tensor) -> torch.distributions.Beta:
    # In float32 the log-gamma terms of a narrow distribution cancel to noise.
    alpha, beta = outputs.double().chunk(2, dim=-1)
    return torch.distributions.Beta(alpha, beta, validate_args=False)


class BetaSettings(HeadSettings):
    """`head=beta`. Each distribution starts with its peak on the action's resting value."""

    @override
    def build(self, inputs: int, action_map: ActionMap) -> BetaHead:
        return BetaHead(inputs, action_map.resting_action())

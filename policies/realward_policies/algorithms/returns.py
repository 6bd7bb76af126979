"""Advantages, and the policy-gradient objective that uses them."""

import torch
from torch import Tensor

from realward_policies.kernels.losses import for_each_row


def generalised_advantages(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    survival: Tensor,
    ended: Tensor,
    valid: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimates (Schulman et al., 2016). Every tensor is (steps, worlds).

    `next_value` is that of the state a step led to, before any reset, and `survival` is the chance
    that reward can follow it: 0 at a termination, but 1 at a time limit.
    """
    advantages = (reward + discount * survival * next_value - value) * valid
    carried = discount * gae_lambda * survival * ~ended
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def group_advantages(returns: Tensor, present: Tensor, correction: int, epsilon: float) -> Tensor:
    """Standardise (groups, size) returns within each group, over the members that are `present`.

    `correction` is Bessel's, and `epsilon` is added to the deviation.
    """
    count = present.sum(dim=1, keepdim=True)
    centred = (returns - (returns * present).sum(dim=1, keepdim=True) / count) * present
    variance = centred.square().sum(dim=1, keepdim=True) / (count - correction)
    return centred / (variance.sqrt() + epsilon)


def clipped_objective(log_ratio: Tensor, advantage: Tensor, low: float, high: float) -> Tensor:
    """PPO's objective, to be maximised, with the ratio clipped to 1 - `low` and 1 + `high`."""

    def plain() -> Tensor:
        ratio = log_ratio.exp()
        return torch.minimum(ratio * advantage, ratio.clamp(1 - low, 1 + high) * advantage)

    varied, fixed = {"log_ratio": log_ratio}, {"advantage": advantage}
    rows = log_ratio.shape if log_ratio.shape == advantage.shape else None
    return for_each_row("clipped", plain, varied, fixed, {"low": 1 - low, "high": 1 + high}, rows)


def estimated_kl(log_ratio: Tensor) -> Tensor:
    """Each sample's estimate of the KL divergence from the old policy, with no gradient."""
    log_ratio = log_ratio.detach()
    return log_ratio.expm1() - log_ratio

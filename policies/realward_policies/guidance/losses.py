"""The two losses. Each takes only the rows of a batch that a teacher answered, as (rows, 1)."""

import math

import torch
from torch import Tensor

from realward_policies.guidance.settings import ActionGuidance

EDGE = 0.999  # a teacher's action is kept this far inside ±1, where a tanh has no inverse


def value_margin(taught: Tensor, replayed: Tensor, margin: float, batch_size: int) -> Tensor:
    """Value-Margin Regularisation of one critic, from its values of the two actions.

    It is a mean over the whole batch, in which an unanswered row counts as 0.
    """
    return (taught - replayed.detach() - margin).square().sum() / batch_size


def advantage_weights(taught: Tensor, own: Tensor, settings: ActionGuidance) -> Tensor:
    """From the lower critic's values of the teacher's action and of the policy's mean action.

    Rows where the teacher is no better get 0, and the rest are divided by their number.
    """
    advantage = (taught - own).detach()
    better = advantage > 0
    weights = (advantage / settings.temperature).exp().clamp(max=settings.max_weight)
    return weights * better / better.sum().clamp(min=1)


def action_guidance(log_likelihood: Tensor, weights: Tensor) -> Tensor:
    """Advantage-Weighted Action Guidance."""
    return -(weights * log_likelihood).sum()


def normal_log_likelihood(value: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    terms = 0.5 * ((value - mean) / log_std.exp()).square() + log_std + 0.5 * math.log(2 * math.pi)
    return -terms.sum(dim=1, keepdim=True)


def squashed_log_likelihood(action: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Of `action` as the tanh of a normal draw."""
    action = action.clamp(-EDGE, EDGE)
    stretch = torch.log1p(-action.square()).sum(dim=1, keepdim=True)
    return normal_log_likelihood(action.atanh(), mean, log_std) - stretch

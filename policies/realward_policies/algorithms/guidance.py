"""Found-RL's two losses. In each, a row is `counted` once if a teacher answered it, or else not."""

from torch import Tensor

from realward_policies.data.teachers.settings import ActionGuidance


def value_margin(
    taught: Tensor, replayed: Tensor, margin: float, batch_size: int, counted: Tensor | float = 1.0
) -> Tensor:
    """Value-Margin Regularisation, from the values of the teacher's and the replayed actions.

    It is a sum over the critics, and a mean over a batch in which an unanswered row counts as 0.
    """
    return ((taught - replayed.detach() - margin) * counted).square().sum() / batch_size


def advantage_weights(
    taught: Tensor, own: Tensor, settings: ActionGuidance, counted: Tensor | float = 1.0
) -> Tensor:
    """AWAG's weights, from the lower critic's values of the teacher's and the policy's actions.

    Rows where the teacher is no better get 0, and the rest are divided by their number.
    """
    advantage = (taught - own).detach() * counted
    better = advantage > 0
    weights = (advantage / settings.temperature).exp().clamp(max=settings.max_weight)
    return weights * better / better.sum().clamp(min=1)


def action_guidance(log_likelihood: Tensor, weights: Tensor) -> Tensor:
    """Advantage-Weighted Action Guidance: the weighted loss of imitating the teacher's actions."""
    return -(weights * log_likelihood).sum()

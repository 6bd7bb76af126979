"""Found-RL's two losses. Each takes only the rows of a batch that a teacher answered."""

from torch import Tensor

from realward_policies.data.teachers.settings import ActionGuidance


def value_margin(taught: Tensor, replayed: Tensor, margin: float, batch_size: int) -> Tensor:
    """Value-Margin Regularisation, from the values of the teacher's and the replayed actions.

    It is a sum over the critics, and a mean over a batch in which an unanswered row counts as 0.
    """
    return (taught - replayed.detach() - margin).square().sum() / batch_size


def advantage_weights(taught: Tensor, own: Tensor, settings: ActionGuidance) -> Tensor:
    """AWAG's weights, from the lower critic's values of the teacher's and the policy's actions.

    Rows where the teacher is no better get 0, and the rest are divided by their number.
    """
    advantage = (taught - own).detach()
    better = advantage > 0
    weights = (advantage / settings.temperature).exp().clamp(max=settings.max_weight)
    return weights * better / better.sum().clamp(min=1)


def action_guidance(log_likelihood: Tensor, weights: Tensor) -> Tensor:
    """Advantage-Weighted Action Guidance: the weighted loss of imitating the teacher's actions."""
    return -(weights * log_likelihood).sum()

"""The reward bonus of Conditional Contrastive Action Alignment."""

import torch
from torch import Tensor

from realward_hardware.vlm import anchors
from realward_policies.action_map import ActionMap
from realward_policies.data.batch import copied_to_host
from realward_sim.interfaces import StateTree

_NEGATIVES = torch.from_numpy(anchors.NEGATIVES)


def margins(probabilities: Tensor, taken: Tensor) -> Tensor:
    """By how much each row's `taken` anchor is likelier than every one unlike it, or else 0."""
    own = probabilities.gather(1, taken[:, None])[:, 0]
    return (own - (probabilities * _NEGATIVES[taken]).amax(dim=1)).clamp(min=0)


def are_probabilities(rows: Tensor) -> Tensor:
    """Which rows are non-negative and add up to 1."""
    return (rows >= 0).all(dim=1) & ((rows.sum(dim=1) - 1).abs() < 0.02)  # bfloat16 is coarse


class AlignmentBonus:
    """A reward bonus: the margin of the action's anchor, standardised over all margins so far."""

    def __init__(self, weight: float, action_map: ActionMap) -> None:
        self._weight, self._action_map = weight, action_map
        self._mean, self._variance, self._count = 0.0, 1.0, 1e-4

    def __call__(self, probabilities: Tensor, action: Tensor) -> Tensor:
        """The bonus for each of one or more rows, on the CPU, as `probabilities` is."""
        commands = copied_to_host(dict(self._action_map(action)[0]))
        pair = (commands[name][:, 0].numpy() for name in ("acceleration", "steering_angle"))
        margin = margins(probabilities, torch.from_numpy(anchors.of_action(*pair)))
        self._count += len(margin)
        share, shift = len(margin) / self._count, margin.mean().item() - self._mean
        spread = margin.var(correction=0).item()
        self._variance += share * (spread - self._variance + (1 - share) * shift**2)
        self._mean += share * shift
        return self._weight * ((margin - self._mean) / (self._variance + 1e-8) ** 0.5).clamp(-1, 1)

    def state_dict(self) -> StateTree:
        """The running mean, variance and count."""
        return {"moments": [self._mean, self._variance, self._count]}

    def load_state_dict(self, state: StateTree) -> None:
        """Restore the running statistics."""
        self._mean, self._variance, self._count = state["moments"]

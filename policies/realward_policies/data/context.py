"""What every learner is given, whether or not it has a simulator."""

import torch
from typing_extensions import override

from realward_policies.data.state import Stateful
from realward_policies.policy import Policy
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import StateTree


class TrainingContext(Stateful):
    """The policy to train, its device, the run's workers, and the run's counters.

    The run ends when `env_steps` reaches its `steps`. A learner that steps no world adds the
    number of samples that it has learned from.
    """

    saved = ("env_steps", "nan_resets")

    def __init__(self, policy: Policy, device: torch.device, ranks: Ranks = ALONE) -> None:
        self.policy, self.device, self.ranks = policy.to(device), device, ranks
        self.env_steps = 0
        self.nan_resets = 0  # as of the last `statistics`

    def end_iteration(self) -> None:
        """Do what has to wait until a learner's `iterate` has returned."""

    def statistics(self) -> dict[str, float]:
        """Metrics of the episodes since the last call."""
        return {}

    @override
    def state_dict(self) -> StateTree:
        return {"env": None} | super().state_dict()

"""Constraints as Terminations (Chane-Sane et al., 2024, arXiv:2403.18765).

Breaking a constraint gives a step a chance of ending the episode, which forfeits future reward.
The chance only discounts returns: nothing is sampled, and the simulator is never reset by it.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import Range, Settings, StateTree


class ConstraintSettings(Settings):
    """`algo.cat`: the first and last chance that the worst violation ends an episode."""

    enabled: bool
    probability: Range[Annotated[float, Field(gt=0, le=1)]]
    smoothing: Annotated[float, Field(ge=0, lt=1)]


class ConstraintTerminations:
    """Turns violations into chances of termination, relative to the worst recent violation."""

    def __init__(
        self, settings: ConstraintSettings, device: torch.device, ranks: Ranks = ALONE
    ) -> None:
        self._settings, self._device, self._ranks = settings, device, ranks
        self._worst: Tensor | None = None  # per constraint, a moving average of the largest excess

    def chance(self, constraints: Tensor, progress: float) -> Tensor:
        """Each world's chance of ending, from (worlds, constraints) violations."""
        worst = self._ranks.max(constraints.amax(dim=0)).clamp(min=1e-6)
        if self._worst is not None:
            worst = torch.lerp(worst, self._worst, self._settings.smoothing)
        self._worst = worst
        # The expected number of violating steps before an end falls evenly over the run.
        first, last = self._settings.probability
        most = 1 / (1 / first + progress * (1 / last - 1 / first))
        return most * (constraints / worst).clamp(0, 1).amax(dim=1)

    def state_dict(self) -> StateTree:
        """The moving average of each constraint's worst violation."""
        return {"worst": self._worst}

    def load_state_dict(self, state: StateTree) -> None:
        """Restore the moving averages."""
        self._worst = None if state["worst"] is None else state["worst"].to(self._device)

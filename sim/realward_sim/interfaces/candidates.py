"""What a traffic planner gives: scored candidate trajectories, of which the best is driven."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from realward_hardware.channels import Channel
from realward_sim.interfaces.env import Tensors

if TYPE_CHECKING:
    import torch

KIND = "traffic"  # of its bundle
LINES, MODES = 3, 12  # reference lines (the vehicle's lane, left, right) by longitudinal modes
POINTS, POINT_SECONDS = 10, 0.5  # of a trajectory; the first is one such step ahead
NOT_OFFERED = -1000.0  # the score of a candidate on a line that does not exist

CANDIDATES = Channel(
    "candidates",
    (LINES * MODES, POINTS, 2),
    "m",  # in the vehicle's frame
    labels=("x", "y"),
    low=(-300.0, -300.0),
    high=(300.0, 300.0),
    default=(0.0, 0.0),
)
LINE_OFFSETS = Channel(
    "line_offsets",
    (LINES,),
    "m",
    low=(-10.0,) * LINES,
    high=(10.0,) * LINES,
    default=(0.0,) * LINES,
)  # to the left of the vehicle's route
SCORES = Channel(
    "scores",
    (LINES * MODES,),
    "1",  # logits
    low=(NOT_OFFERED,) * (LINES * MODES),
    high=(-NOT_OFFERED,) * (LINES * MODES),
    default=(0.0,) * (LINES * MODES),
)
PLAN = (CANDIDATES, LINE_OFFSETS, SCORES)
# Where a recorded vehicle really went, as far as that is known.
FUTURE, FUTURE_MASK = (
    Channel("future", (POINTS, 2), "m"),
    Channel("future_mask", (POINTS,), dtype="bool"),
)


@runtime_checkable
class CandidateRollouts(Protocol):
    """An `Env` with a row per vehicle that can try out every candidate without taking a step."""

    def returns_of(self, plan: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each candidate's return (rows, candidates), and which rows have a vehicle now."""

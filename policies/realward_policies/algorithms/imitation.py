"""RIFT's first stage: open-loop imitation of recorded traffic.

The candidate whose anchor is nearest learns the recorded future, and the scores learn to pick it.
"""

import math
from typing import ClassVar, cast

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.learner import Learner, mean_metrics, optimiser_step
from realward_policies.algorithms.planner_learning import PlannerAlgoSettings
from realward_policies.algorithms.schedules import set_learning_rate, warm_cosine
from realward_policies.bounds import Fraction
from realward_policies.data.context import TrainingContext
from realward_policies.encoders.planner import ANCHORS, Planner, Proposal
from realward_policies.features import VECTOR
from realward_policies.features.scene import unpacked
from realward_policies.features.traffic import on_route
from realward_sim.interfaces.candidates import FUTURE, FUTURE_MASK, MODES, POINTS

TIE_BREAK = 0.01  # m per m/s²: of modes that all come to rest alike, the gentlest is meant


class ImitationSettings(PlannerAlgoSettings):
    """`algo=imitation`."""

    updates: PositiveInt
    warm_up: Fraction
    uses_reward: ClassVar[bool] = False

    @override
    def build(self, context: TrainingContext, seed: int) -> "Imitation":
        return Imitation(self, context, seed)


@torch.no_grad()
def target_of(
    planner: Planner, proposal: Proposal, route: Tensor, future: Tensor, known: Tensor
) -> Tensor:
    """The candidate whose line is nearest the future's end, and whose anchor follows it best."""
    cos, sin, s, d = on_route(route, future, planner.along).permute(0, 2, 1)
    x, y = future.unbind(dim=2)
    s, d = s + x * cos + y * sin, d + y * cos - x * sin
    end = d.gather(1, known.sum(dim=1, keepdim=True).long() - 1)
    line = (proposal.lines - end).abs().masked_fill(proposal.offered[:, ::MODES] == 0, math.inf)
    apart = ((proposal.anchors - s[:, None]).abs() * known[:, None]).sum(dim=2) / known.sum(1, True)
    mode = apart + TIE_BREAK * apart.new_tensor(ANCHORS).abs()
    return line.argmin(dim=1) * MODES + mode.argmin(dim=1)


class Imitation(Learner):
    """Each update takes one recorded moment from every world, with its future as the label."""

    saved = ("optimiser",)

    def __init__(self, settings: ImitationSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(context, seed)
        if self.interaction.critic_features.channels != (FUTURE, FUTURE_MASK):
            raise InputError("algo=imitation needs task.stage=imitation and its recorded futures.")
        self.settings, self.planner = settings, cast(Planner, self.policy.network)
        self.optimiser = Adam(self.planner.parameters(), weight_decay=settings.weight_decay)

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        settings = self.settings
        share = warm_cosine(progress, settings.warm_up, floor=0.0)
        set_learning_rate(self.optimiser, settings.learning_rate * share)
        return mean_metrics("imitation", [self._update() for _ in range(settings.updates)])

    def _update(self) -> dict[str, Tensor]:
        features, recorded = self.interaction.actor_input, self.interaction.critic_input
        future = recorded[:, -3 * POINTS : -POINTS].reshape(-1, POINTS, 2)
        known, route = recorded[:, -POINTS:], unpacked(features[VECTOR])["route"]
        proposal = self.planner.candidates(features)
        scores = self.planner.scores(proposal.embeddings, proposal.offered)
        target = target_of(self.planner, proposal, route, future, known)
        chosen = proposal.candidates[torch.arange(len(target), device=self.device), target]

        errors = functional.smooth_l1_loss(chosen, future, reduction="none", beta=0.2).sum(dim=2)
        trajectory_loss = (errors * known).sum() / known.sum()
        scoring_loss = functional.cross_entropy(scores, target)
        loss = trajectory_loss + scoring_loss
        optimiser_step(self.optimiser, loss, self.settings.max_gradient_norm)
        self.interaction.advance(self.planner.action(proposal, scores).detach())
        return {"trajectory_loss": trajectory_loss.detach(), "scoring_loss": scoring_loss.detach()}

"""Stage 1: open-loop imitation. The candidate that is nearest by design learns the recorded future,
and the scores learn to pick it."""

import math
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from realward_hardware.errors import InputError
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import Fraction, Learner, LearningRate
from realward_policies.features.traffic import on_route
from realward_policies.traffic.learning import PlannerAlgoSettings, TrafficPolicy
from realward_policies.traffic.planner import ANCHORS, Planner, Proposal
from realward_policies.traffic.scene import unpacked
from realward_sim.interfaces.candidates import FUTURE, FUTURE_MASK, MODES, POINTS

TIE_BREAK = 0.01  # m per m/s²: of modes that all come to rest alike, the gentlest is meant


class ImitationSettings(PlannerAlgoSettings):
    updates: PositiveInt
    learning_rate: LearningRate
    warm_up: Fraction
    weight_decay: NonNegativeFloat
    max_gradient_norm: PositiveFloat

    def build(self, interaction: Interaction, seed: int) -> "Imitation":
        if interaction.critic_features.channels != (FUTURE, FUTURE_MASK):
            raise InputError("algo=imitation needs task.stage=imitation and its recorded futures.")
        return Imitation(self, interaction, seed)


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
    policy: TrafficPolicy

    def __init__(self, settings: ImitationSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(interaction, seed)
        self.settings, self.planner = settings, self.policy.network
        self.optimiser = torch.optim.AdamW(
            self.planner.parameters(), weight_decay=settings.weight_decay, fused=True
        )

    def parts(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser}

    def iterate(self, progress: float) -> dict[str, float]:
        settings, figures = self.settings, []
        warmed = min(1.0, 0.1 + progress / max(settings.warm_up, 1e-9))
        rate = settings.learning_rate * warmed * (1 + math.cos(math.pi * progress)) / 2
        self.optimiser.param_groups[0]["lr"] = rate
        for _ in range(settings.updates):
            features, recorded = self.interaction.actor_input, self.interaction.critic_input
            future = recorded[:, -3 * POINTS : -POINTS].reshape(-1, POINTS, 2)
            known, proposal = recorded[:, -POINTS:], self.planner.candidates(features)
            scores = self.planner.scores(proposal.embeddings, proposal.offered)
            target = target_of(self.planner, proposal, unpacked(features)["route"], future, known)
            chosen = proposal.candidates[torch.arange(len(target), device=self.device), target]
            errors = functional.smooth_l1_loss(chosen, future, reduction="none", beta=0.2).sum(
                dim=2
            )
            losses = (errors * known).sum() / known.sum(), functional.cross_entropy(scores, target)
            self.optimiser.zero_grad()
            (losses[0] + losses[1]).backward()
            nn.utils.clip_grad_norm_(self.planner.parameters(), settings.max_gradient_norm)
            self.optimiser.step()
            self.interaction.advance(self.planner.action(proposal, scores).detach())
            figures.append(torch.stack(losses).detach())
        trajectory, scoring = torch.stack(figures).mean(dim=0).tolist()
        return {"imitation/trajectory_loss": trajectory, "imitation/scoring_loss": scoring}

"""Stage 2: closed-loop fine-tuning of the scoring head alone, with no critic."""

import copy
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import Fraction, Learner, LearningRate
from realward_policies.algorithms.ppo import clipped_objective
from realward_policies.traffic.learning import PlannerAlgoSettings, TrafficPolicy
from realward_sim.interfaces import Command, IdleKeys
from realward_sim.interfaces.candidates import NOT_OFFERED, CandidateRollouts

MAX_LOG_RATIO = 10.0  # far beyond any clip; it only keeps the exponential finite


class RiftSettings(PlannerAlgoSettings):
    objective: Literal["rift", "grpo", "reinforce"]
    round_steps: Annotated[int, Field(ge=1, le=10_000)]
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: LearningRate
    final_learning_rate: Fraction
    weight_decay: NonNegativeFloat
    max_gradient_norm: PositiveFloat
    clip: Annotated[float, Field(gt=0, lt=1)]
    dual_clip: Annotated[float, Field(gt=1)]
    kl_weight: NonNegativeFloat

    def idle_keys(self, command: Command) -> IdleKeys:
        unread = {"rift": ["kl_weight"], "grpo": ["dual_clip"]}
        keys = unread.get(self.objective, ["kl_weight", "dual_clip", "clip"])
        yield keys, f"algo.objective={self.objective} has no such term"

    def build(self, interaction: Interaction, seed: int) -> "Rift":
        if not isinstance(interaction.env, CandidateRollouts):
            raise InputError("algo=rift needs task.stage=closed_loop.")
        return Rift(self, interaction, seed)


def group_advantages(returns: Tensor, offered: Tensor) -> Tensor:
    """Each return against those of its own row's offered candidates."""
    count = offered.sum(dim=1, keepdim=True)
    centred = (returns - (returns * offered).sum(dim=1, keepdim=True) / count) * offered
    return centred / ((centred.square().sum(dim=1, keepdim=True) / count).sqrt() + 1e-5)


def dual_clip_objective(log_ratio: Tensor, advantage: Tensor, clip: float, floor: float) -> Tensor:
    clipped = clipped_objective(log_ratio, advantage, clip)
    return torch.where(advantage < 0, torch.maximum(clipped, floor * advantage), clipped)


def grpo_objective(
    log_ratio: Tensor, advantage: Tensor, clip: float, now: Tensor, reference: Tensor, weight: float
) -> Tensor:
    """`now` and `reference` are log probabilities. A row's second terms add up to their KL."""
    return clipped_objective(log_ratio, advantage, clip) - weight * reference.exp() * (
        reference - now
    )


class Rift(Learner):
    policy: TrafficPolicy

    def __init__(self, settings: RiftSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(interaction, seed)
        self.settings, self.planner = settings, self.policy.network
        self.reference = copy.deepcopy(self.planner)  # stage 1, for GRPO
        self.optimiser = torch.optim.AdamW(
            self.planner.scoring_head.parameters(), weight_decay=settings.weight_decay, fused=True
        )

    def parts(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser, "reference": self.reference.scoring_head}

    def iterate(self, progress: float) -> dict[str, float]:
        first, last = self.settings.learning_rate, self.settings.final_learning_rate
        self.optimiser.param_groups[0]["lr"] = first + progress * (last - first)
        embeddings, offered, scores, returns = self.collect()
        if len(returns) < 2:
            return {}
        driven = returns.gather(1, scores.argmax(dim=1, keepdim=True))
        best = returns.masked_fill(offered == 0, NOT_OFFERED).amax(dim=1)
        report = {"rift/return": driven.mean().item(), "rift/best_return": best.mean().item()}
        if self.settings.objective == "reinforce":
            self.reinforce(embeddings, offered, scores, returns)
        else:
            self.learn(
                embeddings, offered, scores.log_softmax(dim=1), group_advantages(returns, offered)
            )
        return report

    @torch.no_grad()
    def collect(self) -> tuple[Tensor, ...]:
        """Every candidate is rolled out, and the best-scored one is driven."""
        interaction, rows = self.interaction, []
        assert isinstance(interaction.env, CandidateRollouts)
        for _ in range(self.settings.round_steps):
            proposal = self.planner.candidates(interaction.actor_input)
            scores = self.planner.scores(proposal.embeddings, proposal.offered)
            action = self.planner.action(proposal, scores)
            returns, playing = interaction.env.returns_of(self.policy.action_map(action)[0])
            rows.append(
                [x[playing] for x in (proposal.embeddings, proposal.offered, scores, returns)]
            )
            interaction.advance(action)
        return tuple(map(torch.cat, zip(*rows, strict=True)))

    def learn(
        self, embeddings: Tensor, offered: Tensor, before: Tensor, advantages: Tensor
    ) -> None:
        settings = self.settings
        for rows in self._batches(len(before), settings.epochs):
            seen, valid, advantage = embeddings[rows], offered[rows], advantages[rows]
            now = self.planner.scores(seen, valid).log_softmax(dim=1)
            log_ratio = ((now - before[rows]) * valid).clamp(max=MAX_LOG_RATIO)
            if settings.objective == "rift":
                gain = dual_clip_objective(log_ratio, advantage, settings.clip, settings.dual_clip)
            else:
                with torch.no_grad():
                    reference = self.reference.scores(seen, valid).log_softmax(dim=1)
                gain = grpo_objective(
                    log_ratio, advantage, settings.clip, now, reference, settings.kl_weight
                )
            self._ascend((gain * valid).sum() / valid.sum())

    def reinforce(
        self, embeddings: Tensor, offered: Tensor, scores: Tensor, returns: Tensor
    ) -> None:
        """One candidate is drawn in each state. With no ratio to correct by, it takes one epoch."""
        drawn = torch.multinomial(scores.softmax(dim=1), 1, generator=self.random)
        gained = returns.gather(1, drawn)
        gained = (gained - gained.mean()) / (gained.std() + 1e-5)
        for rows in self._batches(len(drawn), 1):
            now = self.planner.scores(embeddings[rows], offered[rows]).log_softmax(dim=1)
            self._ascend((now.gather(1, drawn[rows]) * gained[rows]).mean())

    def _batches(self, count: int, epochs: int) -> list[Tensor]:
        orders = (
            torch.randperm(count, generator=self.random, device=self.device) for _ in range(epochs)
        )
        parts = max(count // self.settings.batch_size, 1)
        return [rows for order in orders for rows in order.tensor_split(parts)]

    def _ascend(self, gain: Tensor) -> None:
        self.optimiser.zero_grad()
        (-gain).backward()
        weights = self.planner.scoring_head.parameters()
        nn.utils.clip_grad_norm_(weights, self.settings.max_gradient_norm)
        self.optimiser.step()

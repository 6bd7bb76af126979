"""RIFT's second stage: closed-loop fine-tuning of the scoring head alone, with no critic."""

import copy
from typing import Annotated, Literal, cast

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.learner import Learner, optimiser_step
from realward_policies.algorithms.planner_learning import PlannerAlgoSettings
from realward_policies.algorithms.returns import clipped_objective, group_advantages
from realward_policies.algorithms.schedules import linear, set_learning_rate
from realward_policies.bounds import Fraction
from realward_policies.data.context import TrainingContext
from realward_policies.encoders.planner import Planner
from realward_sim.interfaces import Command, IdleKeys
from realward_sim.interfaces.candidates import NOT_OFFERED, CandidateRollouts

MAX_LOG_RATIO = 10.0  # far beyond any clip; it only keeps the exponential finite


class RiftSettings(PlannerAlgoSettings):
    """`algo=rift`."""

    objective: Literal["rift", "grpo", "reinforce"]
    round_steps: Annotated[int, Field(ge=1, le=10_000)]
    epochs: PositiveInt
    batch_size: PositiveInt
    final_learning_rate: Fraction
    clip: Annotated[float, Field(gt=0, lt=1)]
    dual_clip: Annotated[float, Field(gt=1)]
    kl_weight: NonNegativeFloat

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        unread = {"rift": ["kl_weight"], "grpo": ["dual_clip"]}
        keys = unread.get(self.objective, ["kl_weight", "dual_clip", "clip"])
        yield keys, f"algo.objective={self.objective} has no such term"

    @override
    def build(self, context: TrainingContext, seed: int) -> "Rift":
        return Rift(self, context, seed)


def dual_clip_objective(log_ratio: Tensor, advantage: Tensor, clip: float, floor: float) -> Tensor:
    """PPO's clipped objective, in which a negative advantage counts at most `floor` times."""
    clipped = clipped_objective(log_ratio, advantage, clip, clip)
    return torch.where(advantage < 0, torch.maximum(clipped, floor * advantage), clipped)


def grpo_objective(
    log_ratio: Tensor, advantage: Tensor, clip: float, now: Tensor, reference: Tensor, weight: float
) -> Tensor:
    """PPO's clipped objective, less the KL divergence of log-probabilities from a reference."""
    divergence = reference.exp() * (reference - now)
    return clipped_objective(log_ratio, advantage, clip, clip) - weight * divergence


class Rift(Learner):
    """Rolls out every candidate, and favours those that do better than the rest of their group."""

    saved = ("optimiser", "reference")

    def __init__(self, settings: RiftSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(context, seed)
        if not isinstance(env := self.interaction.env, CandidateRollouts):
            raise InputError("algo=rift needs task.stage=closed_loop.")
        self.settings, self.planner, self._env = settings, cast(Planner, self.policy.network), env
        self._first_stage = copy.deepcopy(self.planner)  # for GRPO's divergence
        self.reference = self._first_stage.scoring_head
        self.optimiser = Adam(
            self.planner.scoring_head.parameters(), weight_decay=settings.weight_decay
        )

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        first, last = self.settings.learning_rate, self.settings.final_learning_rate
        set_learning_rate(self.optimiser, linear(first, last, progress))
        embeddings, offered, scores, returns = self.collect()
        if len(returns) < 2:
            return {}
        driven = returns.gather(1, scores.argmax(dim=1, keepdim=True))
        best = returns.masked_fill(offered == 0, NOT_OFFERED).amax(dim=1)
        metrics = {"rift/return": driven.mean().item(), "rift/best_return": best.mean().item()}
        if self.settings.objective == "reinforce":
            self.reinforce(embeddings, offered, scores, returns)
        else:
            advantages = group_advantages(returns, offered, correction=0, epsilon=1e-5)
            self.learn(embeddings, offered, scores.log_softmax(dim=1), advantages)
        return metrics

    @torch.no_grad()
    def collect(self) -> tuple[Tensor, ...]:
        """Drive each best-scored candidate. Returns embeddings, masks, scores and all returns."""
        interaction, rows = self.interaction, []
        for _ in range(self.settings.round_steps):
            proposal = self.planner.candidates(interaction.actor_input)
            scores = self.planner.scores(proposal.embeddings, proposal.offered)
            action = self.planner.action(proposal, scores)
            returns, playing = self._env.returns_of(self.policy.action_map(action)[0])
            rows.append(
                [x[playing] for x in (proposal.embeddings, proposal.offered, scores, returns)]
            )
            interaction.advance(action)
        return tuple(map(torch.cat, zip(*rows, strict=True)))

    def learn(
        self, embeddings: Tensor, offered: Tensor, before: Tensor, advantages: Tensor
    ) -> None:
        """Climb RIFT's or GRPO's objective. `before` has the log-probabilities of collection."""
        settings = self.settings
        for rows in self._batches(len(before), settings.epochs):
            seen, valid, advantage = embeddings[rows], offered[rows], advantages[rows]
            now = self.planner.scores(seen, valid).log_softmax(dim=1)
            log_ratio = ((now - before[rows]) * valid).clamp(max=MAX_LOG_RATIO)
            if settings.objective == "rift":
                gain = dual_clip_objective(log_ratio, advantage, settings.clip, settings.dual_clip)
            else:
                with torch.no_grad():
                    reference = self._first_stage.scores(seen, valid).log_softmax(dim=1)
                gain = grpo_objective(
                    log_ratio, advantage, settings.clip, now, reference, settings.kl_weight
                )
            loss = -(gain * valid).sum() / valid.sum()
            optimiser_step(self.optimiser, loss, settings.max_gradient_norm)

    def reinforce(
        self, embeddings: Tensor, offered: Tensor, scores: Tensor, returns: Tensor
    ) -> None:
        """REINFORCE, on one candidate drawn in each state. With no ratio, it takes one epoch."""
        drawn = torch.multinomial(scores.softmax(dim=1), 1, generator=self.random)
        gained = returns.gather(1, drawn)
        gained = (gained - gained.mean()) / (gained.std() + 1e-5)
        for rows in self._batches(len(drawn), 1):
            now = self.planner.scores(embeddings[rows], offered[rows]).log_softmax(dim=1)
            loss = -(now.gather(1, drawn[rows]) * gained[rows]).mean()
            optimiser_step(self.optimiser, loss, self.settings.max_gradient_norm)

    def _batches(self, count: int, epochs: int) -> list[Tensor]:
        parts = max(count // self.settings.batch_size, 1)
        return [rows for _ in range(epochs) for rows in self.shuffled(count).tensor_split(parts)]

"""SimpleVLA-RL (Li et al., 2025): GRPO on the success of whole episodes, with no critic or KL."""

from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import Fraction
from realward_policies.vla.rollouts import Episodes, OnPolicy, OnPolicySettings
from realward_sim.interfaces import Range


class GRPOSettings(OnPolicySettings):
    group_size: Annotated[int, Field(ge=2)]
    groups: PositiveInt
    keep: Range[Fraction]
    max_rounds: PositiveInt
    clip_low: Fraction
    clip_high: PositiveFloat

    @model_validator(mode="after")
    def _whole_groups(self) -> Self:
        if self.num_envs % self.group_size:
            raise ValueError("num_envs must be a multiple of group_size")
        return self

    def shard_multiple(self) -> int:
        return self.group_size

    def build(self, interaction: Interaction, seed: int) -> "GRPO":
        return GRPO(self, interaction, seed)


def group_advantages(success: Tensor) -> Tensor:
    """(groups, size)"""
    return (success - success.mean(dim=1, keepdim=True)) / (success.std(dim=1, keepdim=True) + 1e-6)


def clipped_loss(ratio: Tensor, advantage: Tensor, low: float, high: float) -> Tensor:
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - low, 1 + high) * advantage)


class GRPO(OnPolicy):
    def __init__(self, settings: GRPOSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(settings, interaction, seed)
        self.settings = settings

    def parts(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser}

    def iterate(self, progress: float) -> dict[str, float]:
        settings = self.settings
        episodes, figures = self._informative_groups(), self.statistics()
        total = self.ranks.total(len(episodes.success))
        figures["grpo/groups"] = total // settings.group_size
        if total:
            self.anneal(progress)
            figures |= self._learn(episodes, total)
        return figures

    def _informative_groups(self) -> Episodes:
        """Dynamic sampling: groups that nearly all succeed or all fail are replaced by others."""
        settings, size = self.settings, self.settings.group_size
        kept: list[Episodes] = []
        count = settings.num_envs // size // self.ranks.count
        while len(kept) < settings.max_rounds:
            layouts, delays = self.draw(2**62, count), self.draw_delays(count)
            episodes = self.collect(layouts.repeat_interleave(size), delays.repeat_interleave(size))
            rate = episodes.success.view(count, size).float().mean(dim=1)
            useful = (rate >= settings.keep[0]) & (rate <= settings.keep[1])
            useful &= episodes.valid.view(count, size).all(dim=1)
            kept.append(episodes.only(useful.repeat_interleave(size)))
            if self.ranks.total(sum(len(part.success) for part in kept)) >= settings.groups * size:
                break
        return Episodes.joined(kept)

    def _learn(self, episodes: Episodes, total: int) -> dict[str, float]:
        """A ratio per token. The loss is a mean over an episode's tokens, then over episodes."""
        settings, rows, tokens = self.settings, episodes.rows, self.policy.tokens
        success = episodes.success.view(-1, settings.group_size).float()
        advantages = group_advantages(success) if len(success) else success
        advantage = advantages.flatten()[rows["episode"], None, None]
        played = rows["played"][:, :, None].expand(-1, *tokens.shape).float()
        counts = torch.bincount(rows["episode"], played.sum(dim=(1, 2)))
        weight = played / counts[rows["episode"], None, None]
        for _ in range(settings.epochs):
            totals = torch.zeros(2, device=self.device)
            for batch in self._minibatches(len(counts), total):
                pieces = self.pieces(episodes.seen, episodes.rows_of(batch)) if len(batch) else ()
                for part, peaks in pieces:
                    now = tokens.log_probability(peaks, rows["tokens"][part], settings.temperature)
                    change = now - rows["log_probability"][part]
                    ratio, limits = change.exp(), (settings.clip_low, settings.clip_high)
                    loss = clipped_loss(ratio, advantage[part], *limits)
                    ((loss * weight[part]).sum() / len(batch)).backward()
                    beyond = (ratio < 1 - limits[0]) | (ratio > 1 + limits[1])
                    measures = torch.stack([ratio - 1 - change, beyond]).detach()
                    totals += (measures * weight[part]).sum(dim=(1, 2, 3))
                self.descend(len(batch))
        divergence, clipped = (self.ranks.sum(totals) / total).tolist()
        return {"grpo/token_kl": divergence, "grpo/clip_fraction": clipped}

    def _minibatches(self, own: int, total: int) -> tuple[Tensor, ...]:
        """Workers keep different numbers of episodes, and each gives its share to every batch."""
        ends = range(self.settings.minibatch_episodes, total, self.settings.minibatch_episodes)
        return self.shuffled(own).tensor_split([end * own // total for end in ends])

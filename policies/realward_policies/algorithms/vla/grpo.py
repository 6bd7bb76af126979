"""SimpleVLA-RL (Li et al., 2025): GRPO on the success of whole episodes, with no critic or KL."""

from typing import Annotated, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor
from typing_extensions import override

from realward_policies.algorithms.returns import clipped_objective, estimated_kl, group_advantages
from realward_policies.algorithms.vla.on_policy import Episodes, OnPolicy, OnPolicySettings
from realward_policies.bounds import Fraction
from realward_policies.data.context import TrainingContext
from realward_sim.interfaces import Range


class GRPOSettings(OnPolicySettings):
    """`algo=vla_grpo`."""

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

    @override
    def shard_multiple(self) -> int:
        return self.group_size

    @override
    def build(self, context: TrainingContext, seed: int) -> "GRPO":
        return GRPO(self, context, seed)


class GRPO(OnPolicy):
    """Plays groups of episodes from one start, and favours the tokens of those that earn most."""

    settings: GRPOSettings

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        settings = self.settings
        episodes, metrics = self._informative_groups(), self.statistics()
        total = self.ranks.total(len(episodes.success))
        metrics["grpo/groups"] = total // settings.group_size
        if total:
            self.anneal(progress)
            metrics |= self._learn(episodes, total)
        return metrics

    def _informative_groups(self) -> Episodes:
        """Dynamic sampling: groups that nearly all succeed or all fail are replaced by others.

        A group stays if its returns differ by more than success explains.
        """
        settings, size = self.settings, self.settings.group_size
        kept: list[Episodes] = []
        count = settings.num_envs // size // self.ranks.count
        while len(kept) < settings.max_rounds:
            layouts, delays = self.draw(2**62, count), self.draw_delays(count)
            episodes = self.collect(layouts.repeat_interleave(size), delays.repeat_interleave(size))
            success, returns = episodes.success.view(count, size), episodes.reward.view(count, size)
            rate = success.float().mean(dim=1)
            useful = (rate >= settings.keep[0]) & (rate <= settings.keep[1])
            same_outcome = success[:, :, None] == success[:, None]
            useful |= (same_outcome & (returns[:, :, None] != returns[:, None])).flatten(1).any(1)
            useful &= episodes.valid.view(count, size).all(dim=1)
            kept.append(episodes.only(useful.repeat_interleave(size)))
            if self.ranks.total(sum(len(part.success) for part in kept)) >= settings.groups * size:
                break
        return Episodes.joined(kept)

    def _learn(self, episodes: Episodes, total: int) -> dict[str, float]:
        """A ratio per token. The loss is a mean over an episode's tokens, then over episodes."""
        settings, rows, tokens = self.settings, episodes.rows, self.policy.tokens
        returns = episodes.reward.view(-1, settings.group_size)
        advantages = group_advantages(returns, torch.ones_like(returns), correction=1, epsilon=1e-6)
        advantage = advantages.flatten()[rows["episode"], None, None]
        played = rows["played"][:, :, None].expand(-1, *tokens.shape).float()
        counts = torch.bincount(rows["episode"], played.sum(dim=(1, 2)))
        weight = played / counts[rows["episode"], None, None]
        low, high = settings.clip_low, settings.clip_high
        for _ in range(settings.epochs):
            totals = torch.zeros(2, device=self.device)
            for batch in self._minibatches(len(counts), total):
                pieces = self.pieces(episodes.seen, episodes.rows_of(batch)) if len(batch) else ()
                for part, peaks in pieces:
                    now = tokens.log_prob(peaks, rows["tokens"][part], settings.temperature)
                    log_ratio = now - rows["log_prob"][part]
                    loss = -clipped_objective(log_ratio, advantage[part], low, high)
                    ((loss * weight[part]).sum() / len(batch)).backward()
                    beyond = (log_ratio.exp() < 1 - low) | (log_ratio.exp() > 1 + high)
                    measures = torch.stack([estimated_kl(log_ratio), beyond])
                    totals += (measures * weight[part]).sum(dim=(1, 2, 3))
                self.optimiser_step(len(batch))
        divergence, clipped = (self.ranks.sum(totals) / total).tolist()
        return {"grpo/token_kl": divergence, "grpo/clip_fraction": clipped}

    def _minibatches(self, own: int, total: int) -> tuple[Tensor, ...]:
        """Workers keep different numbers of episodes, and each gives its share to every batch."""
        ends = range(self.settings.minibatch_episodes, total, self.settings.minibatch_episodes)
        return self.shuffled(own).tensor_split([end * own // total for end in ends])

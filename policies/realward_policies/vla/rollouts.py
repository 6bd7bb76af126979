"""Plays sampled chunks to the end of every trial, late, as they would reach a robot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import JOINT_POSITION
from realward_policies.algorithms.interaction import Interaction
from realward_policies.vla.policy import FEATURES, VLAAlgoSettings, VLALearner
from realward_sim.interfaces import Tensors


class OnPolicySettings(VLAAlgoSettings):
    temperature: PositiveFloat
    min_delay: NonNegativeInt = 0
    max_delay: NonNegativeInt
    epochs: PositiveInt
    minibatch_episodes: PositiveInt
    final_rate_share: Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Episodes:
    """`rows` and `seen` have a row per decision, with each episode's in order of time."""

    success: Tensor  # (episodes,) bool
    valid: Tensor  # (episodes,) bool: it never went NaN
    seen: dict[str, Tensor]  # what the policy needs to decide again
    rows: dict[str, Tensor]  # episode, turn, tokens, log_probability, played, and more

    def only(self, wanted: Tensor) -> "Episodes":
        kept = wanted[self.rows["episode"]]
        rows = {name: value[kept] for name, value in self.rows.items()}
        rows["episode"] = (wanted.cumsum(0) - 1)[rows["episode"]]
        seen = {name: value[kept] for name, value in self.seen.items()}
        return Episodes(self.success[wanted], self.valid[wanted], seen, rows)

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        rows, before = [], 0
        for part in parts:
            rows.append(part.rows | {"episode": part.rows["episode"] + before})
            before += len(part.success)
        success, valid = (torch.cat([getattr(p, k) for p in parts]) for k in ("success", "valid"))
        return cls(success, valid, _stacked([part.seen for part in parts]), _stacked(rows))

    def rows_of(self, episodes: Tensor) -> Tensor:
        return torch.isin(self.rows["episode"], episodes).nonzero()[:, 0]


def _stacked(parts: Sequence[Tensors]) -> dict[str, Tensor]:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


class OnPolicy(VLALearner):
    def __init__(self, settings: OnPolicySettings, interaction: Interaction, seed: int) -> None:
        super().__init__(settings, interaction, seed)
        if settings.max_delay > self.policy.decision_steps:
            raise InputError(
                f"algo.max_delay={settings.max_delay} is more than model.decision_steps, "
                f"{self.policy.decision_steps}."
            )
        if settings.min_delay > settings.max_delay:
            raise InputError(
                f"algo.min_delay={settings.min_delay} is more than algo.max_delay, "
                f"{settings.max_delay}."
            )
        self._settings, self._totals = settings, torch.zeros(3)

    def statistics(self) -> dict[str, float]:
        """Of the trials since the last call."""
        (count, successes, steps), self._totals = self._totals.tolist(), torch.zeros(3)
        return {"episode/return": successes / count, "episode/length": steps / count}

    def anneal(self, progress: float) -> None:
        self.scale_rates(1 - progress * (1 - self._settings.final_rate_share))

    def draw_delays(self, count: int) -> Tensor:
        least, most = self._settings.min_delay, self._settings.max_delay
        return least + self.draw(most - least + 1, count)

    def notes(self, observation: Tensors, features: Tensor) -> Tensors:
        """More to keep of each decision."""
        return {}

    @torch.no_grad()
    def collect(
        self, layouts: Tensor, delays: Tensor, skills: Sequence[str] | None = None
    ) -> Episodes:
        """A chunk takes over `delays` steps after its observation; until then the last plays on."""
        policy, progress, period = self.policy, self.trials.progress, self.policy.decision_steps
        self.trials.begin(layouts.tolist(), skills)
        steps = torch.arange(policy.chunk_steps, device=self.device)
        late = steps < delays[:, None]
        live = ~late & (steps < delays[:, None] + period)
        played = live.float() @ policy.tokens.between > 0  # other knots have no effect
        seen: list[Tensors] = []
        rows: list[Tensors] = []
        while len(worlds := progress.running.nonzero()[:, 0]):
            observation = self.trials.observe(worlds)
            features, joints = policy.perceive_all(observation), observation[JOINT_POSITION.name]
            tokens, log_probability = self._sample(features)
            if not rows:
                chunks = joints[:, None].repeat(1, policy.chunk_steps, 1)
            seen.append(self.kept(observation, features))
            rows.append(
                {"episode": worlds, "turn": torch.full_like(worlds, len(rows)), "tokens": tokens}
                | {"log_probability": log_probability, "played": played[worlds]}
                | dict(self.notes(observation, features))
            )
            before = chunks[:, period : 2 * period]
            chunks = chunks.index_copy(
                0, worlds, policy.tokens.chunk(policy.tokens.values[tokens], joints)
            )
            self.trials.play(torch.where(late[:, :period, None], before, chunks[:, :period]))
        own = [int(kept.sum()) for kept in (progress.success, progress.steps, progress.invalid)]
        trials, successes, steps_taken, invalid = self.ranks.sum(
            torch.tensor([len(layouts), *own])
        ).tolist()
        self._totals += torch.tensor([trials, successes, steps_taken])
        self.interaction.env_steps += steps_taken
        self.interaction.nan_resets += invalid
        return Episodes(progress.success.clone(), ~progress.invalid, _stacked(seen), _stacked(rows))

    def _sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        peaks = self.policy.peaks({FEATURES: features})
        head, temperature = self.policy.tokens, self._settings.temperature
        drawn = torch.rand((*peaks.shape, 1), generator=self.random, device=self.device)
        sums = head.weights(peaks, temperature).cumsum(dim=-1)
        tokens = (sums[..., :-1] <= drawn * sums[..., -1:]).sum(dim=-1)
        return tokens, head.log_probability(peaks, tokens, temperature)

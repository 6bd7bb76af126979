"""Collects whole episodes of sampled chunks, which arrive late, as they would on a robot."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import JOINT_POSITION
from realward_policies.algorithms.schedules import linear
from realward_policies.algorithms.vla.learner import VLAAlgoSettings, VLALearner
from realward_policies.bounds import Fraction
from realward_policies.data.batch import joined
from realward_policies.data.context import TrainingContext
from realward_policies.vla_policy import FEATURES
from realward_sim.interfaces import Tensors


class OnPolicySettings(VLAAlgoSettings):
    """The keys that `algo=vla_grpo` and `algo=vla_ppo` both have."""

    temperature: PositiveFloat
    min_delay: NonNegativeInt
    max_delay: NonNegativeInt
    epochs: PositiveInt
    minibatch_episodes: PositiveInt
    final_rate_share: Fraction


@dataclass(frozen=True)
class Episodes:
    """Whole episodes. `rows` and `seen` have a row per decision, in order of time."""

    success: Tensor  # (episodes,) bool
    reward: Tensor  # (episodes,): the weighted return, which by default is the success
    valid: Tensor  # (episodes,) bool: it never went NaN
    seen: dict[str, Tensor]  # what the policy needs to decide again
    rows: dict[str, Tensor]  # episode, turn, tokens, log_prob, played, and more

    def only(self, wanted: Tensor) -> "Episodes":
        """The episodes where this mask is set, numbered anew."""
        kept = wanted[self.rows["episode"]]
        rows = {name: value[kept] for name, value in self.rows.items()}
        rows["episode"] = (wanted.cumsum(0) - 1)[rows["episode"]]
        seen = {name: value[kept] for name, value in self.seen.items()}
        return Episodes(self.success[wanted], self.reward[wanted], self.valid[wanted], seen, rows)

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        """Several sets of episodes as one."""
        rows, before = [], 0
        for part in parts:
            rows.append(part.rows | {"episode": part.rows["episode"] + before})
            before += len(part.success)
        success, reward, valid = (
            torch.cat([getattr(part, k) for part in parts]) for k in ("success", "reward", "valid")
        )
        return cls(success, reward, valid, joined([part.seen for part in parts]), joined(rows))

    def rows_of(self, episodes: Tensor) -> Tensor:
        """The numbers of the rows that belong to these episodes."""
        return torch.isin(self.rows["episode"], episodes).nonzero()[:, 0]


class OnPolicy(VLALearner):
    """The base of the learners that train on episodes that they have just played."""

    settings: OnPolicySettings

    def __init__(self, settings: OnPolicySettings, context: TrainingContext, seed: int) -> None:
        super().__init__(settings, context, seed)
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
        self._totals = torch.zeros(3)

    def statistics(self) -> dict[str, float]:
        """The mean return, length and reward terms of the episodes since the last call."""
        (count, earned, steps), self._totals = self._totals.tolist(), torch.zeros(3)
        means = {"episode/return": earned / count, "episode/length": steps / count}
        return self.trials.statistics() | means

    def anneal(self, progress: float) -> None:
        """Lower the learning rates in a straight line, to `final_rate_share` of the first."""
        self.scale_rates(linear(1.0, self.settings.final_rate_share, progress))

    def draw_delays(self, count: int) -> Tensor:
        """Draw by how many steps the chunks of each of `count` episodes arrive late."""
        least, most = self.settings.min_delay, self.settings.max_delay
        return least + self.draw(most - least + 1, count)

    def extra_columns(self, observation: Tensors, features: Tensor) -> Tensors:
        """Anything more that the learner needs kept of each decision."""
        return {}

    @torch.no_grad()
    def collect(
        self, layouts: Tensor, delays: Tensor, skills: Sequence[str] | None = None
    ) -> Episodes:
        """Play an episode in each layout, in which chunks arrive `delays` steps late."""
        policy, trials, period = self.policy, self.trials, self.policy.decision_steps
        progress = trials.progress
        trials.begin(layouts.tolist(), skills)
        steps = torch.arange(policy.chunk_steps, device=self.device)
        late = steps < delays[:, None]
        live = ~late & (steps < delays[:, None] + period)
        played = live.float() @ policy.tokens.between > 0  # other knots have no effect
        seen: list[Tensors] = []
        rows: list[Tensors] = []
        while len(worlds := progress.running.nonzero()[:, 0]):
            observation = trials.observe(worlds)
            features, joints = policy.perceive_all(observation), observation[JOINT_POSITION.name]
            tokens, log_prob = self._sample(features)
            if not rows:
                chunks = joints[:, None].repeat(1, policy.chunk_steps, 1)
            seen.append(self._kept(observation, features))
            rows.append(
                {"episode": worlds, "turn": torch.full_like(worlds, len(rows)), "tokens": tokens}
                | {"log_prob": log_prob, "played": played[worlds]}
                | dict(self.extra_columns(observation, features))
            )
            before = chunks[:, period : 2 * period]
            chunks = chunks.index_copy(
                0, worlds, policy.tokens.chunk(policy.tokens.values[tokens], joints)
            )
            trials.play(torch.where(late[:, :period, None], before, chunks[:, :period]))
        own = [float(kept.sum()) for kept in (progress.reward, progress.steps, progress.invalid)]
        count, earned, steps_taken, invalid = self.ranks.sum(
            torch.tensor([len(layouts), *own], dtype=torch.float64)
        ).tolist()
        self._totals += torch.tensor([count, earned, steps_taken])
        self.context.env_steps += int(steps_taken)
        self.context.nan_resets += int(invalid)
        outcomes = progress.success.clone(), progress.reward.clone(), ~progress.invalid
        return Episodes(*outcomes, joined(seen), joined(rows))

    def _sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        peaks = self.policy.peaks({FEATURES: features})
        head, temperature = self.policy.tokens, self.settings.temperature
        tokens = head.sample(peaks, self.random, temperature)
        return tokens, head.log_prob(peaks, tokens, temperature)

    def _kept(self, channels: Tensors, features: Tensor) -> Tensors:
        """What an update needs of some observations, given the `features` that they gave."""
        return (
            {c.name: channels[c.name] for c in self.policy.inputs}
            if self.tunes
            else {FEATURES: features}
        )

"""VLA-RL (Lu et al., 2025): PPO with a ratio per decision, a critic that warms up first, a
curriculum over skills, and a learned process reward."""

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from realward_hardware.robots.arm import JOINT_POSITION
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.returns import (
    clipped_objective,
    estimated_kl,
    generalised_advantages,
)
from realward_policies.algorithms.vla.on_policy import Episodes, OnPolicy, OnPolicySettings
from realward_policies.algorithms.vla.process_reward import (
    ProcessReward,
    ProcessRewardSettings,
    pseudo_labels,
)
from realward_policies.bounds import Fraction, LearningRate, Widths
from realward_policies.data.context import TrainingContext
from realward_policies.features import VECTOR
from realward_policies.heads.tokens import PEAK_SCALE
from realward_policies.layers import mlp
from realward_policies.vla_policy import FEATURES
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.trials import TOOL

RECENT = 0.3  # the weight of the latest iteration in a skill's success rate
BATCH = 512  # decisions, for the critic and the process reward


class TokenPPOSettings(OnPolicySettings):
    """`algo=vla_ppo`."""

    discount: Fraction
    gae_lambda: Fraction
    clip: Fraction
    value_clip: PositiveFloat
    critic: Widths
    critic_learning_rate: LearningRate
    critic_epochs: NonNegativeInt
    warm_up: NonNegativeInt
    curriculum: PositiveFloat | None
    process_reward: ProcessRewardSettings

    @override
    def build(self, context: TrainingContext, seed: int) -> "TokenPPO":
        return TokenPPO(self, context, seed)


def advantages(
    rows: Tensors, rewards: Tensor, values: Tensor, discount: float, lam: float
) -> Tensor:
    """GAE over whole episodes. The critic sees the time left, so the limit is a true end."""
    place = rows["turn"], rows["episode"]
    grid = values.new_zeros(3, *(int(index.max()) + 1 for index in place))  # by turn and episode
    grid[:, *place] = torch.stack([rewards, values, torch.ones_like(values)])
    reward, value, valid = grid
    survival = functional.pad(valid[1:], (0, 0, 0, 1))
    steps = reward, value, value.roll(-1, dims=0), survival, survival == 0, valid
    return generalised_advantages(*steps, discount, lam)[place]


def curriculum_weights(success_rates: Tensor, temperature: float | None) -> Tensor:
    """How often to draw each skill: harder ones more, but a mastered one still sometimes."""
    if temperature is None:
        return torch.ones_like(success_rates)
    return ((1.05 - success_rates).log() / temperature).softmax(dim=0)


class Curriculum(nn.Module):
    """The number of iterations so far, and each skill's recent success rate."""

    iterations: Tensor
    success_rates: Tensor

    def __init__(self, skills: int) -> None:
        super().__init__()
        self.register_buffer("iterations", torch.zeros((), dtype=torch.int64))
        self.register_buffer("success_rates", torch.full((skills,), 0.5))


class TokenPPO(OnPolicy):
    """PPO on action tokens, with an episode's reward at its end and a learned one for each step."""

    settings: TokenPPOSettings
    saved = ("optimiser", "critic", "process", "schedule", "critic_optimiser")

    def __init__(self, settings: TokenPPOSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(settings, context, seed)
        policy, interaction = self.policy, self.interaction
        inputs = interaction.critic_features.size
        if interaction.critic_sees_actor:
            inputs += policy.feature_size
        self.critic = mlp(inputs, settings.critic, "relu", 1).to(self.device)
        actions = policy.tokens.shape[0] * policy.tokens.shape[1]
        self.process = ProcessReward(settings.process_reward, policy.feature_size + actions)
        self.schedule = Curriculum(len(self.trials.skills)).to(self.device)
        self.process.to(self.device)
        self.critic_optimiser = torch.optim.Adam(
            [
                {"params": self.critic.parameters(), "lr": settings.critic_learning_rate},
                {"params": self.process.parameters(), "lr": settings.process_reward.learning_rate},
            ]
        )

    @override
    def extra_columns(self, observation: Tensors, features: Tensor) -> Tensors:
        own = self.interaction.critic_features(observation, features[:, :0])[0][VECTOR]
        return {
            FEATURES: features,
            "critic": torch.cat([features, own], 1) if self.interaction.critic_sees_actor else own,
            "tool": observation[TOOL.name],
            "jaw": observation[JOINT_POSITION.name][:, -1],
        }

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        settings, episodes = self.settings, self._collect()
        warming = bool(self.schedule.iterations < settings.warm_up)
        self.schedule.iterations += 1
        metrics, rows = self.statistics(), episodes.rows
        if not len(episodes.success):
            return metrics
        actions = self.policy.tokens.values[rows["tokens"]] / PEAK_SCALE
        if warming and settings.process_reward.weight:
            metrics["ppo/process_loss"] = self._fit_process_reward(episodes, actions)
        with torch.no_grad():
            last = rows["turn"] + 1 == torch.bincount(rows["episode"])[rows["episode"]]
            rewards = last * episodes.reward[rows["episode"]]
            if settings.warm_up:  # or else the process reward was never fitted
                score = self.process(rows[FEATURES], actions).sigmoid()
                rewards += settings.process_reward.weight * score
            values = self.critic(rows["critic"])[:, 0]
            advantage = advantages(rows, rewards, values, settings.discount, settings.gae_lambda)
        metrics["ppo/value_loss"] = self._fit_critic(rows["critic"], values, values + advantage)
        if not warming:
            self.anneal(progress)
            metrics |= self._learn(episodes, advantage - advantage.mean())
        return metrics

    def _collect(self) -> Episodes:
        settings, rates, count = self.settings, self.schedule.success_rates, self.settings.num_envs
        weights = curriculum_weights(rates, settings.curriculum)
        skills = torch.multinomial(weights, count, replacement=True, generator=self.random)
        episodes = self.collect(
            self.draw(2**62, count),
            self.draw_delays(count),
            [self.trials.skills[index] for index in skills.tolist()],
        )
        for index in skills.unique():
            rates[index] += RECENT * (
                episodes.success[skills == index].float().mean() - rates[index]
            )
        return episodes.only(episodes.valid)

    def _fit_process_reward(self, episodes: Episodes, actions: Tensor) -> float:
        """Only during the warm-up, so that the reward stands still while the policy learns."""
        rows, settings = episodes.rows, self.settings.process_reward
        labels = torch.zeros_like(rows["jaw"])
        for episode in episodes.success.nonzero():
            own = episodes.rows_of(episode)
            labels[own] = pseudo_labels(rows["tool"][own], rows["jaw"][own], settings)
        for _ in range(settings.updates):
            batch = self.draw(len(labels), BATCH)
            logits = self.process(rows[FEATURES][batch], actions[batch])
            loss = functional.binary_cross_entropy_with_logits(logits, labels[batch])
            optimiser_step(self.critic_optimiser, loss)
        return loss.item()

    def _fit_critic(self, inputs: Tensor, before: Tensor, returns: Tensor) -> float:
        limit = self.settings.value_clip
        for _ in range(self.settings.critic_epochs):
            for batch in self.shuffled(len(inputs)).split(BATCH):
                values = self.critic(inputs[batch])[:, 0]
                held = before[batch] + (values - before[batch]).clamp(-limit, limit)
                errors = (torch.stack([values, held]) - returns[batch]).square()
                optimiser_step(self.critic_optimiser, errors.amax(dim=0).mean())
        return (before - returns).square().mean().item()

    def _learn(self, episodes: Episodes, advantage: Tensor) -> dict[str, float]:
        settings, rows, tokens = self.settings, episodes.rows, self.policy.tokens
        for _ in range(settings.epochs):
            divergence = torch.zeros((), device=self.device)
            for batch in self.shuffled(len(episodes.success)).split(settings.minibatch_episodes):
                own = episodes.rows_of(batch)
                for part, peaks in self.pieces(episodes.seen, own):
                    now = tokens.log_prob(peaks, rows["tokens"][part], settings.temperature)
                    changes = (now - rows["log_prob"][part]) * rows["played"][part, :, None]
                    log_ratio, clip = changes.sum(dim=(1, 2)), settings.clip
                    loss = -clipped_objective(log_ratio, advantage[part], clip, clip)
                    (loss.sum() / len(own)).backward()
                    divergence += estimated_kl(log_ratio).sum()
                self.optimiser_step()
        return {"ppo/kl": float(divergence) / len(advantage)}

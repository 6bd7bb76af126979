"""VLA-RL (Lu et al., 2025): PPO with a ratio per decision, a critic that warms up first, a
curriculum over skills, and a learned process reward."""

from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from realward_hardware.robots.arm import JOINT_POSITION
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import Fraction, LearningRate
from realward_policies.networks import Widths, hidden_layers
from realward_policies.vla.grpo import clipped_loss
from realward_policies.vla.policy import FEATURES, PEAK_SCALE
from realward_policies.vla.process_reward import ProcessReward, ProcessRewardSettings, pseudo_labels
from realward_policies.vla.rollouts import Episodes, OnPolicy, OnPolicySettings
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.trials import TOOL

RECENT = 0.3  # the weight of the latest iteration in a skill's success rate
BATCH = 512  # decisions, for the critic and the process reward


class TokenPPOSettings(OnPolicySettings):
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

    def build(self, interaction: Interaction, seed: int) -> "TokenPPO":
        return TokenPPO(self, interaction, seed)


def advantages(
    rows: Tensors, rewards: Tensor, values: Tensor, discount: float, lam: float
) -> Tensor:
    """GAE over whole episodes. The critic sees the time left, so the limit is a true end."""
    found = torch.zeros_like(values)
    later = values.new_zeros(2, int(rows["episode"].max()) + 1)  # value and advantage
    for turn in range(int(rows["turn"].max()), -1, -1):
        now = (rows["turn"] == turn).nonzero()[:, 0]
        value, advantage = later[:, rows["episode"][now]]
        found[now] = rewards[now] + discount * (value + lam * advantage) - values[now]
        later[:, rows["episode"][now]] = torch.stack([values[now], found[now]])
    return found


def curriculum_weights(success_rates: Tensor, temperature: float | None) -> Tensor:
    """The harder, the more often, as in VLA-RL's code. The floor keeps a mastered skill in use."""
    if temperature is None:
        return torch.ones_like(success_rates)
    return ((1.05 - success_rates).log() / temperature).softmax(dim=0)


class Schedule(nn.Module):
    iterations: Tensor
    success_rates: Tensor

    def __init__(self, skills: int) -> None:
        super().__init__()
        self.register_buffer("iterations", torch.zeros((), dtype=torch.int64))
        self.register_buffer("success_rates", torch.full((skills,), 0.5))


class TokenPPO(OnPolicy):
    def __init__(self, settings: TokenPPOSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(settings, interaction, seed)
        self.settings, policy = settings, self.policy
        inputs = policy.feature_size * interaction.critic_sees_actor
        self.critic = hidden_layers(
            inputs + interaction.critic_features.size, settings.critic, "relu"
        )
        self.critic.append(nn.Linear(settings.critic[-1], 1)).to(self.device)
        actions = policy.tokens.shape[0] * policy.tokens.shape[1]
        self.process = ProcessReward(settings.process_reward, policy.feature_size + actions)
        self.schedule = Schedule(len(self.trials.skills)).to(self.device)
        self.process.to(self.device)
        self.judges = torch.optim.Adam(
            [
                {"params": self.critic.parameters(), "lr": settings.critic_learning_rate},
                {"params": self.process.parameters(), "lr": settings.process_reward.learning_rate},
            ]
        )

    def parts(self) -> dict[str, Any]:
        names = ("optimiser", "critic", "process", "schedule", "judges")
        return {name: getattr(self, name) for name in names}

    def notes(self, observation: Tensors, features: Tensor) -> Tensors:
        own, _ = self.interaction.critic_features(observation, features[:, :0])
        return {
            FEATURES: features,
            "critic": torch.cat([features, own], 1) if self.interaction.critic_sees_actor else own,
            "tool": observation[TOOL.name],
            "jaw": observation[JOINT_POSITION.name][:, -1],
        }

    def iterate(self, progress: float) -> dict[str, float]:
        settings, episodes = self.settings, self._collect()
        warming = bool(self.schedule.iterations < settings.warm_up)
        self.schedule.iterations += 1
        figures, rows = self.statistics(), episodes.rows
        if not len(episodes.success):
            return figures
        actions = self.policy.tokens.values[rows["tokens"]] / PEAK_SCALE
        if warming and settings.process_reward.weight:
            figures["ppo/process_loss"] = self._fit_process_reward(episodes, actions)
        with torch.no_grad():
            last = rows["turn"] + 1 == torch.bincount(rows["episode"])[rows["episode"]]
            score = self.process(rows[FEATURES], actions).sigmoid() * bool(settings.warm_up)
            rewards = (last & episodes.success[rows["episode"]]).float()
            rewards += settings.process_reward.weight * score
            values = self.critic(rows["critic"])[:, 0]
            advantage = advantages(rows, rewards, values, settings.discount, settings.gae_lambda)
        figures["ppo/value_loss"] = self._fit_critic(rows["critic"], values, values + advantage)
        if not warming:
            self.anneal(progress)
            figures |= self._learn(episodes, advantage - advantage.mean())
        return figures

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
            self._improve_judges(loss)
        return loss.item()

    def _fit_critic(self, inputs: Tensor, before: Tensor, returns: Tensor) -> float:
        limit = self.settings.value_clip
        for _ in range(self.settings.critic_epochs):
            for batch in self.shuffled(len(inputs)).split(BATCH):
                values = self.critic(inputs[batch])[:, 0]
                held = before[batch] + (values - before[batch]).clamp(-limit, limit)
                errors = (torch.stack([values, held]) - returns[batch]).square()
                self._improve_judges(errors.amax(dim=0).mean())
        return (before - returns).square().mean().item()

    def _improve_judges(self, loss: Tensor) -> None:
        loss.backward()
        self.judges.step()
        self.judges.zero_grad()

    def _learn(self, episodes: Episodes, advantage: Tensor) -> dict[str, float]:
        settings, rows, tokens = self.settings, episodes.rows, self.policy.tokens
        for _ in range(settings.epochs):
            divergence = torch.zeros((), device=self.device)
            for batch in self.shuffled(len(episodes.success)).split(settings.minibatch_episodes):
                own = episodes.rows_of(batch)
                for part, peaks in self.pieces(episodes.seen, own):
                    now = tokens.log_probability(peaks, rows["tokens"][part], settings.temperature)
                    changes = (now - rows["log_probability"][part]) * rows["played"][part, :, None]
                    change = changes.sum(dim=(1, 2))
                    loss = clipped_loss(change.exp(), advantage[part], settings.clip, settings.clip)
                    (loss.sum() / len(own)).backward()
                    divergence += (change.exp() - 1 - change).detach().sum()
                self.descend()
        return {"ppo/kl": float(divergence) / len(advantage)}

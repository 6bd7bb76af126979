"""What off-policy learners share: the settings of replay, and how a step gets into it."""

from typing import Annotated, ClassVar, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from realward_policies.algorithms.interaction import Interaction, Outcome
from realward_policies.algorithms.learner import AlgoSettings, Fraction, Learner, LearningRate
from realward_policies.algorithms.replay import Replay
from realward_policies.networks import Activation, Normaliser, Widths
from realward_sim.interfaces import Step

STEPS_PER_ITERATION = 500  # environment steps between two chances to log, save or stop
BatchSize = Annotated[int, Field(ge=1, le=1_048_576)]
Batch = dict[str, Tensor]


class OffPolicySettings(AlgoSettings):
    squash: ClassVar[bool] = True

    replay_size: PositiveInt
    batch_size: BatchSize
    updates_per_step: PositiveInt
    actor_every: PositiveInt
    learning_rate: LearningRate
    discount: Annotated[float, Field(ge=0, lt=1)]
    target_rate: Fraction
    normalise: bool
    critic_hidden: Widths
    critic_activation: Activation

    @model_validator(mode="after")
    def _replay_fits(self) -> Self:
        if self.replay_size < max(self.num_envs, self.batch_size):
            raise ValueError("replay_size must be at least num_envs and batch_size")
        return self


def learnable(step: Step) -> Tensor:
    """Which worlds' transitions go into replay. A time limit may have lost the next state."""
    return ~step.invalid if step.final_observation is not None else ~(step.invalid | step.truncated)


class OffPolicyLearner(Learner):
    """Replay keeps unweighted reward terms, so a curriculum changes every stored reward too."""

    def __init__(
        self, settings: OffPolicySettings, interaction: Interaction, seed: int, **extra_widths: int
    ) -> None:
        super().__init__(interaction, seed)
        features = self.policy.features.size
        widths = {
            "actor_input": features,
            "critic_input": interaction.critic_size,
            "action": self.policy.action_map.size,
            "reward_terms": len(interaction.env.reward_names),
            "terminated": 1,
            "next_actor_input": features,
            "next_critic_input": interaction.critic_size,
        }
        self.replay = self.make_replay(settings.replay_size, widths | extra_widths)
        self.normaliser = Normaliser(interaction.critic_size).to(self.device)  # the critics'
        self._normalise, self._discount = settings.normalise, settings.discount
        self._updates_per_step, self._kind = settings.updates_per_step, settings.kind
        self.steps_per_iteration = max(1, STEPS_PER_ITERATION // settings.num_envs)

    def make_replay(self, capacity: int, widths: dict[str, int]) -> Replay:
        return Replay(capacity, widths, self.device)

    def mean_figures(self, updates: list[dict[str, Tensor]]) -> dict[str, float]:
        """Of what each update gave to be logged."""
        return {
            f"{self._kind}/{name}": torch.stack([row[name] for row in updates]).mean().item()
            for name in (updates[0] if updates else ())
        }

    def updates_due(self) -> range:
        """The numbers, counted over the run, of the updates that follow the latest step."""
        rounds = self.interaction.env_steps // self.interaction.env.num_envs
        return range(rounds * self._updates_per_step, (rounds + 1) * self._updates_per_step)

    @torch.no_grad()
    def take(self, action: Tensor, sees_next: bool = True, **extra_columns: Tensor) -> Outcome:
        """Step every world, and store the transitions that can be learned from."""
        interaction = self.interaction
        actor_input, critic_input = interaction.actor_input, interaction.critic_input
        outcome = interaction.advance(action, sees_next)
        step, keep = outcome.step, learnable(outcome.step)
        following = interaction.actor_input, interaction.critic_input
        if step.final_observation is not None:
            following = interaction.inputs_for(step.final_observation, outcome.memory)
        transition = {
            "actor_input": actor_input,
            "critic_input": critic_input,
            "action": action,
            "reward_terms": step.reward_terms,
            "terminated": step.terminated[:, None],
            "next_actor_input": following[0],
            "next_critic_input": following[1],
        }
        self.replay.add(transition | extra_columns, keep)
        if self._normalise:
            self.policy.network.normaliser.update(actor_input[keep])
            self.normaliser.update(critic_input[keep])
        return outcome

    def backed_up(self, batch: Batch, next_value: Tensor) -> Tensor:
        """The reward plus what follows it. Only a termination, not a time limit, cuts that off."""
        reward = batch["reward_terms"] @ self.interaction.env.reward_weights[:, None]
        return reward + self._discount * (1 - batch["terminated"]) * next_value

"""Off-policy data: the replay of transitions that a learner's own actions gave."""

import torch
from torch import Tensor
from typing_extensions import override

from realward_policies.data.batch import ACTOR, Batch, as_columns
from realward_policies.data.interaction import Interaction, Outcome
from realward_policies.data.replay import Columns, PolicySteps, actor_columns
from realward_policies.layers import Normaliser
from realward_sim.interfaces import StateTree, Step


def learnable(step: Step) -> Tensor:
    """Which worlds' transitions go into replay. A time limit may have lost the next state."""
    return ~step.invalid if step.final_observation is not None else ~(step.invalid | step.truncated)


class Transitions(PolicySteps):
    """Steps the worlds, and keeps each transition with any `extra` columns.

    Rewards are kept as unweighted terms, so a curriculum changes every stored reward too. Given
    the critics' `normaliser`, it updates that and the actor's with every state that it keeps.
    """

    prefixes = ("", "next_")

    def __init__(
        self,
        interaction: Interaction,
        capacity: int,
        extra: Columns,
        normaliser: Normaliser | None,
        memory_steps: int,
    ) -> None:
        policy = interaction.policy
        columns = {
            **actor_columns(interaction),
            "critic_input": interaction.critic_size,
            "action": policy.action_map.size,
            "reward_terms": len(interaction.env.reward_names),
            "terminated": 1,
            **actor_columns(interaction, "next_"),
            "next_critic_input": interaction.critic_size,
            **extra,
        }
        super().__init__(interaction, capacity, columns, memory_steps, policy.decision_steps)
        self.interaction, self._normaliser = interaction, normaliser
        # The number of each world's latest row, for a recurrent policy.
        self._latest = torch.zeros(interaction.env.num_envs, dtype=torch.long, device=self.device)

    @torch.no_grad()
    def take(self, action: Tensor, sees_next: bool = True, **extra: Tensor) -> Outcome:
        """Step every world, and store the transitions that can be learned from."""
        interaction = self.interaction
        row = as_columns(interaction.actor_input) | extra
        row |= {"critic_input": interaction.critic_input, "hidden": interaction.hidden}
        started = interaction.episode_steps > 0
        outcome = interaction.advance(action, sees_next)
        step, keep = outcome.step, learnable(outcome.step)
        following = interaction.actor_input, interaction.critic_input
        if step.final_observation is not None:
            following = interaction.inputs_for(step.final_observation, outcome.memory)
        row |= as_columns(following[0], "next_") | {"next_critic_input": following[1]}
        row |= {"action": action, "reward_terms": step.reward_terms}
        row["terminated"] = step.terminated[:, None]
        if self.recurrent:
            numbers = self.numbers_for(keep)
            row["back"], self._latest = ((numbers - self._latest) * started)[:, None], numbers
        self.add(row, keep)
        if self._normaliser:
            interaction.policy.network.normaliser.update(row[ACTOR], keep=keep)
            self._normaliser.update(row["critic_input"], keep=keep)
        return outcome

    def reward(self, batch: Batch) -> Tensor:
        """The (rows, 1) rewards of a batch, under the present weights of their terms."""
        return batch["reward_terms"] @ self.interaction.env.reward_weights[:, None]

    @override
    def state_dict(self) -> StateTree:
        return super().state_dict() | ({"latest": self._latest} if self.recurrent else {})

    @override
    def load_state_dict(self, state: StateTree) -> None:
        super().load_state_dict(state)
        if self.recurrent:
            self._latest = state["latest"].to(self.device)

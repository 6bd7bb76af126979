"""Steps an environment with a policy's actions, for any learner that has a simulator."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import STATE
from realward_hardware.errors import InputError
from realward_policies.data.context import TrainingContext
from realward_policies.features import VECTOR, Features, flattened
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import Env, StateTree, Step, Tensors


@dataclass(frozen=True)
class Outcome:
    """A step of the environment, and what the policy's side adds to it."""

    step: Step
    ended: Tensor  # (worlds,) bool: reset for any reason
    memory: Tensor  # the feature memory that goes with step.final_observation


class Interaction(TrainingContext):
    """A policy at work in the worlds of `env`. Counts and statistics cover all the `ranks`.

    `actor_input` and `critic_input` are every world's present unnormalised features, and `hidden`
    is the network's recurrent state before it has seen them.
    """

    actor_input: dict[str, Tensor]

    def __init__(
        self, env: Env, policy: Policy, features: FeatureSettings, ranks: Ranks = ALONE
    ) -> None:
        super().__init__(policy, env.device, ranks)
        self.env = env
        self.critic_features = Features(env.spec, features.critic, "features.critic").to(env.device)
        self.critic_sees_actor = features.critic_sees_actor
        if self.critic_features.memory_size:
            raise InputError("features.critic takes no term with memory; put it in features.actor.")
        self.critic_size = self.critic_features.size
        if self.critic_sees_actor:
            self.critic_size += policy.features.size
        if not self.critic_size:
            raise InputError("The critic sees nothing: set features.critic_sees_actor=true.")
        self._episode = torch.zeros(2, env.num_envs, device=env.device)  # return and length so far
        self._sums: dict[str, Tensor] = {}
        self._unscaled: list[Tensor] = []
        self._holds = policy.decision_steps > 1 and policy.features.memory_size > 0
        self.restart()

    @property
    def episode_steps(self) -> Tensor:
        """How many steps each world's episode has had."""
        return self._episode[1]

    def restart(self) -> None:
        """Start a new episode in every world."""
        observation = self.env.reset()
        self._episode.zero_()
        self.hidden = self._next_hidden = self._zeros(self.policy.network.hidden_size)
        self._observe(observation, self._zeros(self.policy.features.memory_size))
        self._seen = {
            c.name: observation[c.name].clone() for c in self.policy.inputs if self._holds
        }

    def inputs_for(self, observation: Tensors, memory: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The actor's and the critic's features for any rows, such as final observations."""
        actor_input, _ = self.policy.features(observation, memory)
        return actor_input, self._critic_input(observation, actor_input)

    @torch.no_grad()
    def encode(self, observing: Tensor | None = None) -> Tensor:
        """The network's code for the present features. `advance` takes on its recurrent state.

        A (worlds, 1) mask limits that to the worlds that are `observing`.
        """
        code, hidden = self.policy.network.encode(self.actor_input, self.hidden)
        self._next_hidden = hidden if observing is None else hidden.where(observing, self.hidden)
        return code

    @torch.no_grad()
    def propose(self) -> Tensor:
        """The head's outputs for the present features, from which to choose the next actions."""
        return self.policy.network.head(self.encode())

    @torch.no_grad()
    def advance(self, action: Tensor, sees_next: bool = True) -> Outcome:
        """Apply an action in every world, and observe what follows.

        Unless the policy `sees_next`, its features' memory runs on with the last observation that
        it saw. `actor_input` is always what it would get if it looked now.
        """
        commands, applied = self.policy.action_map(action)
        step = self.env.step(commands)
        self.env_steps += self.env.num_envs * self.ranks.count
        ended = step.terminated | step.truncated | step.invalid
        memory = self.policy.features.remember(self._pending, applied)
        carried = memory.masked_fill(ended[:, None], 0.0)
        self.hidden = self._next_hidden = self._next_hidden.masked_fill(ended[:, None], 0.0)
        self._observe(step.observation, carried)
        if self._seen:
            self._hold(step.observation, carried, ended | sees_next)
        self._count(step, ended)
        return Outcome(step, ended, memory)

    def keep_final(self, outcome: Outcome) -> dict[str, Tensor]:
        """A copy of what `critic_input_at` needs from a step, since the engine reuses its own."""
        final = outcome.step.final_observation
        if final is None:
            return {}
        channels = self.policy.inputs + self.critic_features.channels
        return {c.name: final[c.name].clone() for c in channels} | {STATE: outcome.memory}

    def critic_input_at(self, finals: list[dict[str, Tensor]], chosen: Tensor) -> Tensor:
        """The critic's features for the kept steps where the (steps, worlds) mask is set."""
        where = chosen.nonzero(as_tuple=True)
        rows = {name: torch.stack([final[name] for final in finals])[where] for name in finals[0]}
        return self.inputs_for(rows, rows[STATE])[1]

    def normalise_later(self, rows: Tensor) -> None:
        """Add (n, size) feature vectors to the actor's normaliser, once the iteration is over.

        Until then, the learner sees the same scaling as the sampled actions did.
        """
        self._unscaled.append(rows)

    @override
    def end_iteration(self) -> None:
        if self._unscaled:
            self.policy.network.normaliser.update(torch.cat(self._unscaled), ranks=self.ranks)
            self._unscaled = []

    @override
    def statistics(self) -> dict[str, float]:
        """Means since the last call, leaving out NaN steps and the episodes that they ended."""
        sums: dict[str, Any] = {name: value.tolist() for name, value in self._sums.items()}
        if self.ranks.count > 1:  # an outside engine need not report the same metrics everywhere
            parts = [json.loads(part) for part in self.ranks.from_each(json.dumps(sums).encode())]
            common = [name for name in sums if all(name in part for part in parts)]
            sums = {name: np.sum([part[name] for part in parts], 0).tolist() for name in common}
        self._sums = {}
        if not sums:
            return {}
        self.nan_resets += round(sums.pop("invalid"))
        steps, episodes = max(sums.pop("steps"), 1), sums.pop("episodes")
        total_return, total_length = sums.pop("episode")
        terms = zip(self.env.reward_names, sums.pop("terms"), strict=True)
        means = {f"reward/{name}": total / steps for name, total in terms}
        means |= {name: total / steps for name, total in sums.items()}
        if episodes:
            means["episode/return"] = total_return / episodes
            means["episode/length"] = total_length / episodes
        return means

    @override
    def state_dict(self) -> StateTree:
        return super().state_dict() | {
            "env": self.env.state_dict() if self.env.can_save_state else None,
            "hidden": self.hidden,
            "episode": self._episode,
            "pending": self._pending,
            "actor_input": self.actor_input,
            "critic_input": self.critic_input,
            **({"seen": self._seen} if self._seen else {}),
        }

    @override
    def load_state_dict(self, state: StateTree) -> None:
        super().load_state_dict(state)
        if state["env"] is None:
            return  # the engine cannot restore its worlds, so fresh episodes go on
        self.env.load_state_dict(state["env"])
        device = self.env.device
        self._episode = state["episode"].to(device, copy=True)
        self._pending = [memory.to(device) for memory in state["pending"]]
        self.hidden = self._next_hidden = state["hidden"].to(device)
        self.actor_input = {
            name: state["actor_input"][name].to(device) for name in self.actor_input
        }
        self.critic_input = state["critic_input"].to(device)
        self._seen = {name: state["seen"][name].to(device, copy=True) for name in self._seen}

    def _zeros(self, size: int) -> Tensor:
        return torch.zeros(self.env.num_envs, size, device=self.env.device)

    def _observe(self, observation: Tensors, memory: Tensor) -> None:
        self.actor_input, self._pending = self.policy.features(observation, memory)
        self.critic_input = self._critic_input(observation, self.actor_input)

    def _hold(self, observation: Tensors, memory: Tensor, seeing: Tensor) -> None:
        for name, value in self._seen.items():
            mask = seeing.view(-1, *[1] * (value.dim() - 1))
            self._seen[name] = torch.where(mask, observation[name], value)
        _, self._pending = self.policy.features(self._seen, memory)

    def _critic_input(self, observation: Tensors, actor_input: Tensors) -> Tensor:
        own = self.critic_features(observation, actor_input[VECTOR][:, :0])[0][VECTOR]
        return torch.cat([flattened(actor_input), own], dim=1) if self.critic_sees_actor else own

    def _count(self, step: Step, ended: Tensor) -> None:
        valid, completed = (~step.invalid).float(), (step.terminated | step.truncated).float()
        self._episode[0] += step.reward
        self._episode[1] += 1
        totals = {
            "steps": valid.sum(),
            "invalid": step.invalid.sum(),
            "episodes": completed.sum(),
            "episode": self._episode @ completed,
            "terms": (valid @ step.reward_terms) * self.env.reward_weights,
            **{f"task/{name}": valid @ value for name, value in step.metrics.items()},
        }
        self._episode.masked_fill_(ended, 0.0)
        for name, total in totals.items():
            self._sums[name] = self._sums[name] + total if name in self._sums else total

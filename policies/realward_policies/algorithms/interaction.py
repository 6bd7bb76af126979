"""Steps an environment through a policy's first and last stage, for any learner."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from realward_hardware.channels import STATE
from realward_hardware.errors import InputError
from realward_policies.features import Features
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import Env, StateTree, Step, Tensors


@dataclass(frozen=True)
class Outcome:
    step: Step
    ended: Tensor  # (worlds,) bool: reset for any reason
    memory: Tensor  # the feature memory that goes with step.final_observation


class Interaction:
    """`actor_input` and `critic_input` are the current unnormalised features of every world.

    Counts and statistics are those of all the `ranks` together.
    """

    def __init__(
        self, env: Env, policy: Policy, features: FeatureSettings, ranks: Ranks = ALONE
    ) -> None:
        self.env, self.policy, self.ranks = env, policy.to(env.device), ranks
        self.critic_features = Features(env.spec, features.critic, "features.critic").to(env.device)
        self.critic_sees_actor = features.critic_sees_actor
        if self.critic_features.memory_size:
            raise InputError("features.critic takes no term with memory; put it in features.actor.")
        self.critic_size = self.critic_features.size + self.critic_sees_actor * policy.features.size
        if not self.critic_size:
            raise InputError("The critic sees nothing: set features.critic_sees_actor=true.")
        self.env_steps = 0
        self.nan_resets = 0  # as of the last `statistics`
        self._episode = torch.zeros(2, env.num_envs, device=env.device)  # return and length so far
        self._sums: dict[str, Tensor] = {}
        self._holds = policy.decision_steps > 1 and policy.features.memory_size > 0
        self.restart()

    def restart(self) -> None:
        """Start a new episode in every world."""
        observation = self.env.reset()
        self._episode.zero_()
        self._observe(observation, self._zeros(self.policy.features.memory_size))
        self._seen = {
            c.name: observation[c.name].clone() for c in self.policy.inputs if self._holds
        }

    def inputs_for(self, observation: Tensors, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The actor's and the critic's features for any rows, such as final observations."""
        actor_input, _ = self.policy.features(observation, memory)
        return actor_input, self._critic_input(observation, actor_input)

    @torch.no_grad()
    def advance(self, action: Tensor, sees_next: bool = True) -> Outcome:
        """Unless the policy `sees_next`, its memory runs on with the last observation that it saw.

        `actor_input` is always what it would get if it looked now.
        """
        commands, applied = self.policy.action_map(action)
        step = self.env.step(commands)
        self.env_steps += self.env.num_envs * self.ranks.count
        ended = step.terminated | step.truncated | step.invalid
        memory = self.policy.features.remember(self._pending, applied)
        carried = memory.masked_fill(ended[:, None], 0.0)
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

    def statistics(self) -> dict[str, float]:
        """Means since the last call, leaving out NaN steps and the episodes that they ended."""
        sums: dict[str, Any] = {name: value.tolist() for name, value in self._sums.items()}
        if self.ranks.count > 1:  # an outside engine need not report the same figures everywhere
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

    def state_dict(self) -> StateTree:
        return {
            "env": self.env.state_dict() if self.env.can_save_state else None,
            "env_steps": self.env_steps,
            "nan_resets": self.nan_resets,
            "episode": self._episode,
            "pending": self._pending,
            "actor_input": self.actor_input,
            "critic_input": self.critic_input,
            **({"seen": self._seen} if self._seen else {}),
        }

    def load_state_dict(self, state: StateTree) -> None:
        self.env_steps, self.nan_resets = state["env_steps"], state["nan_resets"]
        if state["env"] is None:
            return  # the engine cannot restore its worlds, so fresh episodes go on
        self.env.load_state_dict(state["env"])
        device = self.env.device
        self._episode = state["episode"].to(device, copy=True)
        self._pending = [memory.to(device) for memory in state["pending"]]
        self.actor_input = state["actor_input"].to(device)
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

    def _critic_input(self, observation: Tensors, actor_input: Tensor) -> Tensor:
        own: Tensor = self.critic_features(observation, actor_input[:, :0])[0]
        return torch.cat([actor_input, own], dim=1) if self.critic_sees_actor else own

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

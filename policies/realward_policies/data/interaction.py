"""Steps an environment with a policy's actions, for any learner that has a simulator."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import STATE
from realward_hardware.errors import InputError
from realward_policies.data.batch import Batch, as_columns, joined
from realward_policies.data.context import TrainingContext
from realward_policies.data.episodes import EpisodeStatistics
from realward_policies.data.observing import Observer, Seen
from realward_policies.data.step_graph import StepGraph
from realward_policies.features import Features
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import Env, StateTree, Step, Tensors, graphs
from realward_sim.interfaces.graphs import HOST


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
    uses_graphs = False  # whether `act` replays CUDA graphs; then take every step through it
    _graph: StepGraph[tuple[Batch, Outcome]] | None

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
        self.observer = Observer(policy.features, self.critic_features, self.critic_sees_actor)
        self._episodes = EpisodeStatistics(env, ranks)
        self._action_map = policy.action_map.for_rows(env.num_envs)
        self._unscaled: list[Tensor] = []
        self._holds = policy.decision_steps > 1 and policy.features.memory_size > 0
        self.restart()

    @property
    def episode_steps(self) -> Tensor:
        """How many steps each world's episode has had."""
        return self._episodes.so_far[1]

    def restart(self) -> None:
        """Start a new episode in every world."""
        observation, self._graph = self.env.reset(), None
        self._episodes.so_far.zero_()
        self.hidden = self._next_hidden = self._zeros(self.policy.network.hidden_size)
        self._take(self.observer.see(observation, self._zeros(self.policy.features.memory_size)))
        self._seen = {
            c.name: observation[c.name].clone() for c in self.policy.inputs if self._holds
        }

    def inputs_for(self, observation: Tensors, memory: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The actor's and the critic's features for any rows, such as final observations."""
        seen = self.observer.see(observation, memory)
        return seen.actor_input, seen.critic_input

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
        network = self.policy.network
        if network.hidden_size:
            return network.head(self.encode())
        return network.outputs(network.normalised(self.actor_input))

    @torch.no_grad()
    def advance(self, action: Tensor, sees_next: bool = True) -> Outcome:
        """Apply an action in every world, and observe what follows.

        Unless the policy `sees_next`, its features' memory runs on with the last observation that
        it saw. `actor_input` is always what it would get if it looked now.
        """
        commands, applied = self._action_map(action)
        step = self.env.step(commands)
        graphs.on_host(self._count_step)
        ended = step.terminated | step.truncated | step.invalid
        memory, seen = self.observer.after(self._pending, applied, ended, step.observation)
        self._take(seen)
        if self.hidden.shape[1]:
            self.hidden = self._next_hidden = self._next_hidden.masked_fill(ended[:, None], 0.0)
        if self._seen:
            self._hold(step.observation, memory.masked_fill(ended[:, None], 0.0), ended | sees_next)
        self._episodes.add(step, ended)
        return Outcome(step, ended, memory)

    def act(self, random: torch.Generator) -> tuple[Batch, Outcome]:
        """Draw actions from the policy's head, and `advance`. Copy what you keep of the result.

        The columns are the features that were seen, the head's `outputs`, and the `action`.
        """
        if not self.uses_graphs:
            return self._act(random)
        self._graph = self._graph or StepGraph(self, lambda: self._act(random), random)
        return self._graph()

    def carried(self) -> list[Tensor]:
        """The tensors that one step hands to the next, on the policy's side."""
        named = *self.actor_input.values(), *self._seen.values()
        return [self.critic_input, self.hidden, *named, *self._pending]

    def carry(self, tensors: list[Tensor]) -> None:
        """Use these in place of what `carried` gave."""
        rest = iter(tensors)
        self.critic_input, self.hidden = next(rest), next(rest)
        self.actor_input = {name: next(rest) for name in self.actor_input}
        self._seen = {name: next(rest) for name in self._seen}
        self._pending, self._next_hidden = list(rest), self.hidden

    def keep_final(self, outcome: Outcome) -> dict[str, Tensor]:
        """A copy of what `critic_input_at` needs from a step, since the engine reuses its own."""
        final = outcome.step.final_observation
        if final is None:
            return {}
        channels = self.policy.inputs + self.critic_features.channels
        rows = {c.name: final[c.name] for c in channels} | {STATE: outcome.memory}
        if self.device != HOST:  # asking which worlds were truncated would wait for the GPU
            return {name: value.clone() for name, value in rows.items()}
        worlds = outcome.step.truncated.nonzero()[:, 0]
        return {k: v.index_select(0, worlds) for k, v in rows.items()} if len(worlds) else {}

    def critic_input_at(self, finals: list[dict[str, Tensor]], truncated: Tensor) -> Tensor:
        """The critic's features after those kept steps that the (steps, worlds) mask marks."""
        if not (finals := [final for final in finals if final]):
            return self.critic_input[:0]
        rows = joined(finals)
        if self.device != HOST:
            chosen = truncated.flatten().nonzero()[:, 0]
            rows = {name: value[chosen] for name, value in rows.items()}
        return self.inputs_for(rows, rows[STATE])[1]

    def add_steps(self, steps: int, sums: Mapping[str, float]) -> None:
        """Count steps of every world that were taken without `advance`, given their statistics."""
        self.env_steps += steps * self.env.num_envs * self.ranks.count
        self._episodes.add_sums(sums)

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
        means, invalid = self._episodes.means()
        self.nan_resets += invalid
        return means

    @override
    def state_dict(self) -> StateTree:
        return super().state_dict() | {
            "env": self.env.state_dict() if self.env.can_save_state else None,
            "hidden": self.hidden,
            "episode": self._episodes.so_far,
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
        device, self._graph = self.env.device, None  # its addresses no longer hold
        self._episodes.so_far = state["episode"].to(device, copy=True)
        self._pending = [memory.to(device) for memory in state["pending"]]
        self.hidden = self._next_hidden = state["hidden"].to(device)
        self.actor_input = {
            name: state["actor_input"][name].to(device) for name in self.actor_input
        }
        self.critic_input = state["critic_input"].to(device)
        self._seen = {name: state["seen"][name].to(device, copy=True) for name in self._seen}

    def _act(self, random: torch.Generator) -> tuple[Batch, Outcome]:
        row = as_columns(self.actor_input) | {"critic_input": self.critic_input}
        row["outputs"] = self.propose()
        row["action"] = self.policy.network.head.sample(row["outputs"], random)
        return row, self.advance(row["action"])

    def _count_step(self) -> None:
        self.env_steps += self.env.num_envs * self.ranks.count

    def _zeros(self, size: int) -> Tensor:
        return torch.zeros(self.env.num_envs, size, device=self.env.device)

    def _take(self, seen: Seen) -> None:
        self.actor_input, self.critic_input = seen.actor_input, seen.critic_input
        self._pending = seen.pending

    def _hold(self, observation: Tensors, memory: Tensor, seeing: Tensor) -> None:
        for name, value in self._seen.items():
            mask = seeing.view(-1, *[1] * (value.dim() - 1))
            self._seen[name] = torch.where(mask, observation[name], value)
        _, self._pending = self.policy.features(self._seen, memory)

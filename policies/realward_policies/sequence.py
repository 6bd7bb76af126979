"""Policies that give a run of actions from one observation, and playing any policy open loop."""

import dataclasses
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor
from typing_extensions import override

from realward_policies.encoders.mlp import MLPEncoder, ModelSettings
from realward_policies.heads import HeadSettings
from realward_policies.heads.sequence import SequenceHead
from realward_policies.policy import FeatureSettings, Policy, PolicyController, joined_state
from realward_sim.interfaces import Controller, EnvSpec, Tensors

MAX_STEPS = 1000
Decide = Callable[[Tensors, Tensor], tuple[Tensors, Tensor]]
"""Channels and the state, to commands that are each (batch, steps, ...) and the next state."""


class SequencePolicy(Policy):
    """Gives chunks of `chunk_steps`, and expects its next call `decision_steps` later.

    Its state is the features' memory, the network's recurrent state, and the last action played.
    """

    def __init__(
        self,
        spec: EnvSpec,
        features: FeatureSettings,
        model: ModelSettings,
        head: HeadSettings,
        chunk_steps: int,
        decision_steps: int,
        blend_steps: int,
    ) -> None:
        super().__init__(spec, features, model, head)
        if isinstance(self.network.encoder, MLPEncoder) and not model.recurrent_size:
            del self.network.encoder.layers[-1]  # the head's first state has no activation
        self.chunk_steps, self.decision_steps = chunk_steps, decision_steps
        self.blend_steps = blend_steps
        self.outputs = tuple(
            dataclasses.replace(c, shape=(chunk_steps, *c.shape)) for c in spec.actions
        )
        self.state_size += self.action_map.size

    @override
    def forward(self, channels: Tensors, state: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        return self.plan(channels, state, self.chunk_steps, self.decision_steps)

    def plan(
        self, channels: Tensors, state: Tensor, steps: int, played: int
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Commands for `steps`, and the state once the first `played` of them have been applied."""
        split, size = self.features.memory_size, self.action_map.size
        features, pending = self.features(channels, state[:, :split])
        code, hidden = self.network.encode(features, state[:, split:-size])
        head, action, actions = cast(SequenceHead, self.network.head), state[:, -size:], []
        for _ in range(steps):
            code = head.advance(code, action)
            actions.append(action := head.mode(head(code)))
        commands, applied = self.action_map(torch.stack(actions, dim=1).flatten(0, 1))
        applied = applied.reshape(-1, steps, size)
        # Memory counts in steps, so it runs on, with the observation held, as it does in training.
        memory = self.features.remember(pending, applied[:, 0])
        for step in range(1, played if split else 0):
            memory = self.features.remember(self.features(channels, memory)[1], applied[:, step])
        chunks = {c.name: commands[c.name].reshape(-1, steps, *c.shape) for c in self.spec.actions}
        return chunks, joined_state(memory, hidden, actions[played - 1])


class OpenLoopController:
    """Plays chunks of commands, observing every `length` steps and when an episode starts.

    Past the end of a chunk, it holds the last command.
    """

    def __init__(self, decide: Decide, state_size: int, length: int, device: torch.device) -> None:
        self._decide, self._state_size, self._length = decide, state_size, length
        self._device = device
        self.start(0)

    def start(self, num_envs: int) -> None:
        """Start new episodes in this many worlds."""
        self._state = torch.zeros(num_envs, self._state_size, device=self._device)
        self._worlds = torch.arange(num_envs, device=self._device)
        self._age = torch.full_like(self._worlds, self._length)
        self._chunks: dict[str, Tensor] = {}

    def forget(self, worlds: Tensor) -> None:
        """Start new episodes in the worlds where this mask is set."""
        self._state = self._state.masked_fill(worlds[:, None], 0.0)
        self._age = self._age.masked_fill(worlds, self._length)

    @torch.no_grad()
    def act(self, observation: Tensors) -> Tensors:
        """This step's commands, from a new chunk in the worlds that are due to observe."""
        due = (self._age >= self._length).nonzero()[:, 0]
        if len(due):
            seen = {name: value[due] for name, value in observation.items()}
            chunks, self._state[due] = self._decide(seen, self._state[due])
            self._age[due] = 0
            for name, chunk in chunks.items():  # at first every world is due
                self._chunks.setdefault(name, chunk.clone())[due] = chunk
        commands = {
            name: chunk[self._worlds, self._age.clamp(max=chunk.shape[1] - 1)]
            for name, chunk in self._chunks.items()
        }
        self._age += 1
        return commands


def one_step_chunks(policy: Decide) -> Decide:
    """Wrap a policy that gives single commands, so that it gives chunks of one step."""

    def decide(channels: Tensors, state: Tensor) -> tuple[Tensors, Tensor]:
        commands, following = policy(channels, state)
        return {name: value[:, None] for name, value in commands.items()}, following

    return decide


def controller_for(policy: Policy, device: torch.device, length: int | None = None) -> Controller:
    """A controller that plays `length` steps per observation: by default, the policy's own."""
    steps = length or policy.decision_steps
    if isinstance(policy, SequencePolicy):
        plan = policy.to(device).plan
        return OpenLoopController(
            lambda channels, state: plan(channels, state, steps, steps),
            policy.state_size,
            steps,
            device,
        )
    if policy.chunk_steps:
        return OpenLoopController(policy.to(device), policy.state_size, steps, device)
    if steps == 1:
        return PolicyController(policy, device)
    return OpenLoopController(one_step_chunks(policy.to(device)), policy.state_size, steps, device)

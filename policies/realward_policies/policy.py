"""A policy: the whole function from sensors to actuators, as one module."""

import torch
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.action_map import ActionMap, ActionSettings
from realward_policies.features import Features, TermTable
from realward_policies.features.term import action_mirror
from realward_policies.networks import ModelSettings, Network
from realward_sim.interfaces import Command, EnvSpec, IdleKeys, Settings, Tensors


class FeatureSettings(Settings):
    """What the actor and the critic see, and what the actor's outputs mean."""

    actor: TermTable
    critic: TermTable
    critic_sees_actor: bool
    action: ActionSettings
    symmetric: bool = False  # left-right, where the task has a mirror image

    def idle_keys(self, command: Command) -> IdleKeys:
        own_network = command.value("algo.kind") in ("sac", "guided_sac", "srl")
        if self.symmetric and (own_network or command.value("algo.distribution") == "beta"):
            yield ["symmetric"], "this learner's actor is never symmetric"
        if command.value("algo.kind") in ("vla_sft", "vla_grpo", "rift"):
            yield ["critic", "critic_sees_actor"], "this learner has no critic"


class Policy(nn.Module):
    """Features, network and action map. An all-zero state starts an episode.

    A learner that needs a `network` of its own class names it. That one is never symmetric.
    """

    chunk_steps, decision_steps, blend_steps = 0, 1, 0  # as in a bundle's manifest
    kind = "controller"  # likewise
    ships_weights = False  # whether its bundle also holds what fine-tuning needs
    exportable = True  # else a model server runs it from its checkpoint

    def __init__(
        self,
        spec: EnvSpec,
        features: FeatureSettings,
        model: ModelSettings,
        squash: bool,
        network: type[Network] | None = None,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.features = Features(spec, features.actor, "features.actor")
        if not self.features.channels:
            raise InputError("features.actor reads no channel: the policy would be blind.")
        self.action_map = ActionMap(spec.actions, features.action)
        mirror = action_mirror(spec) if features.symmetric and not network else None
        self.symmetric = mirror is not None
        if network:
            self.network = network(model, self.features.size, self.action_map.size, squash)
        elif mirror:
            self.network = model.build_symmetric(self.features.mirror(), mirror, squash)
        else:
            self.network = model.build(self.features.size, self.action_map.size, squash)
        self.inputs, self.outputs = self.features.channels, spec.actions
        self.state_size = self.features.memory_size + self.network.hidden_size

    def forward(self, channels: Tensors, state: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Channels in SI units and the state (batch, state_size), to commands and next state."""
        split = self.features.memory_size
        features, pending = self.features(channels, state[:, :split])
        action, hidden = self.network(features, state[:, split:])
        commands, applied = self.action_map(action)
        parts = [
            part for part in (self.features.remember(pending, applied), hidden) if part.shape[1]
        ]
        return commands, torch.cat(parts, dim=1) if parts else state


class PolicyController:
    """Runs a policy deterministically, keeping its state."""

    def __init__(self, policy: Policy, device: torch.device) -> None:
        self._policy, self._device = policy.to(device), device
        self.start(0)

    def start(self, num_envs: int) -> None:
        self._state = torch.zeros(num_envs, self._policy.state_size, device=self._device)

    def forget(self, worlds: Tensor) -> None:
        self._state = self._state.masked_fill(worlds[:, None], 0.0)

    @torch.no_grad()
    def act(self, observation: Tensors) -> Tensors:
        commands, self._state = self._policy(observation, self._state)
        return dict(commands)

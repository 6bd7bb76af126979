"""A policy: the whole function from sensors to actuators, as one module."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.action_map import ActionMap, ActionSettings
from realward_policies.encoders import ModelSettings
from realward_policies.features import Features, TermTable
from realward_policies.features.term import action_mirror
from realward_policies.heads import HeadSettings
from realward_policies.network import Network
from realward_sim.interfaces import Command, EnvSpec, IdleKeys, Settings, Tensors


class FeatureSettings(Settings):
    """What the actor and the critic see, and what the actor's outputs mean."""

    actor: TermTable
    critic: TermTable
    critic_sees_actor: bool
    action: ActionSettings
    symmetric: bool = False  # left-right, where the task has a mirror image

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.value("algo.kind") in ("vla_sft", "vla_grpo", "rift", "apg"):
            yield ["critic", "critic_sees_actor"], "this learner has no critic"


class Policy(nn.Module):
    """Features, a network and an action map. An all-zero state starts an episode."""

    chunk_steps, decision_steps, blend_steps = 0, 1, 0  # as in a bundle's manifest
    kind = "controller"  # likewise
    ships_weights = False  # whether its bundle also holds what fine-tuning needs
    exportable = True  # else a model server runs it from its checkpoint

    def __init__(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> None:
        super().__init__()
        self.spec = spec
        self.features = Features(spec, features.actor, "features.actor", model.takes_images)
        if not self.features.channels:
            raise InputError("features.actor reads no channel: the policy would be blind.")
        self.action_map = ActionMap(spec.actions, features.action)
        self.symmetric = features.symmetric and action_mirror(spec) is not None
        self.network = self._make_network(model, head)
        self.inputs, self.outputs = self.features.channels, spec.actions
        self.state_size = self.features.memory_size + self.network.hidden_size

    @override
    def forward(self, channels: Tensors, state: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Map channels in SI units and the (batch, state_size) state to commands and next state."""
        split = self.features.memory_size
        features, pending = self.features(channels, state[:, :split])
        action, hidden = self._act(features, state[:, split:])
        commands, applied = self.action_map(action)
        return commands, joined_state(self.features.remember(pending, applied), hidden)

    def with_own_exploration(self, weights: Tensors) -> dict[str, Tensor]:
        """Another policy's weights for `init=`, but with this one's `log_std`, if it has one."""
        own = {name: v for name, v in self.state_dict().items() if name.endswith(".log_std")}
        return {name: v for name, v in weights.items() if not name.endswith(".log_std")} | own

    def _make_network(self, model: ModelSettings, head: HeadSettings) -> Network:
        mirror = action_mirror(self.spec) if self.symmetric else None
        mirrors = (self.features.mirror(), mirror) if mirror else None
        shapes = self.features.shapes
        return Network(model, shapes, lambda inputs: head.build(inputs, self.action_map), mirrors)

    def _act(self, features: Tensors, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(features, hidden)


def joined_state(*parts: Tensor) -> Tensor:
    """Join (batch, n) parts into one state, leaving out the empty ones that would upset ONNX."""
    kept = [part for part in parts if part.shape[1]]
    return torch.cat(kept, dim=1) if kept else parts[-1]


class PolicyController:
    """Runs a policy deterministically on a batch of worlds, keeping its state."""

    def __init__(self, policy: Policy, device: torch.device) -> None:
        self._policy, self._device = policy.to(device), device
        self.start(0)

    def start(self, num_envs: int) -> None:
        """Start new episodes in this many worlds."""
        self._state = torch.zeros(num_envs, self._policy.state_size, device=self._device)

    def forget(self, worlds: Tensor) -> None:
        """Start new episodes in the worlds where this mask is set."""
        self._state = self._state.masked_fill(worlds[:, None], 0.0)

    @torch.no_grad()
    def act(self, observation: Tensors) -> Tensors:
        """The actuator commands for this step."""
        commands, self._state = self._policy(observation, self._state)
        return dict(commands)

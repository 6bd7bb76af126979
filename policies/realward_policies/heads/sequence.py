"""A head that generates a run of actions from one code, as in Sequence Reinforcement Learning."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_policies.action_map import ActionMap
from realward_policies.heads import Head, HeadSettings
from realward_policies.heads.gaussian import (
    SquashedGaussianHead,
    mean_and_log_std,
    noise_like,
    squashed_log_prob,
)
from realward_policies.layers import Reflection
from realward_sim.interfaces import Mirror


class SequenceHead(SquashedGaussianHead):
    """The code is the first state of a GRU, which from there is fed only its own actions."""

    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__(inputs, actions)
        self.generator = nn.GRUCell(actions, inputs)
        self.reflect_action: Reflection | None = None

    @override
    def gives(self, name: str) -> bool:
        return name in ("sample_sequence", "bounded")  # no action follows from a code alone

    @override
    def mirrored(self, mirror: Mirror) -> Head:
        self.reflect_action = Reflection(mirror)
        return super().mirrored(mirror)

    def advance(self, state: Tensor, previous_action: Tensor) -> Tensor:
        """The GRU's next state, from which `forward` gives the next action's outputs."""
        if self.reflect_action is None:
            return self.generator(previous_action, state)
        actions = previous_action, self.reflect_action(previous_action)
        return torch.cat(list(map(self.generator, actions, state.chunk(2, dim=1))), dim=1)

    def sample_sequence(
        self, state: Tensor, action: Tensor, steps: int, random: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Draw the (steps, rows, n) actions that follow `action`, feeding each back in turn.

        Returns them, their (steps, rows) log-densities, and the GRU's last state.
        """
        actions, log_stds = [], []
        noises = noise_like(action.expand(steps, -1, -1), random)
        for noise in noises:
            state = self.advance(state, action)
            mean, log_std = mean_and_log_std(self(state))
            action = torch.addcmul(mean, log_std.exp(), noise).tanh()
            actions.append(action)
            log_stds.append(log_std)
        sequence = torch.stack(actions)
        return sequence, squashed_log_prob(sequence, torch.stack(log_stds), noises), state


class SequenceSettings(HeadSettings):
    """`head=sequence`, the head of SRL."""

    @override
    def build(self, inputs: int, action_map: ActionMap) -> SequenceHead:
        return SequenceHead(inputs, action_map.size)

"""The value networks that learners train beside a policy. None is exported."""

from itertools import pairwise
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from typing_extensions import override

from realward_policies.kernels.mlp import Layers
from realward_policies.layers import Activation, Normaliser, mlp, run_gru
from realward_policies.ranks import ALONE, Ranks

VALUE_SCALE_RATE = 0.2  # per iteration
_WEIGHTS = WeakKeyDictionary[nn.Module, list[Tensor]]()


class Critic(nn.Module):
    """A state's value. `layers` map standardised features to a standardised value."""

    def __init__(self, inputs: int, widths: list[int], activation: Activation) -> None:
        super().__init__()
        self.layers = mlp(inputs, widths, activation, 1)
        self.normaliser, self.value_normaliser = Normaliser(inputs), Normaliser(1, limit=None)

    def value(self, features: Tensor) -> Tensor:
        """The values of (..., inputs) unnormalised features, in units of reward."""
        return self.value_normaliser.restore(self.layers(self.normaliser(features)))[..., 0]

    @torch.no_grad()
    def rescale_values(self, targets: Tensor, ranks: Ranks = ALONE) -> None:
        """Follow the targets' mean and spread without changing any value (PopArt).

        Returns spread far less once a policy stops failing; the critic's precision must follow.
        """
        normaliser, last = self.value_normaliser, self.layers[-1]
        assert isinstance(last, nn.Linear)
        scale, bias = normaliser.scale.clone(), normaliser.restore(last.bias)
        first = normaliser.count == 0
        normaliser.update(targets[:, None], VALUE_SCALE_RATE, ranks)
        last.weight *= torch.where(first, 1.0, normaliser.scale / scale)
        last.bias.copy_(torch.where(first, last.bias, normaliser(bias)))


class TwinCritics(nn.Module):
    """Two independent action-value networks, whose weights are stacked to be evaluated together.

    With a `memory_size`, they share a GRU, whose summary of recent features is part of the state.
    """

    def __init__(
        self,
        features: int,
        actions: int,
        widths: list[int],
        activation: Activation,
        memory_size: int = 0,
        one_by_one: bool = False,
    ) -> None:
        """`one_by_one` draws the first weights in the order that two separate MLPs would."""
        super().__init__()
        inputs = features + memory_size + actions
        self._layers = Layers(activation, stacked=True)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        if one_by_one:
            pair = [mlp(inputs, widths, activation, 1)[::2] for _ in range(2)]
            for layers in zip(*pair, strict=True):
                self.weights.append(torch.stack([layer.weight.detach().T for layer in layers]))
                self.biases.append(torch.stack([layer.bias.detach()[None] for layer in layers]))
        else:
            for before, after in pairwise([inputs, *widths, 1]):
                bound = before**-0.5
                self.weights.append(torch.empty(2, before, after).uniform_(-bound, bound))
                self.biases.append(torch.empty(2, 1, after).uniform_(-bound, bound))
        self._tensors = [t for pair in zip(self.weights, self.biases, strict=True) for t in pair]
        self.memory = nn.GRUCell(features, memory_size) if memory_size else None

    @override
    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """Both critics' values, as (2, rows, 1)."""
        return self._layers(torch.cat([state, action], dim=1), self._tensors)

    def lower(self, state: Tensor, action: Tensor) -> Tensor:
        """The lower of the two values, as (rows, 1), which counters overestimation."""
        return self(state, action).min(dim=0).values

    def error(self, state: Tensor, action: Tensor, target: Tensor) -> Tensor:
        """The mean squared error of both critics, against a (rows, 1) target."""
        return mse_loss(self(state, action), target.expand(2, -1, -1))

    def state_after(self, window: Tensor, ended: Tensor) -> Tensor:
        """The state at the end of (steps, rows, n) features, for critics that have a memory."""
        assert self.memory is not None
        first = window.new_zeros(window.shape[1], self.memory.hidden_size)
        return torch.cat([window[-1], run_gru(self.memory, window, first, ended)[-1]], dim=1)


def update_target(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Move a target network's weights the share `rate` of the way to the online one's."""
    with torch.no_grad():
        torch._foreach_lerp_(_weights_in(target), _weights_in(online), rate)


def _weights_in(network: nn.Module) -> list[Tensor]:
    """Walking the modules anew would take longer than the update."""
    if network not in _WEIGHTS:
        _WEIGHTS[network] = list(network.parameters())
    return _WEIGHTS[network]

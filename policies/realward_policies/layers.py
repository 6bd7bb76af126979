"""The small modules that encoders, heads and critics are built from."""

import functools
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_policies.kernels.arithmetic import in_use
from realward_policies.kernels.mlp import Layers
from realward_policies.kernels.rows import masked_moments, moments, standardised
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import Mirror
from realward_sim.interfaces.graphs import HOST

Activation = Literal["elu", "relu", "silu", "tanh"]
ACTIVATIONS: dict[str, type[nn.Module]] = {
    "elu": nn.ELU,
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def activation_of(name: Activation) -> nn.Module:
    """An activation to follow a linear layer. ReLU works in place, which is faster on a CPU."""
    return nn.ReLU(inplace=True) if name == "relu" else ACTIVATIONS[name]()


class MLP(nn.Sequential):
    """Linear layers with an activation between them, which training on a CPU runs as one kernel."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        outputs = self.fused(input) if in_use() else None
        if outputs is None:
            return super().forward(input)  # type: ignore[no-untyped-call]
        return outputs

    def fused(self, inputs: Tensor, last: nn.Linear | None = None) -> Tensor | None:
        """The outputs, after any further `last` layer, or None where the kernel does not run."""
        modules = list(self._modules.values())
        layers = _layers_of((*map(type, modules), *([nn.Linear] if last else [])))
        if layers is None:
            return None
        tensors = [t for linear in modules[::2] for t in linear._parameters.values()]
        return layers.fused(inputs, [*tensors, last.weight, last.bias] if last else tensors)


@functools.cache
def _layers_of(kinds: tuple[type, ...]) -> Layers | None:
    """None if a user has put other modules among them."""
    for name, kind in ACTIVATIONS.items():
        if kinds and kinds == ((nn.Linear, kind) * len(kinds))[: len(kinds)]:
            return Layers(name, ends_activated=kinds[-1] is kind)
    return None


def mlp(
    inputs: int,
    widths: Sequence[int],
    activation: Activation,
    outputs: int | None = None,
    exact: bool = False,
) -> nn.Sequential:
    """Linear layers of these `widths`, each with the activation, then one to any `outputs`.

    Training may round their products to bfloat16, unless they are `exact`.
    """
    layers = nn.Sequential() if exact else MLP()
    for before, after in pairwise([inputs, *widths]):
        layers.extend([nn.Linear(before, after), activation_of(activation)])
    return layers.append(nn.Linear(widths[-1], outputs)) if outputs else layers


def run_gru(cell: nn.GRUCell, inputs: Tensor, hidden: Tensor, ended: Tensor) -> Tensor:
    """The state after each of (steps, rows, n) inputs. It restarts from 0 after `ended` steps."""
    states = []
    for step, last in zip(inputs, ended, strict=True):
        states.append(cell(step, hidden))
        hidden = states[-1].masked_fill(last[:, None], 0.0)
    return torch.stack(states)


def add_constants(module: nn.Module, constants: Mapping[str, Any]) -> None:
    """Give a module tensors that follow it between devices, and stay out of its `state_dict`."""
    for name, value in constants.items():
        module.register_buffer(name, torch.as_tensor(value), persistent=False)


class Reflection(nn.Module):
    """Mirrors the last axis of a tensor, left to right."""

    index: Tensor
    sign: Tensor

    def __init__(self, mirror: Mirror) -> None:
        super().__init__()
        add_constants(self, {"index": mirror.index, "sign": mirror.sign})

    @override
    def forward(self, values: Tensor) -> Tensor:
        return values.index_select(-1, self.index) * self.sign


class Normaliser(nn.Module):
    """Standardises values by the running mean and deviation of the rows given to `update`.

    With a `mirror` it also counts each row's reflection, so scaling and reflecting commute.
    """

    FLOOR = 1e-3  # least deviation, so that a feature that never varied is not blown up
    mean: Tensor
    variance: Tensor
    scale: Tensor
    count: Tensor

    def __init__(self, size: int, limit: float | None = 10.0, mirror: Mirror | None = None) -> None:
        super().__init__()
        self.limit, self.reflect = limit, Reflection(mirror) if mirror else None
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @override
    def forward(self, value: Tensor) -> Tensor:
        return standardised(value, self.mean, self.scale, self.limit)

    def restore(self, scaled: Tensor) -> Tensor:
        """Turn standardised values back into their own units."""
        return scaled / self.scale + self.mean

    @torch.no_grad()
    def update(
        self,
        rows: Tensor,
        least_share: float = 0.0,
        ranks: Ranks = ALONE,
        keep: Tensor | None = None,
    ) -> None:
        """Add rows to the statistics, or only those where the mask `keep` is set.

        They weigh at least `least_share`, so that old ones fade.
        """
        added: Tensor | int
        if keep is not None and ranks.count == 1 and rows.device != HOST:
            added, mean, variance = masked_moments(rows, keep)
            self.count += added
            share = (added / self.count).clamp(min=least_share).where(added > 0, 0.0)
        else:
            added, mean, variance = moments(rows, keep, ranks)
            if not added:
                return
            self.count += added
            share = (added / self.count).clamp(min=least_share)
        if self.reflect:
            half_gap = (self.reflect(mean) - mean) / 2
            mean = mean + half_gap
            variance = (variance + self.reflect(variance).abs()) / 2 + half_gap.square()
        shift = mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift.square())
        self.mean += share * shift
        self.scale.copy_(1 / self.variance.sqrt().clamp(min=self.FLOOR))

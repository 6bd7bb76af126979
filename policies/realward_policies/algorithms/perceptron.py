"""Perceptrons that work out their own gradients.

An off-policy update is many small passes. Without autograd's bookkeeping, and without the
gradients that nothing reads, little is left of one but its matrix products.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from realward_policies.networks import Activation

NARROW = 16  # columns
_aten = torch.ops.aten
# Each activation, and its backward pass from the gradient, its input and its output.
_RULES: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor, Tensor], Tensor]]] = {
    "elu": (functional.elu_, lambda g, x, y: _aten.elu_backward(g, 1, 1, 1, True, y)),
    "relu": (torch.relu_, lambda g, x, y: _aten.threshold_backward(g, y, 0, grad_input=g)),
    "silu": (functional.silu, lambda g, x, y: _aten.silu_backward(g, x)),
    "tanh": (torch.tanh_, lambda g, x, y: _aten.tanh_backward(g, y)),
}
Trace = list[tuple[Tensor, Tensor]]
"""Each layer's input, before and after the activation. They are one tensor where that will do."""


class Perceptron(nn.Module):
    """Linear layers with an activation between them. Call its methods under `torch.no_grad`."""

    def __init__(self, layers: Iterable[nn.Linear], activation: Activation) -> None:
        super().__init__()
        self.layers, self._activation = nn.ModuleList(layers := list(layers)), activation
        self._weights = [(layer.weight, layer.bias) for layer in layers]  # quicker to reach

    @classmethod
    def of_widths(cls, widths: list[int], activation: Activation) -> "Perceptron":
        return cls((nn.Linear(*pair) for pair in pairwise(widths)), activation)

    def run(self, rows: Tensor) -> tuple[Tensor, Trace]:
        activate, trace = _RULES[self._activation][0], []
        for depth, (weight, bias) in enumerate(self._weights):
            trace.append((rows, activate(rows) if depth else rows))
            rows = torch.addmm(bias, trace[-1][1], weight.T)
        return rows, trace

    def set_gradients(self, trace: Trace, gradient: Tensor) -> None:
        """Set every weight's `grad`, given the loss's gradient at the output."""
        derive = _RULES[self._activation][1]
        for depth in reversed(range(len(trace))):
            weight, bias = self._weights[depth]
            rows, bias.grad = trace[depth][1], gradient.sum(dim=0)
            # The same product either way, but BLAS is slow to write a tall, narrow matrix.
            weight.grad = (rows.T @ gradient).T if rows.shape[1] < NARROW else gradient.T @ rows
            if depth:
                gradient = derive(gradient @ weight, *trace[depth])

    def slope(self, trace: Trace, rows: Tensor, inputs: int) -> Tensor:
        """Of a single output, along the last `inputs` inputs, for the rows of these numbers."""
        derive = _RULES[self._activation][1]
        gradient = self._weights[-1][0].expand(len(rows), -1).clone()
        for depth in reversed(range(1, len(trace))):
            before, after = trace[depth]
            chosen = after.index_select(0, rows)
            gradient = derive(
                gradient, chosen if before is after else before.index_select(0, rows), chosen
            )
            weight = self._weights[depth - 1][0]
            gradient = gradient @ (weight if depth > 1 else weight[:, -inputs:])
        return gradient


class Critics(nn.Module):
    """Two independent action-value networks. Every value is (rows, 1)."""

    def __init__(self, inputs: int, widths: list[int], activation: Activation) -> None:
        super().__init__()
        self.both = [Perceptron.of_widths([inputs, *widths, 1], activation) for _ in range(2)]
        self.pair = nn.ModuleList(self.both)  # registers them; the list is quicker to reach

    def lower(self, features: Tensor, action: Tensor) -> Tensor:
        rows = torch.cat([features, action], dim=1)
        return torch.minimum(*(critic.run(rows)[0] for critic in self.both))

    def slope_of_lower(self, features: Tensor, action: Tensor) -> Tensor:
        """Its gradient along the action. Each row goes back through its lower critic alone."""
        rows, slope = torch.cat([features, action], dim=1), torch.empty_like(action)
        values, traces = zip(*(critic.run(rows) for critic in self.both), strict=True)
        first = (values[0] <= values[1])[:, 0]
        for critic, trace, mask in zip(self.both, traces, (first, ~first), strict=True):
            chosen = mask.nonzero()[:, 0]
            slope.index_copy_(0, chosen, critic.slope(trace, chosen, action.shape[1]))
        return slope

    def set_gradients(self, features: Tensor, action: Tensor, target: Tensor) -> Tensor:
        """Of the mean squared error over both critics, which is returned."""
        rows, errors = torch.cat([features, action], dim=1), []
        for critic in self.both:
            value, trace = critic.run(rows)
            errors.append(value - target)
            critic.set_gradients(trace, errors[-1] / len(rows))
        return torch.cat(errors).square().mean()

"""Adam (Kingma and Ba, 2015), straight through torch's fused kernel.

On small networks, `torch.optim.Adam` spends longer in Python than in that kernel.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from realward_sim.interfaces import StateTree


class Adam:
    def __init__(self, weights: Iterable[Tensor], learning_rate: float) -> None:
        self._weights, self.learning_rate = list(weights), learning_rate
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]
        self._steps, self._count = 0, torch.zeros((), device=self._weights[0].device)

    def step(self) -> None:
        """Call under `torch.no_grad`, with every weight's `grad` set."""
        self._steps += 1
        # The kernel reads memory in order, whatever a gradient's strides are.
        gradients = [weight.grad.contiguous() for weight in self._weights]  # type: ignore[union-attr]
        counts = [self._count.fill_(self._steps)] * len(gradients)
        torch._fused_adam_(
            self._weights,
            gradients,
            self._means,
            self._squares,
            [],
            counts,
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> StateTree:
        return {"means": self._means, "squares": self._squares, "steps": self._steps}

    def load_state_dict(self, state: StateTree) -> None:
        self._steps = state["steps"]
        saved = state["means"] + state["squares"]
        for own, value in zip(self._means + self._squares, saved, strict=True):
            own.copy_(value)

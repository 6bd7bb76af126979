"""Adam, without the cost of `torch.optim` for each step, or the seconds that it takes to import."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from realward_policies.kernels.arithmetic import Arithmetic, in_use, suits
from realward_sim.interfaces import StateTree

EPSILON = 1e-8
_LEAST_SHARE = 2**15  # weights that make another thread worth waking


@dataclass
class _Moments:
    mean: Tensor
    square: Tensor
    step: int = 0


class Adam:
    """Adam (Kingma and Ba, 2015), with AdamW's `weight_decay`. Its state has `torch.optim`'s form.

    Given a `max_norm`, it limits the norm of the gradient of each of the `groups` of weights.
    """

    def __init__(
        self,
        *groups: Iterable[Tensor],
        rate: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        self._groups = [list(group) for group in groups]
        self._betas, self._decay, self._max_norm = betas, weight_decay, max_norm
        self.weights = [weight for group in self._groups for weight in group]
        self.param_groups: list[dict[str, Any]] = [{"params": self.weights, "lr": rate}]
        self.state: dict[int, _Moments] = {}  # by the weight's place, from its first gradient on

    def zero_grad(self) -> None:
        """Forget the gradients."""
        for weight in self.weights:
            weight.grad = None

    def step(self) -> None:
        """Move each weight that has a gradient."""
        arithmetic, start = in_use(), 0
        for group in self._groups:
            rows = [
                (weight, gradient, self._advanced(number))
                for number, weight in enumerate(group, start)
                if (gradient := weight.grad) is not None
            ]
            start += len(group)
            if not rows:
                continue
            plain = all(w.is_contiguous() and g.is_contiguous() and suits(w) for w, g, _ in rows)
            if arithmetic and plain:
                self._step_in_c(arithmetic, rows)
            else:
                self._step_in_torch(rows)

    def state_dict(self) -> StateTree:
        """Each weight's moments and count of steps, and the learning rate."""
        state = {
            number: {"step": torch.tensor(float(m.step)), "exp_avg": m.mean, "exp_avg_sq": m.square}
            for number, m in sorted(self.state.items())
        }
        group = {"lr": self.param_groups[0]["lr"], "params": list(range(len(self.weights)))}
        return {"state": state, "param_groups": [group]}

    def load_state_dict(self, state: StateTree) -> None:
        """Continue from what `state_dict` gave, or that of `torch.optim.Adam`."""
        self.param_groups[0]["lr"], self.state = state["param_groups"][0]["lr"], {}
        for number, saved in state["state"].items():
            moments = self._advanced(number)
            moments.mean.copy_(saved["exp_avg"])
            moments.square.copy_(saved["exp_avg_sq"])
            moments.step = int(saved["step"])

    def _advanced(self, number: int) -> _Moments:
        if number not in self.state:
            weight = self.weights[number]
            self.state[number] = _Moments(torch.zeros_like(weight), torch.zeros_like(weight))
        self.state[number].step += 1
        return self.state[number]

    def _step_in_c(
        self, arithmetic: Arithmetic, rows: Sequence[tuple[Tensor, Tensor, _Moments]]
    ) -> None:
        table = array("q")
        for weight, gradient, m in rows:
            table.extend(map(Tensor.data_ptr, (weight, gradient, m.mean, m.square)))
            table.extend((m.step, weight.numel()))
        jobs = max(1, min(torch.get_num_threads(), sum(table[5::6]) // _LEAST_SHARE))
        values = {
            **{"all": table.buffer_info()[0], "count": len(rows), "jobs": jobs},
            **{"beta1": self._betas[0], "beta2": self._betas[1], "epsilon": EPSILON},
            "rate": self.param_groups[0]["lr"],
            "decay": self._decay,
            "max_norm": self._max_norm or 0.0,
        }
        arithmetic.run("adam.c", "adam", jobs, values)
        torch.autograd.graph.increment_version([weight for weight, _, _ in rows])

    @torch.no_grad()
    def _step_in_torch(self, rows: Sequence[tuple[Tensor, Tensor, _Moments]]) -> None:
        weights, gradients, moments = map(list, zip(*rows, strict=True))
        if self._max_norm is not None:
            nn.utils.clip_grad_norm_(weights, self._max_norm, foreach=True)
        device = weights[0].device
        counts = {n: torch.full((), float(n), device=device) for n in {m.step for m in moments}}
        torch._fused_adamw_(
            weights,
            gradients,
            [m.mean for m in moments],
            [m.square for m in moments],
            [],
            [counts[m.step] for m in moments],
            lr=self.param_groups[0]["lr"],
            beta1=self._betas[0],
            beta2=self._betas[1],
            weight_decay=self._decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )


Optimiser = Adam | torch.optim.Optimizer

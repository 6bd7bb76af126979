"""Lets a kernel stand in for a term of a loss that would take torch dozens of small operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import override

from realward_policies.kernels.arithmetic import in_use, suits
from realward_sim.interfaces import Tensors

_LEAST_ROWS, _LEAST_SHARE = 32, 1024


def for_each_row(
    kernel: str,
    plain: Callable[[], Tensor],
    varied: Tensors,
    fixed: Tensors,
    constants: Mapping[str, float | None],
    rows: torch.Size | None,
) -> Tensor:
    """Compute `plain()`, which has the shape `rows`, by a kernel of losses.c where one can run.

    Gradients reach the `varied` tensors. The first has a row for each result, and any other is
    one row that all share. `rows` is None if the tensors' shapes do not suit the kernel.
    """
    arithmetic, given = in_use(), {**varied, **fixed}
    if not arithmetic or rows is None or rows.numel() < _LEAST_ROWS:
        return plain()
    if any(t.requires_grad for t in fixed.values()) or not all(map(suits, given.values())):
        return plain()
    inputs = list(varied.values())
    value, slopes = (
        inputs[0].new_empty(rows),
        [inputs[0].new_empty(inputs[0].shape) for _ in inputs],
    )
    members: dict[str, Any] = {name: tensor.contiguous() for name, tensor in given.items()}
    members |= {f"by_{name}": slope for name, slope in zip(varied, slopes, strict=True)}
    members |= {"value": value, **constants}
    arithmetic.run("losses.c", kernel, rows.numel(), members, least_share=_LEAST_SHARE)
    if not torch.is_grad_enabled():
        return value
    return _Sloped.apply((plain, value), *inputs, *slopes)  # type: ignore[no-untyped-call]


def squashed_draw(
    plain: Callable[[], tuple[Tensor, Tensor]],
    outputs: Tensor,
    noise: Tensor,
    constants: Mapping[str, float],
) -> tuple[Tensor, Tensor]:
    """Compute `plain()`, a squashed Gaussian's action and log-density, by a kernel if one runs."""
    arithmetic, (*rows, width) = in_use(), noise.shape
    count = noise.numel() // width
    if not (arithmetic and count >= _LEAST_ROWS and suits(outputs) and suits(noise)):
        return plain()
    if outputs.shape[-1] != 2 * width:
        return plain()
    found = {"action": torch.empty_like(noise), "log_prob": noise.new_empty(rows)}
    slopes = {name: noise.new_empty(*rows, 2, width) for name in ("by_action", "by_log_prob")}
    given = {"outputs": outputs.contiguous(), "noise": noise, "width": width, **constants}
    arithmetic.run("losses.c", "squashed", count, given | found | slopes, least_share=_LEAST_SHARE)
    if not (outputs.requires_grad and torch.is_grad_enabled()):
        return found["action"], found["log_prob"]
    known = plain, *found.values()
    return _Squashed.apply(known, outputs, *slopes.values())  # type: ignore[no-untyped-call]


def differentiable_gradients(
    outputs: Tensor | Sequence[Tensor], inputs: Sequence[Tensor], pulls: Sequence[Tensor]
) -> list[Tensor | None]:
    """The gradients for a backward pass that is itself to be differentiated."""
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, pulls, create_graph=True))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]


class _Sloped(torch.autograd.Function):
    @staticmethod
    @override
    def forward(ctx: Any, known: tuple[Callable[[], Tensor], Tensor], *tensors: Tensor) -> Tensor:
        ctx.plain, value = known
        ctx.save_for_backward(*tensors)
        return value

    @staticmethod
    @override
    def backward(ctx: Any, *pulls: Tensor) -> tuple[Tensor | None, ...]:
        saved, (pull,) = ctx.saved_tensors, pulls
        inputs, (own, *shared) = saved[: len(saved) // 2], saved[len(saved) // 2 :]
        if torch.is_grad_enabled():
            gradients = differentiable_gradients(ctx.plain(), inputs, pulls)
        else:
            gradients = [own * (pull if own.dim() == pull.dim() else pull.unsqueeze(-1))]
            gradients += [pull.flatten() @ slope.flatten(0, -2) for slope in shared]
        return None, *gradients, *[None] * len(inputs)


class _Squashed(torch.autograd.Function):
    @staticmethod
    @override
    def forward(
        ctx: Any, known: tuple[Any, Tensor, Tensor], *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.plain, action, log_prob = known
        ctx.save_for_backward(*tensors)
        return action, log_prob

    @staticmethod
    @override
    def backward(ctx: Any, *pulls: Tensor) -> tuple[Tensor | None, ...]:
        outputs, by_action, by_log_prob = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(ctx.plain(), [outputs], pulls), None, None
        gradient = (by_action * pulls[0].unsqueeze(-2)).flatten(-2)
        return None, gradient.addcmul_(by_log_prob.flatten(-2), pulls[1].unsqueeze(-1)), None, None

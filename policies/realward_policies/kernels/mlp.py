"""Runs a whole MLP as one C kernel and one node of autograd's graph."""

import ctypes
import functools
import math
from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from realward_policies.kernels.arithmetic import Arithmetic, in_use, library, suits
from realward_policies.kernels.losses import differentiable_gradients

# As in mlp.c
_ACTIVATIONS = (None, "relu", "silu", "elu", "tanh")
_TILE, _MAX_DEPTH, _MAX_WIDTH = 64, 17, 1024
# Each job packs the weights anew, which costs more than it saves for few rows or many weights.
_LEAST_ROWS, _FEW_WEIGHTS = 32, 2**15
_MOST_WEIGHTS = 2**18  # of one layer
_LEAST_WORK = 2**19  # products that make another thread worth waking


class Layers(NamedTuple):
    """What lies between an MLP's weights, and how they are stored."""

    activation: str
    ends_activated: bool = False
    stacked: bool = False  # (networks, inputs, outputs), with biases of (networks, 1, outputs)

    def __call__(self, inputs: Tensor, tensors: Sequence[Tensor]) -> Tensor:
        """The outputs, given each layer's weight and bias in turn. Stacked ones have a row each."""
        fused = self.fused(inputs, tensors)
        return self.plain(inputs, tensors) if fused is None else fused

    def plain(self, inputs: Tensor, tensors: Sequence[Tensor]) -> Tensor:
        """The outputs by torch's own operations."""
        code = inputs.expand(len(tensors[0]), -1, -1) if self.stacked else inputs
        for at in range(0, len(tensors), 2):
            weight, bias = tensors[at : at + 2]
            if self.stacked:
                code = torch.baddbmm(bias, code, weight)
            else:
                code = functional.linear(code, weight, bias)
            if self.ends_activated or at + 2 < len(tensors):
                code = getattr(functional, self.activation.replace("relu", "relu_"))(code)
        return code

    def fused(self, inputs: Tensor, tensors: Sequence[Any]) -> Tensor | None:
        """The outputs by the kernel, or None where it does not run."""
        arithmetic = in_use()
        rows = math.prod(inputs.shape[:-1]) if arithmetic and suits(inputs) else 0
        if arithmetic is None or rows < _LEAST_ROWS:
            return None
        if len(tensors) % 2 or not all(map(_dense, tensors)):
            return None
        shapes = tuple([tensor.shape for tensor in tensors])
        plan = _plan(self, inputs.shape[-1], shapes, arithmetic.bfloat16)
        if plan is None or rows < plan.least_rows:
            return None
        if torch.is_grad_enabled():
            how = arithmetic, plan
            return _Node.apply(how, inputs, *tensors)  # type: ignore[no-untyped-call]
        return plan.forward(arithmetic, inputs, tensors, None)


class _Plan:
    """The kernel's calls for one shape of MLP."""

    def __init__(self, layers: Layers, networks: int, widths: list[int], bfloat16: bool) -> None:
        self.layers, self._networks, self._bfloat16 = layers, networks, bfloat16
        self._outputs, self._products = widths[-1], sum(a * b for a, b in pairwise(widths))
        self.least_rows = _LEAST_ROWS * (1 if self._products <= _FEW_WEIGHTS else 4)
        self._leading = (networks,) if layers.stacked else ()
        kind = _ACTIVATIONS.index(layers.activation)
        facts = networks, layers.stacked, kind, layers.ends_activated, len(widths) - 1
        self._shape = array("q", [*facts, *widths])
        handle, address = library("mlp.c", bfloat16).handle, self._shape.buffer_info()[0]
        self._job_size = handle.job_size(ctypes.c_void_p(address))
        self._tile_size = handle.tile_size(ctypes.c_void_p(address))

    def room_to_keep(self, inputs: Tensor) -> Tensor:
        """Memory for what the backward pass needs of the forward one."""
        tiles = -(-inputs.numel() // (inputs.shape[-1] * _TILE))
        return inputs.new_empty(self._networks * tiles * self._tile_size)

    def forward(
        self, arithmetic: Arithmetic, inputs: Tensor, tensors: Sequence[Tensor], kept: Tensor | None
    ) -> Tensor:
        """The outputs. It fills `kept`, if that is given."""
        x = inputs if inputs.dim() == 2 else inputs.flatten(0, -2)
        x = x if x.stride(1) == 1 else x.contiguous()
        y = x.new_empty((*self._leading, *inputs.shape[:-1], self._outputs))
        rows = x.shape[0]
        values = {"x": x, "x_row": x.stride(0), "rows": rows, "y": y}
        self._run(arithmetic, "forward", rows, tensors, values | {"kept": kept})
        return y

    def backward(
        self,
        arithmetic: Arithmetic,
        saved: Sequence[Tensor],
        dy: Tensor,
        wants_inputs: bool,
        wants_weights: bool,
    ) -> list[Tensor | None]:
        """The gradients of the inputs, and of each weight and bias."""
        (kept, inputs, *tensors), dy = saved, dy.contiguous()
        rows = inputs.numel() // inputs.shape[-1]
        dx = dy.new_empty((*self._leading, *inputs.shape)) if wants_inputs else None
        values = {"dy": dy, "rows": rows, "kept": kept, "dx": dx}
        self._run(arithmetic, "backward", rows, tensors, values | {"learns": wants_weights})
        if dx is not None and self._leading:
            dx = dx.sum(dim=0)
        if not wants_weights:
            return [dx, *[None] * len(tensors)]
        gradients = [torch.empty_like(tensor) for tensor in tensors]
        self._run(arithmetic, "add_up", rows, gradients, {})
        return [dx, *gradients]

    def _run(
        self,
        arithmetic: Arithmetic,
        name: str,
        rows: int,
        tensors: Sequence[Tensor],
        values: dict[str, Any],
    ) -> None:
        threads = torch.get_num_threads()
        each = threads // math.gcd(threads, self._networks)  # so that all have as many jobs
        shares = max(1, min(each, rows // _TILE, rows * self._products // _LEAST_WORK))
        jobs, addresses = shares * self._networks, array("q", map(Tensor.data_ptr, tensors))
        values["shape"], values["tensors"] = (
            self._shape.buffer_info()[0],
            addresses.buffer_info()[0],
        )
        values["shares"], values["scratch"] = shares, arithmetic.scratch(jobs * self._job_size)
        arithmetic.run("mlp.c", name, jobs, values, self._bfloat16)


@functools.cache
def _plan(
    layers: Layers, inputs: int, shapes: tuple[torch.Size, ...], bfloat16: bool
) -> _Plan | None:
    """None for sizes that torch does better, and for wrong ones, which torch then reports."""
    networks, widths = shapes[0][0] if layers.stacked else 1, [inputs]
    for weight, bias in zip(shapes[::2], shapes[1::2], strict=True):
        before, after = widths[-1], bias[-1]
        stacked = (networks, before, after), (networks, 1, after)
        if (weight, bias) != (stacked if layers.stacked else ((after, before), (after,))):
            return None
        if not 0 < before * after <= _MOST_WEIGHTS:
            return None
        widths.append(after)
    fits = max(widths) <= _MAX_WIDTH and len(widths) <= _MAX_DEPTH + 1
    return _Plan(layers, networks, widths, bfloat16) if fits else None


class _Node(torch.autograd.Function):
    @staticmethod
    @override
    def forward(
        ctx: Any, how: tuple[Arithmetic, _Plan], inputs: Tensor, *tensors: Tensor
    ) -> Tensor:
        arithmetic, plan = ctx.how = how
        kept = plan.room_to_keep(inputs)
        ctx.save_for_backward(kept, inputs, *tensors)
        return plan.forward(arithmetic, inputs, tensors, kept)

    @staticmethod
    @override
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        (arithmetic, plan), saved, needs = ctx.how, ctx.saved_tensors, ctx.needs_input_grad[1:]
        if torch.is_grad_enabled():  # a gradient that is to be differentiated again
            outputs = plan.layers.plain(saved[1], saved[2:])
            return None, *differentiable_gradients(outputs, saved[1:], given)
        learns = any(_awaited(node) for node, _ in ctx.next_functions[1:])
        return None, *plan.backward(arithmetic, saved, given[0], needs[0], learns)


def _awaited(node: Any) -> bool:
    """False for the weights that `backward(inputs=...)` leaves out, such as an actor's critics."""
    try:
        return node is not None and torch._C._will_engine_execute_node(node)
    except RuntimeError:  # it cannot tell within `autograd.grad`
        return True


def _dense(tensor: Tensor | None) -> bool:
    if tensor is None:  # a layer without a bias
        return False
    return tensor.dtype is torch.float32 and tensor.is_cpu and tensor.is_contiguous()

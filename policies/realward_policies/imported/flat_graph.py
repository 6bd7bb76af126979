"""Records arithmetic on one sample, and replays it in torch on a batch.

Other trainers export for a batch of one, and may build that into their shapes. So each value here
is a flat row with a known shape, and whatever only moves elements becomes a choice of columns.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from realward_hardware.channels import Array

Function = Callable[..., Tensor]


@dataclass(frozen=True)
class Value:
    """A tensor that depends on the inputs, by its place among the results of a `FlatGraph`."""

    slot: int
    shape: tuple[int, ...]  # of one sample; it is held as (batch, size)

    @property
    def size(self) -> int:
        """The number of elements in one sample."""
        return math.prod(self.shape)

    @property
    def numbers(self) -> Array:
        """Each element's column in the flat row, in the value's shape."""
        return np.arange(self.size).reshape(self.shape)


Operand = Value | Array  # an array is a constant


def constant(values: Array) -> Tensor:
    """Returns an array as a float32 tensor."""
    return torch.tensor(np.asarray(values, np.float32))


class FlatGraph:
    """A recorded sequence of torch functions on (batch, size) tensors."""

    def __init__(self, input_sizes: Sequence[int]) -> None:
        self.inputs = [Value(slot, (size,)) for slot, size in enumerate(input_sizes)]
        self._steps: list[tuple[Function, list[int]]] = []

    def run(self, inputs: Sequence[Tensor], wanted: Sequence[Value]) -> list[Tensor]:
        """Replays the steps on a batch of inputs, and returns the `wanted` values."""
        held = list(inputs)
        for function, slots in self._steps:
            held.append(function(*(held[slot] for slot in slots)))
        return [held[value.slot] for value in wanted]

    def apply(self, function: Function, values: Sequence[Value], shape: Sequence[int]) -> Value:
        """Records a call of `function` on these values, whose result has `shape` per sample."""
        self._steps.append((function, [value.slot for value in values]))
        return Value(len(self.inputs) + len(self._steps) - 1, tuple(shape))

    def take(self, value: Value, numbers: Array) -> Value:
        """Selects the columns in `numbers`, as a value of that array's shape."""
        if np.array_equal(numbers.ravel(), np.arange(value.size)):
            return Value(value.slot, numbers.shape)
        index = torch.tensor(numbers.ravel().tolist(), dtype=torch.long)
        return self.apply(lambda x: x.index_select(1, index), [value], numbers.shape)

    def join(self, operands: Sequence[Operand]) -> Value:
        """Concatenates all the elements of these operands into one flat value."""
        values = [self._varying(operand) for operand in operands]
        size = sum(value.size for value in values)
        if len(values) == 1:
            return Value(values[0].slot, (size,))
        return self.apply(lambda *parts: torch.cat(parts, dim=1), values, (size,))

    def elementwise(self, function: Function, *operands: Operand) -> Value:
        """Records an elementwise function of operands that broadcast as in NumPy."""
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        values, fixed = [], {}
        for place, operand in enumerate(operands):
            if isinstance(operand, Value):
                values.append(self.take(operand, np.broadcast_to(operand.numbers, shape)))
            else:
                fixed[place] = constant(np.broadcast_to(operand, shape).ravel())

        def with_constants(*tensors: Tensor) -> Tensor:
            rest = list(tensors)
            return function(
                *(fixed[i] if i in fixed else rest.pop(0) for i in range(len(operands)))
            )

        return self.apply(with_constants, values, shape)

    def product(self, value: Value, weights: Array) -> Value:
        """Multiplies along the last axis by constant (inputs, outputs) weights."""
        (inputs, outputs), matrix = weights.shape, constant(weights)
        shape = (*value.shape[:-1], outputs)
        if value.size == inputs:
            return self.apply(lambda x: x @ matrix, [value], shape)
        rows = value.size // inputs
        return self.apply(
            lambda x: (x.reshape(-1, rows, inputs) @ matrix).flatten(1), [value], shape
        )

    def total(self, value: Value, axes: Sequence[int]) -> Value:
        """Sums over `axes` and keeps them, as a matrix product that the C export can write."""
        summed = sorted(axis % len(value.shape) for axis in axes)
        last = np.moveaxis(value.numbers, summed, range(-len(summed), 0))
        count = math.prod(value.shape[axis] for axis in summed)
        sums = self.product(self.take(value, last.reshape(-1, count)), np.ones((count, 1)))
        return Value(sums.slot, tuple(1 if i in summed else n for i, n in enumerate(value.shape)))

    def mean(self, value: Value, axes: Sequence[int]) -> Value:
        """Averages over `axes`, and keeps them."""
        sums = self.total(value, axes)
        return self.elementwise(torch.div, sums, np.array(value.size / sums.size))

    def _varying(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        row = constant(operand.reshape(1, -1))
        return self.apply(lambda x: row.expand(x.shape[0], -1), self.inputs[:1], operand.shape)

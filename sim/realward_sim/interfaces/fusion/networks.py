"""Extends a trace to networks, whose weights change between calls, and to autograd's own work."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.interfaces.fusion.operations import ELEMENTWISE, Program, UnfusableError
from realward_sim.interfaces.fusion.trace import Trace, storage_key

MOST_VALUES = 1_000_000  # of a trace, weights included
# Their operands are the operator's arguments, in order. A backward one's first is a gradient.
_PATTERNS = {
    "exp": "called_exp({0})",
    "tanh": "called_tanh({0})",
    "sigmoid": "sigmoid({0})",
    "sgn": ELEMENTWISE["sign"],
    "tanh_backward": "{0} * (1.f - {1} * {1})",
    "sigmoid_backward": "{0} * {1} * (1.f - {1})",
    "threshold_backward": "where({1} > {2}, {0}, splat(0))",
}
_ADD, _SUB, _MUL, _DIV, _NEG, _WHERE, _FILL = (
    ELEMENTWISE[name] for name in ("add", "sub", "mul", "div", "neg", "where", "masked_fill")
)


class NetworkProgram(Program):
    """A program in which products with weights are loops, and terms that are zero drop out."""

    def __init__(self) -> None:
        super().__init__()
        # Zero is the number 0, so that an operator which pads with zeros also works on numbers.
        self._zero, self._one = (Program.value(self, "constant", x) for x in (0.0, 1.0))
        self._live: dict[int, tuple[int, int]] = {}  # by number: a storage, and a place in it
        self.products = self.product_outputs = 0

    def live(self, storage: int, size: int) -> Tensor:
        """Return the numbers of a storage's elements, which each call reads anew."""
        numbers = [self.value(f"SPLAT(live[{storage}][{place}])") for place in range(size)]
        self._live |= {number: (storage, place) for place, number in enumerate(numbers)}
        return torch.tensor(numbers, dtype=torch.int64)

    @override
    def value(self, pattern: str, *operands: Any) -> int:
        zero, one = self._zero, self._one
        if pattern in (_ADD, _MUL) and (neutral := one if pattern == _MUL else zero) in operands:
            return operands[operands[0] == neutral]
        if pattern in (_MUL, _NEG) and zero in operands:
            return zero
        if (pattern == _SUB and operands[1] == zero) or (pattern == _DIV and operands[0] == zero):
            return operands[0]
        if pattern in (_WHERE, _FILL) and operands[pattern == _WHERE] == operands[2]:
            return operands[2]
        if len(self.values) > MOST_VALUES:
            raise UnfusableError("it is too large")
        return super().value(pattern, *operands)

    @override
    def apply(
        self, operator: Any, given: dict[str, Any], numbers: Callable[[Any], Any], result: Tensor
    ) -> Tensor:
        name = operator.overloadpacket.__name__.removesuffix("_")
        if name in _PATTERNS:
            return self.each(_PATTERNS[name], *map(numbers, given.values()))
        is_plain = all(given.get(k, 1) == 1 for k in ("alpha", "beta", "scale", "input_scale"))
        match name, [numbers(value) for value in given.values()]:
            case "slice_backward" | "select_backward", arguments:
                return operator(*arguments)
            case "pow", [x, int() | float() as exponent] if exponent == 1:
                return x
            case "silu", [x]:
                return self.each("mul", x, self.each("sigmoid({0})", x))
            case "silu_backward", [gradient, x]:
                pattern = "{0} * {2} * (1.f + {1} * (1.f - {2}))"
                return self.each(pattern, gradient, x, self.each("sigmoid({0})", x))
            case "elu", [x, *_] if is_plain:
                return self.each(
                    "where({0} > 0.f, {0}, {1} - 1.f)", x, self.each(_PATTERNS["exp"], x)
                )
            case "elu_backward", [gradient, _, _, _, False, x] if is_plain:
                slope = self.each(_PATTERNS["exp"], x)
                return self.each("where({1} > 0.f, {0}, {0} * {2})", gradient, x, slope)
            case "addmm", [bias, x, weights, *_] if is_plain:
                return self.each("add", self._product(x, weights), bias)
            case "mm", [x, weights]:
                return self._product(x, weights)
        return super().apply(operator, given, numbers, result)

    def _product(self, x: Tensor, weights: Tensor) -> Tensor:
        (inputs, outputs), corner = weights.shape, int(weights[0, 0])
        strides = [int(weights[1 % inputs, 0]) - corner, int(weights[0, 1 % outputs]) - corner]
        grid = strides[0] * torch.arange(inputs)[:, None] + strides[1] * torch.arange(outputs)
        storages = {self._live.get(int(end), (None,))[0] for end in (corner, weights[-1, -1])}
        if len(storages) > 1 or None in storages or not torch.equal(weights, corner + grid):
            return self.fold("add", self.each("mul", x[..., None], weights[None]), -2)
        (storage, place), rows = self._live[corner], []
        for row in x.tolist():
            start, listed = self.product_outputs, ", ".join(f"{{{i}}}" for i in range(inputs))
            sizes = ", ".join(map(str, (inputs, outputs, *strides)))
            given = f"y + {start}, live[{storage}] + {place}, {sizes}, (vf[]){{{{{listed}}}}}"
            call = self.value(f"product({given})", *row)
            rows.append([self.value(f"y[{start + output}]", call) for output in range(outputs)])
            self.product_outputs += outputs
            self.products += inputs * outputs
        return torch.tensor(rows, dtype=torch.int64)


class NetworkTrace(Trace):
    """A trace that also follows the `live` tensors. `storages` has the memory of those."""

    def __init__(self, live: Iterable[Tensor]) -> None:
        super().__init__()
        self.program = self._program = NetworkProgram()
        self.storages: list[torch.UntypedStorage] = []
        for tensor in live:
            if tensor.dtype == torch.float32 and storage_key(tensor) not in self._storages:
                numbers = self.program.live(
                    len(self.storages), tensor.untyped_storage().nbytes() // 4
                )
                self._storages[storage_key(tensor)] = tensor, numbers
                self.storages.append(tensor.untyped_storage())

    def numbered(self, outputs: Mapping[str, Tensor]) -> dict[str, list[int]]:
        """Return the numbers of each output's elements, after the `with` block."""
        return {name: self._numbers(value).flatten().tolist() for name, value in outputs.items()}

    @override
    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if operator.overloadpacket.__name__ == "unsafe_split":  # a GRU's; its parts are views
            return operator(*args, **kwargs or {})
        return super().__torch_dispatch__(operator, types, args, kwargs)

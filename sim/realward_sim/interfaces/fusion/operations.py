"""What each of torch's operators does to one world's elements, as C on the vectors of `lanes.h`.

Every value is a float, and a bool is 0 or 1. A tensor of `Program` numbers stands for a tensor.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_LARGEST = torch.finfo(torch.float32).max
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
ELEMENTWISE = {
    **{name: f"truth({{0}} {sign} {{1}})" for name, sign in _COMPARISONS.items()},
    **{name: f"v{name}({{0}})" for name in ("abs", "sqrt", "exp", "tanh", "sin", "cos", "floor")},
    **dict.fromkeys(("mul", "bitwise_and", "logical_and"), "{0} * {1}"),
    **dict.fromkeys(("bitwise_or", "logical_or"), "vmax({0}, {1})"),
    **dict.fromkeys(("bitwise_not", "logical_not"), "1.f - {0}"),
    **dict.fromkeys(("maximum", "clamp_min"), "larger({0}, {1})"),
    **dict.fromkeys(("minimum", "clamp_max"), "smaller({0}, {1})"),
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "rsub": "{1} - {0}",
    "div": "{0} / {1}",
    "remainder": "{0} - {1} * vfloor({0} / {1})",
    "neg": "-{0}",
    "reciprocal": "1.f / {0}",
    "relu": "vmax(splat(0), {0})",
    "sign": "truth({0} > 0.f) - truth({0} < 0.f)",
    "atan2": "vatan2({0}, {1})",
    "where": "where({0} != 0.f, {1}, {2})",
    "masked_fill": "where({1} != 0.f, {2}, {0})",
}
_FOLDS = {"sum": "add", "mean": "add", "amax": "maximum", "amin": "minimum"}
_FOLDS |= {"any": "logical_or", "all": "logical_and"}
_ON_BOOLS = ("bitwise", "logical", "any", "all")
_MOVES = {"cat", "stack", "clone", "repeat", "flip", "roll", "index_select", "gather", "index"}


class UnfusableError(Exception):
    """The code does something that a fused kernel cannot."""


class Program:
    """Straight-line C, as numbered values. Equal expressions are one value."""

    def __init__(self) -> None:
        self.values: list[tuple[str, tuple[Any, ...]]] = []  # a pattern, and what fills it
        self._numbers: dict[tuple[str, tuple[Any, ...]], int] = {}

    def value(self, pattern: str, *operands: Any) -> int:
        """Return the number of an expression. "input" and "constant" have no values as operands."""
        key = pattern, operands
        if key not in self._numbers:
            self._numbers[key] = len(self.values)
            self.values.append(key)
        return self._numbers[key]

    def constants(self, values: Tensor | float) -> Tensor:
        """Return the numbers of these known values."""
        given = torch.as_tensor(values)
        numbers = [self.value("constant", float(x)) for x in given.flatten().tolist()]
        return torch.tensor(numbers, dtype=torch.int64).view(given.shape)

    def each(self, pattern: str, *operands: Tensor | float) -> Tensor:
        """Apply a pattern, or the one of that name, to each element, with broadcasting."""
        given = [x if isinstance(x, Tensor) else self.constants(x) for x in operands]
        spread, pattern = torch.broadcast_tensors(*given), ELEMENTWISE.get(pattern, pattern)
        rows = zip(*(x.flatten().tolist() for x in spread), strict=True)
        numbers = [self.value(pattern, *row) for row in rows]
        return torch.tensor(numbers, dtype=torch.int64).view(spread[0].shape)

    def fold(self, name: str, x: Tensor, dims: int | Sequence[int] | None) -> Tensor:
        """Combine the elements along `dims`, or all of them, with the elementwise `name`."""
        chosen = [dims] if isinstance(dims, int) else list(dims or range(x.ndim))
        rows = x.movedim(chosen, list(range(len(chosen)))).flatten(0, len(chosen) - 1)
        if not len(rows):
            return self.constants(torch.full(rows.shape[1:], name == "logical_and"))
        return functools.reduce(functools.partial(self.each, name), rows.unbind())

    def converted(self, x: Tensor, source: torch.dtype, target: torch.dtype) -> Tensor:
        """Return `x` as another dtype holds it."""
        if target == torch.bool and source != torch.bool:
            return self.each("ne", x, 0)
        truncates = source.is_floating_point and not target.is_floating_point
        return self.each("to_float(to_int({0}))", x) if truncates else x

    def apply(
        self, operator: Any, given: dict[str, Any], numbers: Callable[[Any], Any], result: Tensor
    ) -> Tensor:
        """Return the numbers of `result`, which `operator` made of the arguments `given`.

        `numbers` gives those of any tensors within an argument, as they were before the operator.
        """
        name = operator.overloadpacket.__name__.removesuffix("_")
        named = {key: numbers(value) for key, value in given.items()}
        x, *others = named.values()
        first = next(iter(given.values()))
        if named.get("alpha", 1) != 1 or named.get("rounding_mode") or "out" in named:
            raise UnfusableError(f"{operator} has an option that cannot be fused")
        if name.startswith(_ON_BOOLS) and not first.dtype == result.dtype == torch.bool:
            raise UnfusableError(f"{operator} can be fused on bools only")
        if name in ELEMENTWISE:
            count = sum(f"{{{place}}}" in ELEMENTWISE[name] for place in range(3))
            found = self.each(name, *[x, *others][:count])
            is_sum_of_bools = name == "add" and result.dtype == torch.bool
            return self.each("ne", found, 0) if is_sum_of_bools else found
        if name in _FOLDS:
            total = self.fold(_FOLDS[name], x, named.get("dim")).reshape(result.shape)
            return self.each("div", total, x.numel() / total.numel()) if name == "mean" else total
        if name in _MOVES:  # its indices are known, and stay as they are
            kept = {key: given[key] for key in ("index", "indices") if key in given}
            options = {
                a.name: named.pop(a.name) for a in operator._schema.arguments if a.kwarg_only
            }
            return operator(*(named | kept).values(), **options)
        match name:
            case "_to_copy":
                return self.converted(x, first.dtype, result.dtype)
            case "copy":
                return self.converted(named["src"], given["src"].dtype, result.dtype)
            case "fill" | "zero":
                return self.each("{0}", named.get("value", 0))
            case "pow" if not isinstance(others[0], Tensor) and others[0] == 2:
                return self.each("mul", x, x)
            case "clamp":
                x = x if named["min"] is None else self.each("maximum", x, named["min"])
                return x if named["max"] is None else self.each("minimum", x, named["max"])
            case "nan_to_num":
                usual = zip(others, (0.0, _LARGEST, -_LARGEST), strict=True)
                stand_ins = [default if value is None else value for value, default in usual]
                return self.each("made_finite({0}, {1}, {2}, {3})", x, *stand_ins)
            case "linalg_vector_norm" if named["ord"] == 2:
                squares = self.fold("add", self.each("mul", x, x), named["dim"])
                return self.each("sqrt", squares).reshape(result.shape)
            case "mv" | "dot":
                return self.fold("add", self.each("mul", x, others[0]), -1)
            case "mm" | "bmm":
                return self.fold("add", self.each("mul", x[..., None], others[0].unsqueeze(-3)), -2)
            case "constant_pad_nd":
                return operator(x, named["pad"], int(self.constants(named["value"])))
        raise UnfusableError(f"{operator} cannot be fused")

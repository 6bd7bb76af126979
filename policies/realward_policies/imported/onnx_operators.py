"""The ONNX operators that locomotion networks are made of, written on a `FlatGraph`.

Where there is a choice, they use the operators that the C export has.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from realward_hardware.channels import Array
from realward_policies.imported.flat_graph import FlatGraph, Function, Operand, Value, constant

Operator = Callable[..., Value | tuple[Value, ...]]
"""Takes the graph, a node's inputs (None for one left out), and its attributes by name."""


class UnsupportedError(Exception):
    """A known operator, used in a way that is not translated."""


def _weights(operand: Operand | None, dimensions: int) -> Array:
    if not isinstance(operand, np.ndarray) or operand.ndim != dimensions:
        raise UnsupportedError(f"its weights are not a constant of {dimensions} dimensions")
    return operand


def _elementwise(function: Function) -> Operator:
    def operator(graph: FlatGraph, *operands: Operand, **options: Any) -> Value:
        return graph.elementwise(partial(function, **options), *operands)

    return operator


def _leaky_relu(x: torch.Tensor, alpha: float = 0.01) -> torch.Tensor:
    return x.relu() - alpha * (-x).relu()


def _selu(x: torch.Tensor, alpha: float = 1.67326319, gamma: float = 1.05070102) -> torch.Tensor:
    return gamma * functional.elu(x, alpha)


def _clip(graph: FlatGraph, x: Value, low: Any = None, high: Any = None, **older: Any) -> Value:
    for function, bound in (
        (torch.maximum, older.get("min", low)),
        (torch.minimum, older.get("max", high)),
    ):
        if bound is not None:
            x = graph.elementwise(function, x, np.array(bound) if older else bound)
    return x


def _cast(graph: FlatGraph, x: Value, to: int, **_: Any) -> Value:
    if to != 1:
        raise UnsupportedError("it casts to another type than float32")
    return x


def _matmul(graph: FlatGraph, x: Value, weights: Operand) -> Value:
    return graph.product(x, _weights(weights, 2))


def _gemm(graph: FlatGraph, x: Value, b: Operand, bias: Any = None, **options: float) -> Value:
    weights = options.get("alpha", 1.0) * _weights(b, 2)
    x = graph.take(x, x.numbers.T) if options.get("transA") else x
    y = graph.product(x, weights.T if options.get("transB") else weights)
    if bias is None:
        return y
    beta = options.get("beta", 1.0)
    return graph.elementwise(lambda y, c: y + (c if beta == 1 else beta * c), y, bias)


def _reduce(kind: str, graph: FlatGraph, x: Value, listed: Any = None, **options: Any) -> Value:
    axes = [
        int(axis) % len(x.shape) for axis in options.get("axes", () if listed is None else listed)
    ]
    axes = axes or list(range(len(x.shape)))
    if kind == "norm":
        y = graph.elementwise(torch.sqrt, graph.total(graph.elementwise(torch.mul, x, x), axes))
    else:
        y = graph.mean(x, axes) if kind == "mean" else graph.total(x, axes)
    return y if options.get("keepdims", 1) else graph.take(y, y.numbers.squeeze(tuple(axes)))


def _layer_norm(
    graph: FlatGraph, x: Value, scale: Array, bias: Array | None = None, **options: Any
) -> Value:
    axes = range(options.get("axis", -1) % len(x.shape), len(x.shape))
    centred = graph.elementwise(torch.sub, x, graph.mean(x, axes))
    variance = graph.mean(graph.elementwise(torch.mul, centred, centred), axes)
    epsilon = options.get("epsilon", 1e-5)
    y = graph.elementwise(lambda c, v, s: c / (v + epsilon).sqrt() * s, centred, variance, scale)
    return y if bias is None else graph.elementwise(torch.add, y, bias)


def _batch_norm(graph: FlatGraph, x: Value, *statistics: Array, **options: Any) -> Value:
    scale, bias, mean, variance = (
        _weights(values, 1).reshape(-1, *[1] * (len(x.shape) - 2)) for values in statistics
    )
    factor = scale / np.sqrt(variance + options.get("epsilon", 1e-5))
    return graph.elementwise(lambda x, m, f, b: (x - m) * f + b, x, mean, factor, bias)


def _softmax(graph: FlatGraph, x: Value, axis: int = -1) -> Value:
    place = 1 + axis % len(x.shape)
    return graph.apply(lambda y: y.reshape(-1, *x.shape).softmax(place).flatten(1), [x], x.shape)


def _conv(graph: FlatGraph, x: Value, kernel: Operand, bias: Any = None, **options: Any) -> Value:
    before, after = options.get("pads", (0, 0))[:2]
    weights, added = constant(_weights(kernel, 3)), None if bias is None else constant(bias)
    if before != after or options.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID"):
        raise UnsupportedError("its padding is uneven")
    stride, dilation = (options.get(key, [1])[0] for key in ("strides", "dilations"))

    def convolved(rows: torch.Tensor) -> torch.Tensor:
        signal, groups = rows.reshape(-1, *x.shape[1:]), options.get("group", 1)
        return functional.conv1d(signal, weights, added, stride, before, dilation, groups)

    return graph.apply(lambda y: convolved(y).flatten(1), [x], convolved(torch.zeros(x.size)).shape)


def _gates(
    graph: FlatGraph, x: Value, hidden: Any, weights: tuple[Any, Any, Any], options: dict[str, Any]
) -> tuple[list[Value], list[Value]]:
    """Each gate's share from the input and from the hidden state, for one step."""
    options.pop("layout", None)  # all the same for one step of one sample
    size, direction = options.pop("hidden_size"), options.pop("direction", b"forward")
    if x.shape[:2] != (1, 1) or not isinstance(hidden, Value):
        raise UnsupportedError("it does not take one step from a state that is an input")
    if direction != b"forward" or any(options.values()):
        raise UnsupportedError("it has options that torch's recurrent layers lack")
    matrices = [_weights(matrix, 3)[0].T for matrix in weights[:2]]
    biases = np.zeros((2, 1)) if weights[2] is None else _weights(weights[2], 2).reshape(2, -1)
    shares = []
    for value, matrix, bias in zip((x, hidden), matrices, biases, strict=True):
        whole = graph.elementwise(torch.add, graph.product(value, matrix), bias)
        shares.append([graph.take(whole, part) for part in whole.numbers.reshape(-1, 1, 1, size)])
    return shares[0], shares[1]


def _padded(inputs: tuple[Any, ...], count: int) -> list[Any]:
    """A node may leave out its last inputs."""
    return [*inputs, *[None] * (count - len(inputs))]


def _lstm(graph: FlatGraph, x: Value, *inputs: Any, **options: Any) -> tuple[Value, ...]:
    w, r, bias, _, hidden, cell, peepholes = _padded(inputs, 7)
    shares = _gates(graph, x, hidden, (w, r, bias), options | {"P": peepholes is not None})
    i, o, f, c = (graph.elementwise(torch.add, *pair) for pair in zip(*shares, strict=True))
    cell = graph.elementwise(
        lambda i, f, c, before: f.sigmoid() * before + i.sigmoid() * c.tanh(), i, f, c, cell
    )
    hidden = graph.elementwise(lambda o, cell: o.sigmoid() * cell.tanh(), o, cell)
    return Value(hidden.slot, (1, *hidden.shape)), hidden, cell


def _gru(graph: FlatGraph, x: Value, *inputs: Any, **options: Any) -> tuple[Value, ...]:
    w, r, bias, _, hidden = _padded(inputs, 5)
    options["linear_before_reset"] = not options.get("linear_before_reset")  # torch sets it
    own, past = _gates(graph, x, hidden, (w, r, bias), options)
    keep, reset = (
        graph.elementwise(lambda a, b: (a + b).sigmoid(), own[n], past[n]) for n in (0, 1)
    )
    new = graph.elementwise(lambda a, r, b: (a + r * b).tanh(), own[2], reset, past[2])
    hidden = graph.elementwise(lambda z, n, h: (1 - z) * n + z * h, keep, new, hidden)
    return Value(hidden.slot, (1, *hidden.shape)), hidden


_ELEMENTWISE: dict[str, Function] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "Cos": torch.cos,
    "Div": torch.div,
    "Elu": functional.elu,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Gelu": lambda x, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
    "LeakyRelu": _leaky_relu,
    "Log": torch.log,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Mish": functional.mish,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Pow": torch.pow,
    "Reciprocal": torch.reciprocal,
    "Relu": torch.relu,
    "Selu": _selu,
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Softplus": functional.softplus,
    "Softsign": lambda x: x / (1 + x.abs()),
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
}
OPERATORS: dict[str, Operator] = {
    **{name: _elementwise(function) for name, function in _ELEMENTWISE.items()},
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Conv": _conv,
    "GRU": _gru,
    "Gemm": _gemm,
    "LSTM": _lstm,
    "LayerNormalization": _layer_norm,
    "MatMul": _matmul,
    "ReduceL2": partial(_reduce, "norm"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceSum": partial(_reduce, "sum"),
    "Softmax": _softmax,
}

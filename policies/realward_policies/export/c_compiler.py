"""Compiles an ONNX graph, at batch size 1, into straight-line C statements.

Each tensor is held as an array of C expressions, one per element. Operators that only move data
rearrange those expressions and cost nothing at run time; arithmetic fills fresh scratch space.
Whatever does not depend on the inputs' values, shapes included, is worked out here.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from realward_hardware.channels import Array
from realward_policies.export.onnx_nodes import MOVES, attributes, evaluate, initializers

# Each lets NaN through, so that a bad input cannot turn into a plausible command.
ELEMENTWISE = {
    "Abs": "fabsf({0})",
    "Add": "{0} + {1}",
    "Cos": "cosf({0})",
    "Div": "{0} / {1}",
    "Elu": "{0} > 0.0f ? {0} : {alpha} * expm1f({0})",
    "Exp": "expf({0})",
    "Floor": "floorf({0})",
    "Max": "{0} < {1} || isnan({1}) ? {1} : {0}",
    "Min": "{0} > {1} || isnan({1}) ? {1} : {0}",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "Pow": "powf({0}, {1})",
    "Reciprocal": "1.0f / {0}",
    "Relu": "{0} < 0.0f ? 0.0f : {0}",
    "Sigmoid": "1.0f / (1.0f + expf(-{0}))",
    "Sin": "sinf({0})",
    "Sqrt": "sqrtf({0})",
    "Sub": "{0} - {1}",
    "Tanh": "tanhf({0})",
}
_ELEMENT = re.compile(r"(.+)\[(\d+)\]")


class UnsupportedGraphError(Exception):
    """The graph has something that this compiler cannot write as C."""


@dataclass
class Program:
    """The C statements of one step, the constant tables that they read, and their scratch size."""

    statements: list[str] = field(default_factory=list)  # `s` is the scratch array
    constants: dict[str, Array] = field(default_factory=dict)
    scratch_size: int = 0


def literal(value: float) -> str:
    """Returns the shortest C text that reads back as the same float32."""
    if not np.isfinite(value):
        raise UnsupportedGraphError(f"it has the constant {value}")
    return np.format_float_scientific(np.float32(value), trim="0") + "f"


def elements(name: str, shape: Sequence[int], start: int = 0) -> Array:
    """Returns an array of this shape, of the C expressions `name[start]`, `name[start + 1]`, ..."""
    names = [f"{name}[{start + i}]" for i in range(int(np.prod(shape)))]
    return np.array(names, dtype=object).reshape(shape)


def compile_graph(
    model: onnx.ModelProto, inputs: dict[str, Array], outputs: dict[str, Array]
) -> Program:
    """Compiles a graph whose `inputs` and `outputs` are these C expressions, by ONNX name."""
    compiler = _Compiler(model, inputs)
    for node in model.graph.node:
        compiler.add(node)
    # An output may be a mere view of an input that another output overwrites, so all are read
    # into scratch space before any is written.
    results = {name: compiler.in_scratch(compiler.tensor(name)) for name in outputs}
    for name, destination in outputs.items():
        compiler.assign(destination, "{0}", [results[name]])
    return compiler.program


class _Compiler:
    def __init__(self, model: onnx.ModelProto, inputs: dict[str, Array]) -> None:
        self.program, self._model = Program(), model
        # Known values are numeric arrays; values of the run are arrays of C expressions.
        self._values = initializers(model) | inputs

    def tensor(self, name: str) -> Array:
        return self._expressions(self._values[name])

    def add(self, node: onnx.NodeProto) -> None:
        values = [self._values[name] if name else None for name in node.input]
        options = attributes(node)
        if isinstance(options.get("value"), onnx.TensorProto) and node.op_type == "Constant":
            results = [onnx.numpy_helper.to_array(options["value"])]
        elif node.op_type == "Shape" or all(v is None or v.dtype != object for v in values):
            results = evaluate(self._model, node, values)
        elif node.op_type == "Cast" and options["to"] == onnx.TensorProto.FLOAT:
            results = [self.tensor(node.input[0])]  # every value of the run is a float already
        elif node.op_type in MOVES:
            results = self._move(node)
        elif node.op_type in ELEMENTWISE and len(values) <= 2:
            alpha = literal(options.get("alpha", 1.0))
            template = ELEMENTWISE[node.op_type].replace("{alpha}", alpha)
            results = [self._compute(template, [self.tensor(name) for name in node.input])]
        elif handler := self._handlers().get(node.op_type):
            results = [handler(*values, **options)]
        else:
            raise UnsupportedGraphError(f"it uses the ONNX operator {node.op_type}")
        self._values.update(zip(node.output, results, strict=True))

    def _handlers(self) -> dict[str, Callable[..., Array]]:
        return {"Clip": self._clip, "Gemm": self._gemm, "MatMul": self._matmul}

    def _move(self, node: onnx.NodeProto) -> list[Array]:
        """Run the operator on element numbers, to see where each element goes."""
        data = len(node.input) if node.op_type == "Concat" else 1
        values = [self._values[name] if name else None for name in node.input]
        if any(value is not None and value.dtype == object for value in values[data:]):
            raise UnsupportedGraphError(f"its {node.op_type} takes indices from the inputs")
        pool: list[str] = []
        for index, name in enumerate(node.input[:data]):
            tensor = self.tensor(name)
            values[index] = len(pool) + np.arange(tensor.size).reshape(tensor.shape)
            pool += tensor.ravel().tolist()
        moved = evaluate(self._model, node, values)
        return [np.array(pool, dtype=object)[numbers] for numbers in moved]

    def _clip(self, value: Array, low: Array | None = None, high: Array | None = None) -> Array:
        operands, template = [value], "{0}"
        for bound, comparison in ((high, ">"), (low, "<")):
            if bound is not None:
                slot = f"{{{len(operands)}}}"
                template = f"{{0}} {comparison} {slot} ? {slot} : {template}"
                operands.append(self._expressions(bound))
        return self._compute(template, operands)

    def _gemm(self, a: Array, b: Array, bias: Array | None = None, **options: float) -> Array:
        if options.get("alpha", 1) != 1 or options.get("beta", 1) != 1:
            raise UnsupportedGraphError("it has a scaled Gemm")
        left, right = (a.T if options.get("transA") else a), (b.T if options.get("transB") else b)
        product = self._matmul(left, right)
        if bias is not None:
            self.assign(product, "{0} + {1}", [product, self._expressions(bias)])
        return product

    def _matmul(self, a: Array, weights: Array) -> Array:
        if weights.dtype == object or weights.ndim != 2:
            raise UnsupportedGraphError("it multiplies by a matrix that is not a constant")
        inputs, outputs = weights.shape
        table = self._constant(weights.T)
        result = self._allocate((*a.shape[:-1], outputs))
        for row, into in zip(a.reshape(-1, inputs), result.reshape(-1, outputs), strict=True):
            contiguous = _run_length([row], 0) == inputs and _step(row[0], row[-1]) == inputs - 1
            source = (
                row if contiguous and _ELEMENT.fullmatch(row[0]) else self._compute("{0}", [row])
            )
            call = f"multiply({table}, &{source[0]}, &{into[0]}, {outputs}, {inputs});"
            self.program.statements.append(call)
        return result

    def in_scratch(self, tensor: Array) -> Array:
        safe = all(not element.startswith("policy->") for element in tensor.flat)
        return tensor if safe else self._compute("{0}", [tensor])

    def _compute(self, template: str, operands: list[Array]) -> Array:
        result = self._allocate(np.broadcast_shapes(*(operand.shape for operand in operands)))
        self.assign(result, template, operands)
        return result

    def assign(self, into: Array, template: str, operands: list[Array]) -> None:
        """Write `into = template(operands)`, as loops wherever the indices step evenly."""
        columns = [into.ravel(), *(np.broadcast_to(o, into.shape).ravel() for o in operands)]
        start = 0
        while start < into.size:
            length = _run_length(columns, start)
            terms = [column[start] for column in columns]
            loop = ""
            if length > 1:
                loop = f"for (int i = 0; i < {length}; ++i) "
                terms = [_indexed(c[start], _step(c[start], c[start + 1])) for c in columns]
            self.program.statements.append(f"{loop}{terms[0]} = {template.format(*terms[1:])};")
            start += length

    def _allocate(self, shape: Sequence[int]) -> Array:
        tensor = elements("s", shape, self.program.scratch_size)
        self.program.scratch_size += tensor.size
        return tensor

    def _constant(self, value: Array) -> str:
        flat = value.astype(np.float32).ravel()
        constants = self.program.constants
        name = next((k for k, v in constants.items() if np.array_equal(v, flat)), None)
        name = name or f"k{len(constants)}"
        constants[name] = flat
        return name

    def _expressions(self, value: Array) -> Array:
        if value.dtype == object:
            return value
        if value.size and (value == value.flat[0]).all():
            return np.full(value.shape, f"({literal(value.flat[0])})", dtype=object)
        return elements(self._constant(value), value.shape) if value.size else value.astype(object)


def _step(before: str, after: str) -> int | None:
    """How far the index moves between two elements, if they are of the same array."""
    if before == after:
        return 0
    first, second = _ELEMENT.fullmatch(before), _ELEMENT.fullmatch(after)
    return int(second[2]) - int(first[2]) if first and second and first[1] == second[1] else None


def _run_length(columns: list[Array], start: int) -> int:
    """How many elements from `start` keep one step in every column."""
    first, end = None, start + 1
    while end < len(columns[0]):
        steps = [_step(column[end - 1], column[end]) for column in columns]
        if None in steps or steps != (first or steps):
            break
        first, end = steps, end + 1
    return end - start


def _indexed(element: str, step: int | None) -> str:
    if not step:
        return element
    return f"{element[:-1]} + i]" if step == 1 else f"{element[:-1]} + {step} * i]"

"""Another trainer's ONNX graph as a policy's network stage, so that it exports like any other."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.export.onnx_nodes import MOVES, attributes, evaluate, initializers
from realward_policies.imported.flat_graph import FlatGraph, Operand, Value
from realward_policies.imported.onnx_operators import OPERATORS, UnsupportedError

_SCATTERS = ("ScatterElements", "ScatterND")  # what an assignment to a slice becomes


@dataclass(frozen=True)
class GraphIO:
    """A graph's inputs and outputs: the observation or action, then the state in matching order."""

    inputs: dict[str, tuple[int, ...]]  # shapes, for one sample
    outputs: list[str]

    @property
    def sizes(self) -> list[int]:
        """The number of values in each input, for one sample."""
        return [math.prod(shape) for shape in self.inputs.values()]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> "GraphIO":
        """Reads them from a model, pairing each state input NAME_in with its output NAME_out."""
        graph, weights = model.graph, {tensor.name for tensor in model.graph.initializer}
        given = [end for end in graph.input if end.name not in weights]
        names = [end.name for end in graph.output]
        if not (given and names):
            raise InputError("The network has no input, or no output.")
        inputs, outputs = {}, names[:1]
        for end in given:
            if end.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
                raise InputError(f"The network's input {end.name} is not float32.")
            inputs[end.name] = tuple(max(d.dim_value, 1) for d in end.type.tensor_type.shape.dim)
        for end in given[1:]:
            outputs.append(re.sub(r"(?<![a-z])in(?![a-z])", "out", end.name))
            if outputs[-1] not in names[1:]:
                raise InputError(
                    f"The network has the further input {end.name}. After the observation, only "
                    "a recurrent state can be imported: an input NAME_in with an output NAME_out."
                )
        return cls(inputs, outputs)


class OnnxNetwork(nn.Module):
    """An ONNX graph translated into torch operations, which take a batch of any size."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        ends = GraphIO.of(model)
        self.hidden_size = sum(ends.sizes[1:])
        self._state_sizes, self._graph = ends.sizes[1:], FlatGraph(ends.sizes)
        self._model = model
        values: dict[str, Operand] = dict(initializers(model))
        for (name, shape), value in zip(ends.inputs.items(), self._graph.inputs, strict=True):
            values[name] = Value(value.slot, shape)
        for node in _needed(model.graph.node, ends.outputs):
            results = self._translate(node, [values[name] if name else None for name in node.input])
            values.update(zip(node.output, results, strict=False))
        self._results = [self._graph.join([values[name]]) for name in ends.outputs]

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Maps (batch, inputs) and (batch, hidden_size) to the actions and the next state."""
        states = hidden.split(self._state_sizes, dim=1) if self.hidden_size else ()
        action, *following = self._graph.run([features, *states], self._results)
        return action, torch.cat(following, dim=1) if following else hidden

    def _translate(self, node: onnx.NodeProto, inputs: list[Any]) -> Sequence[Operand]:
        varying = [isinstance(value, Value) for value in inputs]
        data = len(inputs) if node.op_type == "Concat" else 1
        try:
            if node.op_type == "Shape" or not any(varying):
                known = [x.numbers if isinstance(x, Value) else x for x in inputs]
                return evaluate(self._model, node, known)
            if node.op_type in MOVES and not any(varying[data:]):
                return self._move(node, inputs, range(data))
            if node.op_type in _SCATTERS and not varying[1] and not _reduces(node):
                return self._move(node, inputs, (0, 2))
            if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
                raise UnsupportedError("it is none of those that docs/import.md lists")
            results = OPERATORS[node.op_type](self._graph, *inputs, **attributes(node))
        except (UnsupportedError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The network's operator {node.op_type} cannot be imported: {error}."
            ) from None
        return results if isinstance(results, tuple) else [results]

    def _move(self, node: onnx.NodeProto, inputs: list[Any], data: Sequence[int]) -> list[Value]:
        """Run the operator on the element numbers of its `data` inputs, to see where each goes."""
        pool, numbered, start = self._graph.join([inputs[n] for n in data]), list(inputs), 0
        for place in data:
            part = inputs[place]
            numbered[place] = np.arange(start, start + part.size).reshape(part.shape)
            start += part.size
        moved = evaluate(self._model, node, numbered)
        return [self._graph.take(pool, numbers) for numbers in moved]


def _reduces(node: onnx.NodeProto) -> bool:
    return bool(attributes(node).get("reduction", b"none") != b"none")


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    wanted, needed = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(filter(None, node.output)):
            wanted.update(node.input)
            needed.append(node)
    return needed[::-1]


class OnnxOriginal(nn.Module):
    """Runs the untouched graph in ONNX Runtime, as the reference that a translation must equal."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        self._ends = GraphIO.of(model)
        self.input_size, self.hidden_size = self._ends.sizes[0], sum(self._ends.sizes[1:])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            _, hidden = self(torch.zeros(1, self.input_size), torch.zeros(1, self.hidden_size))
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            raise InputError(f"ONNX Runtime cannot run the network: {error}") from None
        if hidden.shape[1] != self.hidden_size:
            raise InputError("The network's state comes out in another size than it goes in.")

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Does what `OnnxNetwork.forward` does, one sample at a time."""
        ends, actions, states = self._ends, [], []
        for row in torch.cat([features, hidden], dim=1):
            parts = zip(ends.inputs.items(), row.split(ends.sizes), strict=True)
            feeds = {name: part.reshape(shape).numpy() for (name, shape), part in parts}
            action, *state = (
                torch.tensor(x).flatten() for x in self._session.run(ends.outputs, feeds)
            )
            actions.append(action)
            states.append(torch.cat(state) if state else row[:0])
        return torch.stack(actions), torch.stack(states)

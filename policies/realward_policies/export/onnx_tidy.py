"""Removes what a trace does at every step though the answer is fixed, and ONNX Runtime keeps."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from realward_hardware.channels import Array
from realward_policies.export.onnx_nodes import attributes

Sizes = list[int | None]  # of a tensor's axes, with None for one that depends on the batch


def tidied(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the model with fixed sizes as constants, and without idle or unused nodes."""
    graph = model.graph
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    sizes: dict[str, Sizes] = {
        value.name: [axis.dim_value or None for axis in value.type.tensor_type.shape.dim]
        for value in (*inferred.input, *inferred.value_info)
    }
    makers: dict[str, onnx.NodeProto] = {}
    for node in graph.node:
        node.ClearField("name")
        if (size := _fixed_size(node, makers, sizes)) is not None:
            value = numpy_helper.from_array(size)
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=value))
        elif node.op_type == "Flatten" and _is_flat(node, sizes):
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
        makers.update(dict.fromkeys(node.output, node))
    if not any(option.HasField("g") for node in graph.node for option in node.attribute):
        _drop_unused(graph)  # a branch or a loop may read a value without naming it as an input
    return model


def _fixed_size(
    node: onnx.NodeProto, makers: Mapping[str, onnx.NodeProto], sizes: Mapping[str, Sizes]
) -> Array | None:
    """The value of a node that stands for `x.shape[axis]`, unless the batch decides it."""
    if node.op_type != "Gather" or not all(name in makers for name in node.input):
        return None
    shape, index = (makers[name] for name in node.input)
    if shape.op_type != "Shape" or shape.attribute or index.op_type != "Constant":
        return None
    axis, known = numpy_helper.to_array(attributes(index)["value"]), sizes.get(shape.input[0])
    size = known[axis.item()] if known and axis.size == 1 else None
    return np.full(axis.shape, size, np.int64) if size else None


def _is_flat(node: onnx.NodeProto, sizes: Mapping[str, Sizes]) -> bool:
    return attributes(node).get("axis", 1) == 1 and len(sizes.get(node.input[0], ())) == 2


def _drop_unused(graph: onnx.GraphProto) -> None:
    needed = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)

"""Reads and evaluates single ONNX nodes, for the C compiler and for imported networks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from realward_hardware.channels import Array

MOVES = {
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape"),
    *("Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
"""The operators that only rearrange elements."""


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """Returns a node's attributes by name, as Python values."""
    return {option.name: onnx.helper.get_attribute_value(option) for option in node.attribute}


def initializers(model: onnx.ModelProto) -> dict[str, Array]:
    """Returns a graph's weights and other constants by name."""
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def evaluate(
    model: onnx.ModelProto, node: onnx.NodeProto, inputs: Sequence[Array | None]
) -> list[Array]:
    """Runs one of the model's nodes on these values, with None for an input that it leaves out."""
    names = [f"input{number}" if name else "" for number, name in enumerate(node.input)]
    renamed = onnx.helper.make_node(node.op_type, names, node.output, domain=node.domain)
    renamed.attribute.extend(node.attribute)  # renamed, since Concat may take one input twice
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    results: Any = ReferenceEvaluator(renamed, opsets=opsets).run(None, feeds)
    return [np.asarray(result) for result in results]

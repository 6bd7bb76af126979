"""Traces a policy, all three stages of it, into one ONNX graph."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from realward_hardware.channels import NEXT_STATE, STATE
from realward_policies.policy import Policy

# The newest that ONNX Runtime on a Jetson with ROS 2 Humble reads are opset 20 and IR 10.
OPSET, IR_VERSION = 18, 10


class _Positional(nn.Module):
    """The policy with one tensor per argument and result, as ONNX has them."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        policy = self.policy
        channels = {channel.name: tensors[i] for i, channel in enumerate(policy.inputs)}
        state = tensors[-1] if policy.state_size else tensors[0].flatten(1)[:, :0].float()
        commands, next_state = policy(channels, state)
        outputs = tuple(commands[channel.name] for channel in policy.outputs)
        return (*outputs, next_state) if policy.state_size else outputs


def to_onnx(policy: Policy) -> bytes:
    """Returns the policy as one ONNX file, with an input or output per channel and any batch."""
    # Tracing would take a batch of one for a fixed size.
    examples = {
        c.name: torch.zeros(2, *c.shape, dtype=getattr(torch, c.dtype)) for c in policy.inputs
    }
    outputs = [channel.name for channel in policy.outputs]
    if policy.state_size:
        examples[STATE] = torch.zeros(2, policy.state_size)
        outputs.append(NEXT_STATE)
    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            _Positional(copy.deepcopy(policy).cpu()).eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes={"tensors": tuple({0: batch} for _ in examples)},
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.ir_version = IR_VERSION
    _strip_notes(model)
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def _strip_notes(model: onnx.ModelProto) -> None:
    """The exporter's notes hold stack traces, with the paths of the machine that it ran on."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own internals. The check that follows is what counts."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)

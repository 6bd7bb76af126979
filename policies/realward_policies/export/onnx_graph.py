"""Traces a policy, all three stages of it, into one ONNX graph.

Torch has two exporters. Its TorchScript tracer takes a tenth of a second, but is deprecated, and
silently keeps whichever branch its example took. `torch.export` takes ten seconds. So the tracer's
graph is used where it proves right, and `torch.export` takes every other policy.
"""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from realward_hardware.channels import NEXT_STATE, STATE
from realward_hardware.runtime import session_options
from realward_policies.export.onnx_tidy import tidied
from realward_policies.policy import Policy

# The newest that ONNX Runtime on a Jetson with ROS 2 Humble reads are opset 20 and IR 10.
OPSET, IR_VERSION = 18, 10
_BATCH = "batch"
_TRACED_ROWS = 2  # an exporter would take a batch of one for a fixed size
_READS = {  # the methods that hand a tensor's values to Python
    *("__array__", "__bool__", "__contains__", "__float__", "__index__", "__int__"),
    *("allclose", "data_ptr", "equal", "is_nonzero", "item", "numpy", "tolist"),
}


class _Positional(nn.Module):
    """The policy with one tensor per argument and result, as ONNX has them."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.inputs = [channel.name for channel in policy.inputs]
        self.outputs = [channel.name for channel in policy.outputs]
        if policy.state_size:
            self.inputs.append(STATE)
            self.outputs.append(NEXT_STATE)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        policy = self.policy
        channels = {channel.name: tensors[i] for i, channel in enumerate(policy.inputs)}
        state = tensors[-1] if policy.state_size else tensors[0].flatten(1)[:, :0].float()
        commands, next_state = policy(channels, state)
        outputs = tuple(commands[channel.name] for channel in policy.outputs)
        return (*outputs, next_state) if policy.state_size else outputs

    def example(self, rows: int) -> tuple[Tensor, ...]:
        """Random arguments. Wide integers may be indices, so they are 0 or 1, as flags are."""
        kinds = [(c.shape, getattr(torch, c.dtype)) for c in self.policy.inputs]
        if self.policy.state_size:
            kinds.append(((self.policy.state_size,), torch.float32))
        generator, tensors = torch.Generator().manual_seed(rows), []
        for shape, dtype in kinds:
            values = torch.rand(rows, *shape, generator=generator)
            scaled = values * 255 if dtype == torch.uint8 else values
            tensors.append(scaled if dtype.is_floating_point else scaled.round().to(dtype))
        return tuple(tensors)


def to_onnx(policy: Policy) -> bytes:
    """Returns the policy as one ONNX file, with an input or output per channel and any batch."""
    module = _Positional(copy.deepcopy(policy).cpu()).eval()
    with _quiet():
        # Whatever stops the tracer, its absence included, the other exporter has the last word.
        with contextlib.suppress(Exception):
            return _traced(module)
        return _exported(module)


@torch.no_grad()
def _traced(module: _Positional) -> bytes:
    """The TorchScript tracer's graph. Raises unless it holds for other values and batch sizes."""
    example, file = module.example(_TRACED_ROWS), io.BytesIO()
    with _NoReading():
        results = module(*example)
    with _UnflattenAsReshape():
        torch.onnx.export(
            module,
            example,
            file,  # type: ignore[arg-type]
            input_names=module.inputs,
            output_names=module.outputs,
            dynamic_axes={name: {0: _BATCH} for name in module.inputs},
            opset_version=OPSET,
            dynamo=False,
            # `init=` reads the weights by name, so they must be neither folded nor merged if equal.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(file.getvalue())
    # The tracer lists weights as inputs, drops unused channels, and loses the outputs' sizes.
    del model.graph.input[:], model.graph.output[:]
    model.graph.input.extend(map(_declared, module.inputs, example))
    model.graph.output.extend(map(_declared, module.outputs, results))
    graph = _finished(tidied(model))
    session = onnxruntime.InferenceSession(graph, session_options(), ["CPUExecutionProvider"])
    for rows in (1, 5):
        example = module.example(rows)
        feed = {name: value.numpy() for name, value in zip(module.inputs, example, strict=True)}
        for got, expected in zip(session.run(None, feed), module(*example), strict=True):
            same = torch.from_numpy(got).isclose(expected, 1e-3, 1e-3, equal_nan=True).all()
            if got.shape != expected.shape or not same:
                raise ValueError(f"The trace is wrong for a batch of {rows}.")
    return graph


class _NoReading(TorchFunctionMode):
    """Raises where Python reads a tensor, since a trace would keep the example's values."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", None) in _READS:
            raise ValueError(f"A trace cannot follow {func.__name__}.")
        return func(*args, **(kwargs or {}))


class _UnflattenAsReshape(TorchFunctionMode):
    """The tracer takes the batch size that `unflatten` gives for a fixed one."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func not in (Tensor.unflatten, torch.unflatten) or kwargs:
            return func(*args, **(kwargs or {}))
        values, axis, sizes = args
        shape, axis = values.shape, axis % values.dim()
        return values.reshape(*shape[:axis], *sizes, *shape[axis + 1 :])


def _declared(name: str, example: Tensor) -> onnx.ValueInfoProto:
    dtype = onnx.helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
    return onnx.helper.make_tensor_value_info(name, dtype, [_BATCH, *example.shape[1:]])


def _exported(module: _Positional) -> bytes:
    batch = torch.export.Dim(_BATCH)
    program = torch.onnx.export(
        module,
        module.example(_TRACED_ROWS),
        input_names=module.inputs,
        output_names=module.outputs,
        dynamic_shapes={"tensors": tuple({0: batch} for _ in module.inputs)},
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return _finished(program.model_proto)


def _finished(model: onnx.ModelProto) -> bytes:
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

"""Which of torch's two exporters takes a policy."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from helpers import CPU, experiment
from realward_hardware.channels import Channel
from realward_policies.export import onnx_graph


class Toy(nn.Module):
    inputs, outputs = (Channel("x", (3,)), Channel("unused", (1,))), (Channel("y", (3,)),)
    state_size = 0

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, channels, state):
        return {"y": self.function(channels["x"])}, state


def run(graph, x):
    feed = {"x": np.float32(x), "unused": np.zeros((len(x), 1), np.float32)}
    return onnxruntime.InferenceSession(graph).run(None, feed)[0]


@pytest.fixture
def slow_exporter_marked(monkeypatch):
    monkeypatch.setattr(onnx_graph, "_exported", lambda module: b"slow")


@pytest.mark.parametrize("name", ["quadrotor", "go2", "carl_raster", "srl_pendulum"])
def test_built_in_policies_are_traced_with_their_weights_by_name(name, slow_exporter_marked):
    settings = experiment(f"experiment={name}")
    policy = settings.make_policy(settings.make_task(CPU).spec)
    graph = onnx.load_from_string(onnx_graph.to_onnx(policy)).graph
    # A new network has several biases of zero, which must stay apart.
    used = {f"policy.{key}" for key in policy.state_dict() if key.endswith((".weight", ".bias"))}
    used = {key for key in used if "std" not in key}
    assert used <= {tensor.name for tensor in graph.initializer}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.sum() > 1e6 else x + 1,  # no example would take the first branch
        lambda x: x + min(x.max().item(), -5.0),
        lambda x: x + torch.ones(len(x), 3),
        lambda x: x + 1 if x.shape[0] > 1 else x - 1,
    ],
    ids=["branch", "item", "fixed batch", "branch on the batch"],
)
def test_a_trace_that_would_be_wrong_is_not_used(function, slow_exporter_marked):
    assert onnx_graph.to_onnx(Toy(function)) == b"slow"


def test_only_the_batch_size_is_worked_out_as_it_runs(slow_exporter_marked):
    graph = onnx_graph.to_onnx(Toy(lambda x: x.flatten(1) * x.shape[1] + x.shape[0]))
    operators = [node.op_type for node in onnx.load_from_string(graph).graph.node]
    assert (operators.count("Shape"), operators.count("Flatten")) == (1, 0)
    np.testing.assert_array_equal(run(graph, [[1, 2, 3]] * 4), [[7, 10, 13]] * 4)


def test_an_unflattened_tensor_keeps_any_batch_size(slow_exporter_marked):
    graph = onnx_graph.to_onnx(Toy(lambda x: torch.ones_like(x.unflatten(-1, (3, 1))[..., 0]) + x))
    np.testing.assert_array_equal(run(graph, [[1, 2, 3]] * 4), [[2, 3, 4]] * 4)


def test_torch_export_takes_an_operator_that_the_tracer_lacks():
    with onnx_graph._quiet(), pytest.raises(torch.onnx.OnnxExporterError, match="sinh"):
        onnx_graph._traced(onnx_graph._Positional(Toy(torch.sinh)))
    x = [[0, 1, -2]] * 3
    np.testing.assert_allclose(run(onnx_graph.to_onnx(Toy(torch.sinh)), x), np.sinh(x), rtol=1e-6)

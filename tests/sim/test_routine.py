"""Routines against torch itself: networks whose weights change, and their gradients."""

import pytest
import torch
from torch import nn

from realward_sim.interfaces import native
from realward_sim.interfaces.fusion.routine import Routine, gradients

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not native.runs_on(CPU), reason="needs a C compiler")


def test_a_network_and_its_gradient_follow_the_present_weights_in_any_layout():
    torch.manual_seed(0)
    layers = [(nn.Linear(13, 13), kind()) for kind in (nn.ELU, nn.ReLU, nn.SiLU, nn.Tanh)]
    network = nn.Sequential(*(module for pair in layers for module in pair))

    def function(given):
        found = gradients(lambda v: [(network(v["x"]), given["by"])], given, ["x"])
        return {"x": network(given["x"]).masked_fill(given["off"][:, None], 0.0), "by": found["x"]}

    given = {"x": native.by_column(37, 13, CPU).normal_(0, 3), "by": torch.randn(37, 13)}
    given["off"] = torch.arange(37) % 3 == 0
    routine = Routine(function, given, network.parameters(), verify=True)
    call = routine.bind(given, given)
    assert routine.obstacle is None
    for _ in range(2):
        for weight in network.parameters():
            weight.data.normal_(0, 0.4)
        wanted = function({name: value.clone() for name, value in given.items()})
        call()
        torch.testing.assert_close({k: given[k] for k in wanted}, wanted, rtol=1e-4, atol=1e-4)
    with pytest.raises(TypeError, match="by must have 37 rows of 13"):
        routine.bind(given | {"by": torch.zeros(36, 13)}, given)


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda x: x.erf(), "cannot be fused"),
        (lambda x: x - x.mean(dim=0), "gives another y"),  # one world reads another
        (lambda x: x * torch.tensor(x.tolist()), "gives another y"),  # the trace cannot see this
    ],
)
def test_torch_runs_what_cannot_be_compiled_faithfully(function, obstacle):
    given, results = {"x": torch.linspace(-1, 1, 12).view(4, 3)}, {"y": torch.zeros(4, 3)}
    routine = Routine(lambda inputs: {"y": function(inputs["x"])}, given, verify=True)
    assert obstacle in routine.obstacle
    routine.bind(given, results)()
    assert torch.equal(results["y"], function(given["x"]))

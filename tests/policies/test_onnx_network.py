"""Graphs that torch exported for a batch of one, translated back, against the modules."""

import io

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from realward_hardware.errors import InputError
from realward_policies.imported.onnx_network import OnnxNetwork, OnnxOriginal

pytestmark = pytest.mark.filterwarnings("ignore")  # of the exporter that other trainers used


def exported(module, inputs, names=("obs",), outputs=("actions",), opset=18):
    file, ends = io.BytesIO(), {"input_names": names, "output_names": outputs}
    torch.onnx.export(module, inputs, file, opset_version=opset, dynamo=False, **ends)
    return onnx.load_from_string(file.getvalue())


class Estimating(nn.Module):
    """An encoder of three steps of history beside the newest step, with a batch of one built in."""

    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv1d(4, 2, 2, padding=1), nn.BatchNorm1d(2)
        self.steps, self.layer_norm, self.head = nn.Linear(4, 2), nn.LayerNorm(14), nn.Linear(23, 3)
        for values in (*self.norm.parameters(), *self.layer_norm.parameters()):
            nn.init.normal_(values)
        self.norm.running_mean += 0.3
        self.norm.running_var *= 2

    def forward(self, x):
        x = ((x - torch.linspace(-1, 1, 12)) / 0.7).clamp(-1.5, 2.0)
        steps = x.reshape(1, 3, 4)
        parts = self.norm(self.convolution(steps.transpose(1, 2))), self.steps(steps).softmax(1)
        code = self.layer_norm(torch.cat([part.flatten(1) for part in parts], dim=1))
        extra = steps.mean(1), x[:, 8:], torch.ones(1, 1)
        return self.head(torch.cat([functional.normalize(code), *extra], dim=1))


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn, self.actor = kind(12, 5, num_layers=2), nn.Linear(5, 3)

    def forward(self, x, *state):
        y, state = self.rnn(x.unsqueeze(0), state if len(state) == 2 else state[0])
        return self.actor(y.squeeze(0)), *(state if isinstance(state, tuple) else [state])


ACTIVATIONS = [nn.ELU(0.7), nn.SELU(), nn.LeakyReLU(0.2), nn.SiLU(), nn.GELU(), nn.Mish()]
ACTIVATIONS += [nn.Softplus(), nn.Softsign(), nn.ReLU(), nn.Tanh()]


@pytest.mark.parametrize(
    ("module", "opset"), [(Estimating, 11), *((m, 18) for m in (Estimating, *ACTIVATIONS))], ids=str
)
def test_a_translation_takes_any_batch(module, opset):
    module = (Estimating() if module is Estimating else module).eval().requires_grad_(False)
    model, x = exported(module, (torch.zeros(1, 12),), opset=opset), 2 * torch.randn(5, 12)
    expected = torch.cat([module(row[None]) for row in x])
    for network in (OnnxNetwork(model), OnnxOriginal(model)):
        torch.testing.assert_close(network(x, x[:, :0])[0], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("kind", "states"), [(nn.LSTM, "hc"), (nn.GRU, "h")])
def test_a_recurrent_state_is_carried(kind, states):
    module = Recurrent(kind).requires_grad_(False)
    own = [torch.zeros(2, 1, 5) for _ in states]
    names = ["obs", *(f"{s}_in" for s in states)], ["actions", *(f"{s}_out" for s in states)]
    model = exported(module, (torch.zeros(1, 12), *own), *names)
    networks = OnnxNetwork(model), OnnxOriginal(model)
    hidden = [torch.zeros(3, network.hidden_size) for network in networks]
    for x in torch.randn(6, 3, 12):
        expected, *own = module(x[1:2], *own)
        for n, network in enumerate(networks):
            action, hidden[n] = network(x, hidden[n])
            torch.testing.assert_close(action[1:2], expected, atol=1e-5, rtol=0)


def test_what_cannot_be_translated_is_named():
    class Sorting(nn.Module):
        def forward(self, x, *others):
            return sum(others, x.topk(3).values)

    x = torch.zeros(1, 3)
    with pytest.raises(InputError, match="operator TopK cannot be imported"):
        OnnxNetwork(exported(Sorting(), (x,)))
    with pytest.raises(InputError, match="further input time_step"):
        OnnxNetwork(exported(Sorting(), (x, x + 1), ("obs", "time_step")))

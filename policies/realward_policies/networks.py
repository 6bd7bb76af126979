"""The second stage of a policy: the trainable network, with its input normaliser inside."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from realward_sim.interfaces import Component

Activation = Literal["elu", "relu", "silu", "tanh"]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
ACTIVATIONS: dict[str, type[nn.Module]] = {"elu": nn.ELU, "relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


class Normaliser(nn.Module):
    """Scales by the mean and deviation of all that it was shown. Until then it changes nothing."""

    FLOOR = 1e-3  # least deviation, so that a feature that never varied is not blown up
    mean: Tensor
    variance: Tensor
    scale: Tensor
    count: Tensor

    def __init__(self, size: int, limit: float | None = 10.0) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("scale", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def forward(self, value: Tensor) -> Tensor:
        scaled = (value - self.mean) * self.scale
        return scaled.clamp(-self.limit, self.limit) if self.limit else scaled

    def restore(self, scaled: Tensor) -> Tensor:
        return scaled / self.scale + self.mean

    @torch.no_grad()
    def update(self, rows: Tensor) -> None:
        if not len(rows):
            return
        self.count += len(rows)
        share = len(rows) / self.count
        mean = rows.mean(dim=0)
        variance, shift = (rows - mean).square().mean(dim=0), mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift.square())
        self.mean += share * shift
        self.scale.copy_(1 / self.variance.sqrt().clamp(min=self.FLOOR))


def hidden_layers(inputs: int, widths: list[int], activation: Activation) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *widths]):
        layers += [nn.Linear(before, after), ACTIVATIONS[activation]()]
    return nn.Sequential(*layers)


class Network(nn.Module):
    """Normaliser, hidden layers, an optional GRU, and a linear head that `squash` bounds to ±1."""

    def __init__(self, settings: "ModelSettings", inputs: int, outputs: int, squash: bool) -> None:
        super().__init__()
        self.normaliser = Normaliser(inputs)
        self.layers = hidden_layers(inputs, settings.hidden, settings.activation)
        self.hidden_size = settings.recurrent_size
        self.cell = nn.GRUCell(settings.hidden[-1], self.hidden_size) if self.hidden_size else None
        self.head = nn.Linear(self.hidden_size or settings.hidden[-1], outputs)
        self.squash = squash
        with torch.no_grad():  # start near the neutral action
            self.head.weight *= 0.1
            self.head.bias.zero_()

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """One step from unnormalised features: the action, and the next recurrent state."""
        code = self.layers(self.normaliser(features))
        if self.cell is not None:
            code = hidden = self.cell(code, hidden)
        return self._finish(code), hidden

    def unroll(self, normalised: Tensor, hidden: Tensor, ended: Tensor) -> Tensor:
        """Actions for (steps, batch, n) features. `ended` marks each episode's last step."""
        codes = self.layers(normalised)
        if self.cell is None:
            return self._finish(codes)
        outputs = []
        for code, last in zip(codes, ended, strict=True):
            outputs.append(self.cell(code, hidden))
            hidden = outputs[-1].masked_fill(last[:, None], 0.0)
        return self._finish(torch.stack(outputs))

    def _finish(self, code: Tensor) -> Tensor:
        action: Tensor = self.head(code)
        return action.tanh() if self.squash else action


class ModelSettings(Component):
    hidden: Widths
    activation: Activation
    recurrent_size: Annotated[int, Field(ge=0, le=8192)] = 0

    def build(self, inputs: int, outputs: int, squash: bool) -> Network:
        return Network(self, inputs, outputs, squash)

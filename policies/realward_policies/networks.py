"""The second stage of a policy: the trainable network, with its input normaliser inside."""

from itertools import pairwise
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import Component, Mirror

Activation = Literal["elu", "relu", "silu", "tanh"]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
ACTIVATIONS: dict[str, type[nn.Module]] = {
    "elu": nn.ELU,
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


class Reflection(nn.Module):
    index: Tensor
    sign: Tensor

    def __init__(self, mirror: Mirror) -> None:
        super().__init__()
        self.register_buffer("index", torch.tensor(mirror.index), persistent=False)
        self.register_buffer("sign", torch.tensor(mirror.sign), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return values.index_select(-1, self.index) * self.sign


class Normaliser(nn.Module):
    """Scales by the mean and deviation of all that it was shown. Until then it changes nothing.

    With a `mirror` it also counts each row's reflection, so scaling and reflecting commute.
    """

    FLOOR = 1e-3  # least deviation, so that a feature that never varied is not blown up
    mean: Tensor
    variance: Tensor
    scale: Tensor
    count: Tensor

    def __init__(self, size: int, limit: float | None = 10.0, mirror: Mirror | None = None) -> None:
        super().__init__()
        self.limit, self.reflect = limit, mirror and Reflection(mirror)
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
    def update(self, rows: Tensor, least_share: float = 0.0, ranks: Ranks = ALONE) -> None:
        """With `least_share`, the new rows weigh at least that much, and so old ones fade."""
        if not (added := ranks.total(len(rows))):
            return
        self.count += added
        share = (added / self.count).clamp(min=least_share)
        mean = ranks.mean(rows)
        if self.reflect:
            mean = (mean + self.reflect(mean)) / 2
        variance, shift = ranks.mean((rows - mean).square()), mean - self.mean
        if self.reflect:
            variance = (variance + self.reflect(variance).abs()) / 2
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
        self.normaliser, self.layers = settings.normaliser(inputs), settings.layers(inputs)
        self.hidden_size = settings.recurrent_size
        self.cell = nn.GRUCell(settings.hidden[-1], self.hidden_size) if self.hidden_size else None
        self.head = nn.Linear(self.hidden_size or settings.hidden[-1], outputs)
        self.squash = squash
        with torch.no_grad():  # start near the neutral action
            self.head.weight *= 0.1
            self.head.bias.zero_()

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """One step from unnormalised features: the action, and the next recurrent state."""
        return self._step(self.normaliser(features), hidden)

    def propose(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Like `forward`, but it gives what a learner draws an action from, as `unroll` does."""
        return self(features, hidden)

    def _step(self, normalised: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        code = self.layers(normalised)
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


class SymmetricNetwork(Network):
    """The mean of the network's answer and its mirrored answer to the mirrored question.

    The policy is then left-right symmetric by construction, and each sample teaches both sides.
    """

    def __init__(
        self, settings: "ModelSettings", inputs: Mirror, outputs: Mirror, squash: bool
    ) -> None:
        super().__init__(settings, len(inputs.index), len(outputs.index), squash)
        self.normaliser = Normaliser(len(inputs.index), mirror=inputs)
        self.reflect_input, self.reflect_output = Reflection(inputs), Reflection(outputs)
        self._half, self.hidden_size = self.hidden_size, 2 * self.hidden_size

    def _step(self, normalised: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        own, first = super()._step(normalised, hidden[..., : self._half])
        other, second = super()._step(self.reflect_input(normalised), hidden[..., self._half :])
        following = torch.cat([first, second], dim=-1) if self._half else hidden
        return 0.5 * (own + self.reflect_output(other)), following

    def unroll(self, normalised: Tensor, hidden: Tensor, ended: Tensor) -> Tensor:
        own = super().unroll(normalised, hidden[..., : self._half], ended)
        other = super().unroll(self.reflect_input(normalised), hidden[..., self._half :], ended)
        reflected: Tensor = self.reflect_output(other)
        return 0.5 * (own + reflected)


class GaussianNetwork(Network):
    """Its head gives a mean and a log deviation per action. Only a learner uses the second."""

    def __init__(self, settings: "ModelSettings", inputs: int, outputs: int, squash: bool) -> None:
        super().__init__(settings, inputs, 2 * outputs, squash)
        self.activation, self.outputs = settings.activation, outputs

    def _finish(self, code: Tensor) -> Tensor:
        return super()._finish(code)[..., : self.outputs]


class BetaNetwork(Network):
    """It proposes both parameters of a Beta distribution per action, and acts by the mean.

    The head sets the mode and the logarithm of the concentration. Both parameters stay above 1, as
    with a softplus on each, but a narrow distribution needs no large weights.
    """

    MAX_LOG_CONCENTRATION = 10.0

    def __init__(self, settings: "ModelSettings", inputs: int, outputs: int, squash: bool) -> None:
        super().__init__(settings, inputs, 2 * outputs, squash=False)

    @torch.no_grad()
    def start_at(self, mode: Tensor, deviation: float) -> None:
        concentration = torch.full_like(mode, max(1 / deviation**2 - 3, 0.5))
        self.head.bias.copy_(torch.cat([mode.clamp(-0.9, 0.9).atanh(), concentration.log()]))

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        proposal, hidden = self.propose(features, hidden)
        alpha, beta = proposal.chunk(2, dim=-1)
        return (alpha - beta) / (alpha + beta), hidden

    def propose(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(features, hidden)

    def _finish(self, code: Tensor) -> Tensor:
        mode, sharpness = super()._finish(code).chunk(2, dim=-1)
        half = 0.5 * sharpness.clamp(max=self.MAX_LOG_CONCENTRATION).exp()
        lean = half * mode.tanh()
        return torch.cat([1 + half + lean, 1 + half - lean], dim=-1)


class SequenceNetwork(GaussianNetwork):
    """The layers give a GRU its first state. From there it runs on its own actions alone."""

    def __init__(self, settings: "ModelSettings", inputs: int, outputs: int, squash: bool) -> None:
        super().__init__(settings, inputs, outputs, squash)
        del self.layers[-1]  # the first state has no activation
        self.width = settings.hidden[-1]
        self.generator = nn.GRUCell(outputs, self.width)

    def encode(self, features: Tensor) -> Tensor:
        return self.layers(self.normaliser(features))

    def advance(self, previous_action: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next action's mean and log deviation, both before the tanh, and the next state."""
        hidden = self.generator(previous_action, hidden)
        mean, log_std = self.head(hidden).chunk(2, dim=1)
        return mean, log_std, hidden


class ModelSettings(Component):
    hidden: Widths
    activation: Activation
    recurrent_size: Annotated[int, Field(ge=0, le=8192)] = 0
    fixed_by_weights: ClassVar[tuple[str, ...]] = ()  # keys that give the outputs their meaning

    def layers(self, inputs: int) -> nn.Sequential:
        return hidden_layers(inputs, self.hidden, self.activation)

    def normaliser(self, inputs: int) -> Normaliser:
        return Normaliser(inputs)

    def build(self, inputs: int, outputs: int, squash: bool) -> Network:
        return Network(self, inputs, outputs, squash)

    def build_symmetric(self, inputs: Mirror, outputs: Mirror, squash: bool) -> Network:
        return SymmetricNetwork(self, inputs, outputs, squash)

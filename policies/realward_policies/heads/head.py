"""What a head is, and how any head is made left-right symmetric."""

import math
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from realward_policies.action_map import ActionMap
from realward_policies.layers import Reflection
from realward_sim.interfaces import Component, Mirror


class Head(nn.Module):
    """`forward` maps a code (..., n) to `outputs`, which the other methods read.

    A head defines `forward`, `mode`, and whichever of the rest it can. Actions are (..., actions),
    and log-probabilities, entropies and losses are (...), with a number for each row.
    """

    bounded = False  # whether every action lies within ±1

    def gives(self, name: str) -> bool:
        """Whether it defines the method `name`, or has the flag of that name set."""
        own = getattr(type(self), name, None)
        if name == "loss" and own is Head.loss:
            return self.gives("log_prob")
        return own is not getattr(Head, name, None) if callable(own) else bool(own)

    def mode(self, outputs: Tensor) -> Tensor:
        """The action without exploration, which evaluation and an exported bundle take."""
        raise NotImplementedError

    def sample(self, outputs: Tensor, random: torch.Generator) -> Tensor:
        """Draw an action, using no other source of randomness than `random`."""
        raise NotImplementedError

    def rsample(self, outputs: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Draw an action that gradients can pass through, and give its log-probability."""
        raise NotImplementedError

    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, of `action`."""
        raise NotImplementedError

    def entropy(self, outputs: Tensor) -> Tensor:
        """The entropy of the distribution, in nats."""
        raise NotImplementedError

    def std(self, outputs: Tensor) -> Tensor:
        """The standard deviation, averaged over rows and actions, for the log."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, action: Tensor) -> Tensor:
        """What to minimise in order to imitate `action`: by default, minus `log_prob`."""
        return -self.log_prob(outputs, action)

    def start_with(self, std: float) -> None:
        """Set the standard deviation that exploration starts with, if the head has one."""

    def mirrored(self, mirror: Mirror) -> "Head":
        """Its symmetric form, whose code is that of the features joined to that of their mirror."""
        return MirrorMixture(self, mirror)


class LinearHead(Head, nn.Linear):
    """One linear layer that gives a block of outputs, one for each action, per entry of `signed`.

    Its symmetric form averages the outputs of both sides. In a mirror, a signed block such as a
    mean changes as an action does, and another, such as a deviation, only swaps left and right.
    """

    signed: ClassVar[tuple[bool, ...]] = (True,)

    def __init__(self, inputs: int, actions: int) -> None:
        nn.Linear.__init__(self, inputs, len(self.signed) * actions)
        self.reflect: Reflection | None = None
        with torch.no_grad():  # start near the neutral action
            self.weight *= 0.1
            self.bias.zero_()

    @override
    def forward(self, input: Tensor) -> Tensor:
        codes = (input,) if self.reflect is None else input.chunk(2, dim=-1)
        return self.combined([functional.linear(code, self.weight, self.bias) for code in codes])

    def combined(self, sides: Sequence[Tensor]) -> Tensor:
        """The outputs, from what the layer gave for the features and for any mirror of them."""
        return sides[0] if self.reflect is None else 0.5 * (sides[0] + self.reflect(sides[1]))

    @override
    def mirrored(self, mirror: Mirror) -> Head:
        unsigned = Mirror(mirror.index, (1.0,) * len(mirror.sign))
        self.reflect = Reflection(Mirror.joined(mirror if s else unsigned for s in self.signed))
        return self


class MirrorMixture(Head):
    """Makes any head symmetric: an equal mixture of it and its reflection, acting by their mean."""

    def __init__(self, inner: Head, mirror: Mirror) -> None:
        super().__init__()
        self.inner, self.reflect = inner, Reflection(mirror)

    @override
    def gives(self, name: str) -> bool:
        return self.inner.gives(name) and (name != "rsample" or self.inner.gives("log_prob"))

    @override
    def forward(self, code: Tensor) -> Tensor:
        return torch.cat([self.inner(side) for side in code.chunk(2, dim=-1)], dim=-1)

    @override
    def mode(self, outputs: Tensor) -> Tensor:
        own, other = map(self.inner.mode, outputs.chunk(2, dim=-1))
        return 0.5 * (own + self.reflect(other))

    @override
    def sample(self, outputs: Tensor, random: torch.Generator) -> Tensor:
        own, other = (self.inner.sample(side, random) for side in outputs.chunk(2, dim=-1))
        return self._either(own, other, random)

    @override
    def rsample(self, outputs: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        own, other = (self.inner.rsample(side, random)[0] for side in outputs.chunk(2, dim=-1))
        action = self._either(own, other, random)
        return action, self.log_prob(outputs, action)

    @override
    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        sides = map(self.inner.log_prob, outputs.chunk(2, dim=-1), (action, self.reflect(action)))
        return torch.logaddexp(*sides) - math.log(2)

    @override
    def entropy(self, outputs: Tensor) -> Tensor:
        """The mean of both sides' entropies, which is within ln 2 below the mixture's."""
        return 0.5 * torch.add(*map(self.inner.entropy, outputs.chunk(2, dim=-1)))

    @override
    def std(self, outputs: Tensor) -> Tensor:
        return 0.5 * torch.add(*map(self.inner.std, outputs.chunk(2, dim=-1)))

    @override
    def loss(self, outputs: Tensor, action: Tensor) -> Tensor:
        sides = map(self.inner.loss, outputs.chunk(2, dim=-1), (action, self.reflect(action)))
        return 0.5 * torch.add(*sides)

    @override
    def start_with(self, std: float) -> None:
        self.inner.start_with(std)

    def _either(self, own: Tensor, other: Tensor, random: torch.Generator) -> Tensor:
        coin = torch.rand((*own.shape[:-1], 1), generator=random, device=own.device)
        return torch.where(coin < 0.5, own, self.reflect(other))


class HeadSettings(Component):
    """The `head` config group. With the kind `auto`, the learner takes its usual head."""

    def build(self, inputs: int, action_map: ActionMap) -> Head:
        """Build a head from a code of `inputs` numbers to `action_map.size` actions."""
        raise NotImplementedError


AUTO = HeadSettings(kind="auto")

"""A head from outside Realward: each action is one of a few values (Tang and Agrawal, 2020)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import nn

from realward import registry
from realward_policies.heads import Head, HeadSettings


class BinnedHead(Head):
    """Its outputs are log-probabilities, (..., actions, bins), of evenly spaced values."""

    bounded = True

    def __init__(self, inputs, actions, bins):
        super().__init__()
        self.logits, self.shape = nn.Linear(inputs, actions * bins), (actions, bins)
        self.register_buffer("values", torch.linspace(-1, 1, bins), persistent=False)

    def forward(self, code):
        return self.logits(code).unflatten(-1, self.shape).log_softmax(dim=-1)

    def mode(self, outputs):
        return (outputs.exp() * self.values).sum(dim=-1)  # the mean, which has no jumps

    def sample(self, outputs, random):
        chosen = torch.multinomial(outputs.exp().flatten(0, -2), 1, generator=random)
        return self.values[chosen].view(outputs.shape[:-1])

    def log_prob(self, outputs, action):
        nearest = (action[..., None] - self.values).abs().argmin(dim=-1, keepdim=True)
        return outputs.gather(-1, nearest).sum(dim=(-2, -1))

    def entropy(self, outputs):
        return -(outputs.exp() * outputs).sum(dim=(-2, -1))


class BinnedSettings(HeadSettings):
    bins: Annotated[int, Field(ge=2)]

    def build(self, inputs, action_map):
        return BinnedHead(inputs, action_map.size, self.bins)


registry.register("head", "binned", BinnedSettings)

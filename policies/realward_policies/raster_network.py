"""A convolutional encoder for a picture that ends the feature vector, as in CaRL."""

import math
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.networks import ACTIVATIONS, ModelSettings, Normaliser, Widths, hidden_layers
from realward_policies.ranks import ALONE, Ranks


class RasterModelSettings(ModelSettings):
    picture: tuple[PositiveInt, PositiveInt, PositiveInt]  # layers, rows, columns
    channels: Widths
    kernels: list[Annotated[int, Field(ge=1, le=15)]]
    strides: list[Annotated[int, Field(ge=1, le=8)]]
    vector_hidden: Widths

    @model_validator(mode="after")
    def _one_of_each_per_layer(self) -> Self:
        if not len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError("channels, kernels and strides need one entry each for every layer")
        return self

    def layers(self, inputs: int) -> nn.Sequential:
        encoder = Encoder(self, self._vector_size(inputs))
        return nn.Sequential(encoder, *hidden_layers(encoder.size, self.hidden, self.activation))

    def normaliser(self, inputs: int) -> Normaliser:
        return VectorNormaliser(self._vector_size(inputs))

    def _vector_size(self, inputs: int) -> int:
        if (size := inputs - math.prod(self.picture)) < 1:
            raise InputError(
                f"model.picture={list(self.picture)} needs features.actor to end in a picture of "
                f"that shape, after other terms. It gives {inputs:,} values in all."
            )
        return size


class VectorNormaliser(Normaliser):
    """Leaves the picture alone: a scale for each pixel would undo what convolutions share."""

    def forward(self, value: Tensor) -> Tensor:
        size = len(self.mean)
        return torch.cat([super().forward(value[..., :size]), value[..., size:]], dim=-1)

    def update(self, rows: Tensor, least_share: float = 0.0, ranks: Ranks = ALONE) -> None:
        super().update(rows[:, : len(self.mean)], least_share, ranks)


class Encoder(nn.Module):
    def __init__(self, settings: RasterModelSettings, vector_size: int) -> None:
        super().__init__()
        self.picture, self.vector_size = settings.picture, vector_size
        self.vector = hidden_layers(vector_size, settings.vector_hidden, settings.activation)
        self.convolutions = nn.Sequential()
        depth, rows, columns = settings.picture
        for width, kernel, stride in zip(
            settings.channels, settings.kernels, settings.strides, strict=True
        ):
            if min(rows, columns) < kernel:
                raise InputError(
                    f"model.picture={list(settings.picture)} is too small for model.kernels and "
                    "model.strides. Use a larger picture or fewer layers."
                )
            rows, columns = ((side - kernel) // stride + 1 for side in (rows, columns))
            self.convolutions.append(nn.Conv2d(depth, width, kernel, stride))
            self.convolutions.append(nn.LayerNorm([width, rows, columns]))
            self.convolutions.append(ACTIVATIONS[settings.activation]())
            depth = width
        self.code_size = depth * rows * columns
        self.size = settings.vector_hidden[-1] + self.code_size

    def forward(self, features: Tensor) -> Tensor:
        pictures = features[..., self.vector_size :].reshape(-1, *self.picture)
        seen = self.convolutions(pictures).reshape(*features.shape[:-1], -1)
        return torch.cat([self.vector(features[..., : self.vector_size]), seen], dim=-1)

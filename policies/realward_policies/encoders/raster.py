"""A convolutional encoder for one image beside the feature vector, as in CaRL."""

from typing import Annotated, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.bounds import Widths
from realward_policies.encoders import Encoder, ModelSettings
from realward_policies.features import VECTOR, Shapes
from realward_policies.layers import ACTIVATIONS, mlp
from realward_sim.interfaces import Tensors


class RasterModelSettings(ModelSettings):
    """`model.kind=raster`: convolutions for the image, and hidden layers for it and the vector."""

    picture: tuple[PositiveInt, PositiveInt, PositiveInt]  # layers, rows, columns
    channels: Widths
    kernels: list[Annotated[int, Field(ge=1, le=15)]]
    strides: list[Annotated[int, Field(ge=1, le=8)]]
    vector_hidden: Widths
    takes_images = True

    @model_validator(mode="after")
    def _one_of_each_per_layer(self) -> Self:
        if not len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError("channels, kernels and strides need one entry each for every layer")
        return self

    @override
    def encoder(self, shapes: Shapes) -> "RasterEncoder":
        images = {name: shape for name, shape in shapes.items() if name != VECTOR}
        if list(images.values()) != [self.picture] or not shapes[VECTOR][0]:
            raise InputError(
                f"model.picture={list(self.picture)} needs features.actor to have one image of "
                f"that shape, and other terms beside it. It gives {dict(shapes)}."
            )
        return RasterEncoder(self, shapes[VECTOR][0], next(iter(images)))


class RasterEncoder(Encoder):
    """Encodes the feature called `image` and the vector apart, and then both together."""

    def __init__(self, settings: RasterModelSettings, vector_size: int, image: str) -> None:
        super().__init__()
        self.image, self.size = image, settings.hidden[-1]
        self.vector = mlp(vector_size, settings.vector_hidden, settings.activation)
        self.convolutions = nn.Sequential()
        depth, rows, columns = settings.picture
        for width, kernel, stride in zip(
            settings.channels, settings.kernels, settings.strides, strict=True
        ):
            if min(rows, columns) < kernel:
                raise InputError(
                    f"model.picture={list(settings.picture)} is too small for model.kernels and "
                    "model.strides. Use a larger image or fewer layers."
                )
            rows, columns = ((side - kernel) // stride + 1 for side in (rows, columns))
            self.convolutions.append(nn.Conv2d(depth, width, kernel, stride))
            self.convolutions.append(nn.LayerNorm([width, rows, columns]))
            self.convolutions.append(ACTIVATIONS[settings.activation]())
            depth = width
        self.image_code_size = depth * rows * columns
        joined = settings.vector_hidden[-1] + self.image_code_size
        self.layers = mlp(joined, settings.hidden, settings.activation)

    @override
    def forward(self, features: Tensors) -> Tensor:
        vector, images = features[VECTOR], features[self.image]
        image_code = self.convolutions(images.flatten(0, -4))
        return self.join(vector, image_code.reshape(*vector.shape[:-1], self.image_code_size))

    def join(self, vector: Tensor, image_code: Tensor) -> Tensor:
        """The code, from the normalised vector and the flattened output of `convolutions`."""
        return self.layers(torch.cat([self.vector(vector), image_code], dim=-1))

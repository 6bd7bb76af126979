"""What an encoder is, and the default one: hidden layers over the feature vector."""

from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor, nn
from typing_extensions import override

from realward_policies.bounds import Widths
from realward_policies.features import VECTOR, Shapes
from realward_policies.layers import Activation, mlp
from realward_sim.interfaces import Component, Tensors


class Encoder(nn.Module):
    """Maps normalised features, with any leading axes, to a code of shape (..., `size`)."""

    size: int


class MLPEncoder(Encoder):
    """Hidden layers over the feature vector."""

    def __init__(self, inputs: int, widths: list[int], activation: Activation) -> None:
        super().__init__()
        self.layers, self.size = mlp(inputs, widths, activation), widths[-1]

    @override
    def forward(self, features: Tensors) -> Tensor:
        return self.layers(features[VECTOR])


class ModelSettings(Component):
    """The `model` config group: an encoder, followed by a GRU if `recurrent_size` is not 0."""

    hidden: Widths
    activation: Activation
    recurrent_size: Annotated[int, Field(ge=0, le=8192)] = 0
    fixed_by_weights: ClassVar[tuple[str, ...]] = ()  # keys that give the outputs their meaning
    takes_images: ClassVar[bool] = False  # else images are flattened into the feature vector

    def encoder(self, shapes: Shapes) -> Encoder:
        """Build the encoder for features of these shapes, which have no batch axis."""
        return MLPEncoder(shapes[VECTOR][0], self.hidden, self.activation)

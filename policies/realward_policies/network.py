"""The second stage of a policy: a normaliser, an encoder, an optional GRU and a head."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.encoders import ModelSettings
from realward_policies.encoders.mlp import MLPEncoder
from realward_policies.features import VECTOR, Shapes
from realward_policies.heads import Head, LinearHead
from realward_policies.kernels.arithmetic import in_use
from realward_policies.kernels.rows import with_reflection
from realward_policies.layers import MLP, Normaliser, run_gru
from realward_sim.interfaces import Mirror, Tensors

_NONE = torch.empty(0)


class Network(nn.Module):
    """Maps features and a recurrent state of `hidden_size` to an action and the next state.

    Given `mirrors`, of the features and of the actions, it also encodes the mirrored features and
    its head combines the two. It is then symmetric, and each sample teaches both sides.
    """

    def __init__(
        self,
        model: ModelSettings,
        shapes: Shapes,
        make_head: Callable[[int], Head],
        mirrors: tuple[Mirror, Mirror] | None = None,
    ) -> None:
        super().__init__()
        self.normaliser = Normaliser(shapes[VECTOR][0], mirror=mirrors[0] if mirrors else None)
        self.encoder, recurrent = model.encoder(shapes), model.recurrent_size
        if not isinstance(getattr(self.encoder, "size", None), int):
            raise InputError(f"The encoder of model={model.kind} needs `size`, its code's width.")
        self.cell = nn.GRUCell(self.encoder.size, recurrent) if recurrent else None
        width, sides = recurrent or self.encoder.size, 2 if mirrors else 1
        if not isinstance(head := make_head(width), Head):
            raise InputError(
                f"A head must be a subclass of Head, and {type(head).__name__} is not."
            )
        self.head = head.mirrored(mirrors[1]) if mirrors else head
        self.hidden_size, self.code_size = sides * recurrent, sides * width

    @override
    def forward(self, features: Tensors, hidden: Tensor) -> tuple[Tensor, Tensor]:
        code, hidden = self.encode(features, hidden)
        return self.head.mode(self.head(code)), hidden

    def normalised(self, features: Tensors) -> dict[str, Tensor]:
        """Standardise the vector. A scale for each pixel would undo what convolutions share."""
        return {**features, VECTOR: self.normaliser(features[VECTOR])}

    def encode(self, features: Tensors, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """One step from unnormalised features: the head's input, and the next recurrent state."""
        sides = self._encode_sides(self.normalised(features))
        if self.cell is None:
            return _joined(sides), hidden
        hidden = _joined(list(map(self.cell, sides, hidden.chunk(len(sides), dim=1))))
        return hidden, hidden

    def unroll(self, normalised: Tensors, hidden: Tensor, ended: Tensor) -> Tensor:
        """The head's inputs for (steps, rows, ...) features. `ended` marks episodes' last steps."""
        sides = self._encode_sides(normalised)
        if self.cell is None:
            return _joined(sides)
        pairs = zip(sides, hidden.chunk(len(sides), dim=1), strict=True)
        return _joined([run_gru(self.cell, codes, first, ended) for codes, first in pairs])

    def outputs(self, normalised: Tensors, hidden: Tensor = _NONE, ended: Tensor = _NONE) -> Tensor:
        """The head's outputs for what `unroll` takes. Only a GRU needs more than the features."""
        head, reflect = self.head, self.normaliser.reflect
        if (
            in_use()
            and isinstance(head, LinearHead)
            and (layers := self._only_layers()) is not None
        ):
            vector = normalised[VECTOR]
            both = with_reflection(vector, reflect.index, reflect.sign) if reflect else vector
            if (sides := layers.fused(both, head)) is not None:
                return head.combined(sides.unbind() if reflect else [sides])
        return head(self.unroll(normalised, hidden, ended))

    def _only_layers(self) -> MLP | None:
        """The encoder's layers, if nothing else lies before the head's layer."""
        encoder, usual = self.encoder, type(self.head).forward is LinearHead.forward
        plain = usual and self.cell is None and type(encoder) is MLPEncoder
        return layers if plain and isinstance(layers := encoder.layers, MLP) else None

    def _encode_sides(self, normalised: Tensors) -> list[Tensor]:
        reflect = self.normaliser.reflect
        sides = [normalised, {VECTOR: reflect(normalised[VECTOR])}] if reflect else [normalised]
        return [self.encoder(side) for side in sides]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)

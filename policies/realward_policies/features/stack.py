"""Joins a table of feature terms into one dict of features with one memory."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError, suggest
from realward_policies.features.term import TERMS, Inputs, Term, rotation_form
from realward_sim.interfaces import EnvSpec, Mirror, Tensors

TermTable = dict[str, dict[str, Any] | None]
"""Options by entry name, in vector order. The name is the term's, unless the option `term` says
otherwise. An entry set to null is left out."""
Shapes = Mapping[str, tuple[int, ...]]
VECTOR = "vector"
"""Among features: all the terms that are not images, joined in order."""


class Features(nn.Module):
    """Computes features from channels: `VECTOR`, and with `keep_images` each image by its name.

    `shapes` has their shapes without the batch axis, and `size` counts all their numbers.
    """

    form: Tensor

    def __init__(
        self, spec: EnvSpec, table: TermTable, where: str = "features", keep_images: bool = False
    ) -> None:
        super().__init__()
        self._where, self._keep_images = where, keep_images
        self.terms = [
            _build_term(spec, name, options, where)
            for name, options in table.items()
            if options is not None
        ]
        self._names = [name for name in table if table[name] is not None]
        self._modules_of_terms = nn.ModuleList(self.terms)
        self.register_buffer("form", rotation_form(), persistent=False)
        read = {channel.name for term in self.terms for channel in term.reads}
        self.channels = tuple(channel for channel in spec.observations if channel.name in read)
        # Memory begins with a flag that tells an episode's first step from the later ones.
        self._sizes = [term.memory_size for term in self.terms]
        self.memory_size = sum(self._sizes) + 1 if any(self._sizes) else 0
        example = {
            c.name: torch.zeros(1, *c.shape, dtype=getattr(torch, c.dtype)) for c in self.channels
        }
        try:
            features, _ = self(example, torch.zeros(1, self.memory_size))
        except (IndexError, RuntimeError) as error:
            raise InputError(
                f"A term of {where} was given a channel of the wrong shape: {error}"
            ) from None
        self.shapes = {name: tuple(value.shape[1:]) for name, value in features.items()}
        self.size = flattened(features).shape[1]

    def mirror(self) -> Mirror:
        """How the vector reflects left to right. Raises InputError for a term that cannot."""
        for name, term in zip(self._names, self.terms, strict=True):
            if term.mirror is None or name in self.shapes.keys() - {VECTOR}:
                raise InputError(
                    f"{self._where}.{name} has no mirror image. Set features.symmetric=false."
                )
        return Mirror.joined(term.mirror for term in self.terms if term.mirror)

    @override
    def forward(self, channels: Tensors, memory: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The features, and each term's memory, to be completed by `remember`."""
        declared = {channel.name: channels[channel.name] for channel in self.channels}
        inputs = Inputs(declared, memory[:, :1], self.form)
        parts, images, pending, start = [], {}, [], 1
        for name, term, size in zip(self._names, self.terms, self._sizes, strict=True):
            part, kept = term.forward(inputs, memory[:, start : start + size])
            if part.dim() == 4 and self._keep_images:
                images[name] = part
            else:
                parts.append(part.flatten(1))
            pending.append(kept)
            start += size
        return {VECTOR: torch.cat(parts, dim=1) if parts else memory[:, :0], **images}, pending

    def remember(self, pending: list[Tensor], action: Tensor) -> Tensor:
        """The next step's memory, given the action that was really applied."""
        if not self.memory_size:
            return action[:, :0]
        kept = [
            term.remember(memory, action)
            for term, memory in zip(self.terms, pending, strict=True)
            if term.memory_size
        ]
        return torch.cat([torch.ones_like(action[:, :1]), *kept], dim=1)


def flattened(features: Tensors) -> Tensor:
    """All the features as one (batch, n) tensor: the vector, and then any images."""
    if len(features) == 1:
        return features[VECTOR]
    return torch.cat([value.flatten(1) for value in features.values()], dim=1)


def _build_term(spec: EnvSpec, name: str, options: dict[str, Any], where: str) -> Term:
    arguments = dict(options)
    kind = str(arguments.pop("term", name))
    if kind not in TERMS:
        raise InputError(f"{where}.{name}: there is no term {kind!r}. {suggest(kind, TERMS)}")
    try:
        return TERMS[kind](spec, **arguments)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}.{name}.{first['loc'][0]}: {first['msg']}.") from None
    except InputError as error:
        raise InputError(f"{where}.{name}: {error}") from None

"""A batch is a dict of named columns, whichever source it comes from."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from realward_policies.features import VECTOR
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.graphs import HOST

Batch = dict[str, Tensor]
ACTOR = "actor_input"
"""The column of the actor's feature vector. An image called NAME is in `actor_input/NAME`."""


def column_of(feature: str, prefix: str = "") -> str:
    """The name of the column that holds one of the actor's features."""
    return prefix + (ACTOR if feature == VECTOR else f"{ACTOR}/{feature}")


def as_columns(features: Tensors, prefix: str = "") -> Batch:
    """The actor's features as columns of a batch."""
    return {column_of(name, prefix): value for name, value in features.items()}


def features_in(batch: Batch, prefix: str = "") -> dict[str, Tensor]:
    """The actor's features in a batch. Those of the next state have the prefix `next_`."""
    start = f"{prefix}{ACTOR}/"
    images = {name.removeprefix(start): v for name, v in batch.items() if name.startswith(start)}
    return {VECTOR: batch[prefix + ACTOR], **images}


def joined(parts: Sequence[Tensors], join: Callable[[list[Tensor]], Tensor] = torch.cat) -> Batch:
    """Join batches column by column: end to end, or along a new axis with `torch.stack`."""
    return {name: join([part[name] for part in parts]) for name in parts[0]}


def copied_to_host(columns: Batch) -> Batch:
    """The columns on the CPU. From a GPU they come in one copy, and so with one wait."""
    if all(value.device == HOST for value in columns.values()):
        return columns
    dense = (value.clone(memory_format=torch.contiguous_format) for value in columns.values())
    parts = [value.view(-1).view(torch.uint8) for value in dense]
    copies = torch.cat(parts).cpu().split([len(part) for part in parts])
    return {
        name: copy.clone().view(value.dtype).view(value.shape)  # a clone is aligned
        for (name, value), copy in zip(columns.items(), copies, strict=True)
    }

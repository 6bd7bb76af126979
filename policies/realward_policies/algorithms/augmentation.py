"""Random shifts and turns of a batch of pictures."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def augmented(pictures: Tensor, shift: int, degrees: float, random: torch.Generator) -> Tensor:
    """The batch is either shifted by whole pixels or turned, each picture by an amount of its own.

    The edges run on into the space that is left.
    """
    count, device = len(pictures), pictures.device
    if degrees and (not shift or torch.rand((), generator=random, device=device) < 0.5):
        shares = 2 * torch.rand(count, generator=random, device=device) - 1
        return turned(pictures, math.radians(degrees) * shares)
    if not shift:
        return pictures
    return shifted(
        pictures, torch.randint(-shift, shift + 1, (count, 2), generator=random, device=device)
    )


def shifted(pictures: Tensor, by: Tensor) -> Tensor:
    """`by` holds the pixels down and to the right, for each picture."""
    rows, columns = (
        (torch.arange(side, device=by.device) - by[:, axis, None]).clamp(0, side - 1)
        for axis, side in enumerate(pictures.shape[2:])
    )
    sources = (rows[:, :, None] * pictures.shape[3] + columns[:, None]).flatten(1)[:, None]
    return (
        pictures.flatten(2).gather(2, sources.expand(-1, pictures.shape[1], -1)).view_as(pictures)
    )


def turned(pictures: Tensor, angles: Tensor) -> Tensor:
    """Anticlockwise about the middle, in rad."""
    aspect = pictures.shape[2] / pictures.shape[3]
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    matrices = torch.stack([cos, -sin * aspect, zero, sin / aspect, cos, zero], dim=1)
    grid = functional.affine_grid(matrices.view(-1, 2, 3), list(pictures.shape), False)
    return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)

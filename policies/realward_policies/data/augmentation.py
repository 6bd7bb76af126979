"""Random shifts and turns of a batch of images."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from realward_sim.interfaces.graphs import HOST


def augmented(images: Tensor, shift: int, degrees: float, random: torch.Generator) -> Tensor:
    """Either shift a batch of images by whole pixels or rotate it, each by its own amount.

    The edge pixels fill the space that is left.
    """
    count, device = len(images), images.device
    if degrees and shift:
        turns = torch.rand((), generator=random, device=device) < 0.5
        if device != HOST:  # doing both costs a GPU less than waiting for the coin
            both = augmented(images, 0, degrees, random), augmented(images, shift, 0, random)
            return torch.where(turns, *both)
        shift, degrees = (0, degrees) if turns else (shift, 0)
    if degrees:
        shares = 2 * torch.rand(count, generator=random, device=device) - 1
        return turned(images, math.radians(degrees) * shares)
    if not shift:
        return images
    return shifted(
        images, torch.randint(-shift, shift + 1, (count, 2), generator=random, device=device)
    )


def shifted(images: Tensor, by: Tensor) -> Tensor:
    """Shift each image by its row of `by`: pixels down, and pixels to the right."""
    rows, columns = (
        (torch.arange(side, device=by.device) - by[:, axis, None]).clamp(0, side - 1)
        for axis, side in enumerate(images.shape[2:])
    )
    sources = (rows[:, :, None] * images.shape[3] + columns[:, None]).flatten(1)[:, None]
    return images.flatten(2).gather(2, sources.expand(-1, images.shape[1], -1)).view_as(images)


def turned(images: Tensor, angles: Tensor) -> Tensor:
    """Rotate each image anticlockwise about its middle, by its angle in rad."""
    aspect = images.shape[2] / images.shape[3]
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    matrices = torch.stack([cos, -sin * aspect, zero, sin / aspect, cos, zero], dim=1)
    grid = functional.affine_grid(matrices.view(-1, 2, 3), list(images.shape), False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

"""A car's channels as one row for each scene: each array in a request costs the trainer time."""

import torch

from realward_hardware.channels import Array
from realward_hardware.robots.car import INPUTS
from realward_sim.interfaces import Tensors

SCENE = "scene"


def packed(scenes: Tensors) -> Tensors:
    return {SCENE: torch.cat([scenes[c.name].flatten(1).float() for c in INPUTS], dim=1)}


def unpacked(rows: Array) -> Tensors:
    parts = torch.from_numpy(rows).split([channel.size for channel in INPUTS], dim=1)
    return {
        c.name: part.unflatten(1, c.shape).to(getattr(torch, c.dtype))
        for c, part in zip(INPUTS, parts, strict=True)
    }

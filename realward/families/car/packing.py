"""A car's channels as one row for each scene: each array in a request costs the trainer time."""

import torch

from realward_hardware.channels import Array
from realward_hardware.robots.car import INPUTS
from realward_policies.features import scene
from realward_sim.interfaces import Tensors

SCENE = "scene"


def packed(scenes: Tensors) -> Tensors:
    """Each scene's channels as one row."""
    return {SCENE: scene.packed(scenes)}


def unpacked(rows: Array) -> Tensors:
    """The channels of packed scenes, in their own shapes and types."""
    parts = scene.unpacked(torch.from_numpy(rows))
    return {c.name: parts[c.name].to(getattr(torch, c.dtype)) for c in INPUTS}

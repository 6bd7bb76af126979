"""Checks on a checkpoint's state. Kernels do not check their indices, so these come first."""

from collections.abc import Mapping
from typing import Any

import torch

from realward_hardware.errors import InputError


class StateError(InputError):
    """Saved state does not fit what it was to be loaded into. Nothing has been loaded."""


def require_like(saved: Any, own: Any, name: str = "") -> None:
    """Raise StateError unless `saved` has the names, shapes and dtypes of the state `own`."""
    if isinstance(own, Mapping) and isinstance(saved, Mapping):
        for key in {**own, **saved}:
            inner = f"{name}.{key}".lstrip(".")
            if key not in saved or key not in own:
                raise StateError(f"{inner} is {'missing' if key in own else 'unknown'}")
            require_like(saved[key], own[key], inner)
    elif _kind(saved) != _kind(own):
        raise StateError(f"{name or 'the state'} is {_kind(saved)}, and should be {_kind(own)}")


def require_within(name: str, values: torch.Tensor, low: Any, high: Any) -> None:
    """Raise StateError for NaN or a value beyond the two ends, each of which may be a tensor."""
    if not (inside := (values >= low) & (values <= high)).all():
        raise StateError(f"{name} has the value {values[~inside][0].item():g}, out of its range")


def _kind(node: Any) -> str:
    if isinstance(node, torch.Tensor):
        return f"{str(node.dtype).removeprefix('torch.')} of shape {list(node.shape)}"
    return "a table" if isinstance(node, Mapping) else "a plain value"

"""The layout of a quadrotor's memory, and a store for it that suits vector lanes.

The layouts are those of the Warp structs of the same names, and of the C structs in `episodes.h`.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import torch
from torch import Tensor

from realward_sim.interfaces.native import by_column

Layout = Mapping[str, Any]
"""By member: `float`, `int`, the length of a vector of floats, or another layout."""

BODY = {"position": 3, "orientation": 4, "velocity": 3, "angular_velocity": 3}
AIRFRAME = {
    "mass": float,
    "inertia": 3,
    **dict.fromkeys(("arm", "torque_per_thrust", "max_thrust", "idle_share"), float),
    **dict.fromkeys(("linear_share", "lag_up", "lag_down", "delay"), float),
    "drag": 2,
    "thrust_gain": 4,
}
VEHICLE = {"body": BODY, "rotor_speed": 4, "airframe": AIRFRAME, "force": 3, "torque": 3}
PATH = {"amplitude": 3, "frequency": 3, "phase": 3, "ramp_seconds": float}
WORLD = {
    "vehicle": VEHICLE,
    "path": PATH,
    "target": {"position": 3, "velocity": 3, "acceleration": 3},
    "last_command": 4,
    **dict.fromkeys(("step", "step_limit", "random_stream", "random_draws"), int),
}
_SENSED = {"position": 3, "linear_velocity": 3, "orientation": 4, "angular_velocity": 3}
OBSERVATION = {
    **_SENSED,
    **{f"target_{name}": 3 for name in ("position", "velocity", "acceleration")},
    **{f"true_{name}": size for name, size in _SENSED.items()},
    **{"rotor_speed": 4, "disturbance_force": 3, "disturbance_torque": 3, "airframe": 12},
}
INCIDENT = {"happened": int, "before": WORLD, "rotor_thrust": 4}


class Table(Protocol):
    """One struct for each world: `Columns`, or Warp's `Records`."""

    words: Tensor  # (worlds, words)
    integers: Tensor  # the same memory; copies keep every bit

    def __getitem__(self, path: str) -> Tensor:
        """Return a live view of one member in every world, as `table["body.position"]`."""

    def to_json(self, world: int) -> dict[str, Any]:
        """Return one world's members by name, as text because JSON has no NaN."""


class Columns:
    """A `Table` that keeps each word of all the worlds together."""

    def __init__(self, layout: Layout, worlds: int, device: torch.device) -> None:
        self._layout = layout
        self._places = {path: place for path, *place in _members(layout, "", 0)}
        self.words = by_column(worlds, _size(layout), device)
        self.integers = self.words.view(torch.int32)

    def __getitem__(self, path: str) -> Tensor:
        """Return a live view of one member in every world, as `table["body.position"]`."""
        start, kind = self._places[path]
        if kind in (float, int):
            return (self.integers if kind is int else self.words)[:, start]
        return self.words[:, start : start + _size(kind)]

    def to_json(self, world: int) -> dict[str, Any]:
        """Return one world's members by name, as text because JSON has no NaN."""

        def describe(kind: Any, prefix: str) -> Any:
            if isinstance(kind, Mapping):
                return {name: describe(part, f"{prefix}{name}.") for name, part in kind.items()}
            return str(self[prefix[:-1]][world].cpu().numpy())

        return dict(describe(self._layout, ""))


def split(words: Tensor, layout: Layout) -> dict[str, Tensor]:
    """Return the (worlds, n) parts of `words`, for a layout of floats."""
    return dict(zip(layout, words.split([*map(_size, layout.values())], dim=1), strict=True))


def _size(kind: Any) -> int:
    if isinstance(kind, Mapping):
        return sum(map(_size, kind.values()))
    return kind if isinstance(kind, int) else 1


def _members(layout: Layout, prefix: str, start: int) -> Iterator[tuple[str, int, Any]]:
    for name, kind in layout.items():
        yield prefix + name, start, kind
        if isinstance(kind, Mapping):
            yield from _members(kind, f"{prefix}{name}.", start)
        start += _size(kind)

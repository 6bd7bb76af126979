"""Channels: the named, unit-carrying tensors that enter and leave a policy."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from realward_hardware.errors import InputError

Array = NDArray[Any]
Values = Mapping[str, Array]
"""One robot's values by channel name, with no batch dimension."""

STATE, NEXT_STATE = "state", "next_state"
DTYPES = ("float32", "uint8", "int64", "bool")
_PER_ELEMENT = ("low", "high", "default", "stiffness", "damping")


@dataclass(frozen=True)
class Channel:
    """A named input or output of a policy, with its shape, unit and limits.

    Each tuple but `shape` is empty, or has an entry for each element of the last axis.
    """

    name: str
    shape: tuple[int, ...]
    unit: str = ""
    dtype: str = "float32"
    labels: tuple[str, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    default: tuple[float, ...] = ()
    stiffness: tuple[float, ...] = ()  # N m/rad
    damping: tuple[float, ...] = ()  # N m s/rad

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InputError(f"Channel {self.name!r} {problem}.")

    def _problem(self) -> str | None:
        # Names become ONNX inputs and C struct members.
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name) or self.name in (STATE, NEXT_STATE):
            return f"needs a lower-case identifier other than {STATE} or {NEXT_STATE} as its name"
        if self.dtype not in DTYPES:
            return f"has dtype {self.dtype!r}, which is none of {', '.join(DTYPES)}"
        if not self.shape or not all(type(size) is int and size > 0 for size in self.shape):
            return f"has the impossible shape {self.shape}"
        for field in ("labels", *_PER_ELEMENT):
            if len(getattr(self, field)) not in (0, self.shape[-1]):
                return f"needs {self.shape[-1]} entries in {field}"
        if len(set(self.labels)) != len(self.labels):
            return "repeats a label"
        if not all(math.isfinite(x) for field in _PER_ELEMENT for x in getattr(self, field)):
            return "has a limit, default or gain that is not finite"
        if len(self.low) != len(self.high) or np.any(np.greater(self.low, self.high)):
            return "needs limits with low <= high"
        return None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def clip(self, value: Array) -> Array:
        """`value` in the channel's dtype, clipped to its limits if it has any. NaN stays NaN."""
        if self.low:
            value = np.minimum(np.maximum(value, self._limits[0]), self._limits[1])
        return np.asarray(value, dtype=self.dtype)

    @functools.cached_property
    def _limits(self) -> tuple[Array, Array]:
        return np.array(self.low), np.array(self.high)

    def to_json(self) -> dict[str, Any]:
        """The fields as a manifest stores them, without the empty ones."""
        fields = dataclasses.asdict(self)
        return {k: list(v) if isinstance(v, tuple) else v for k, v in fields.items() if v != ()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Channel":
        """The channel that `to_json` gave `data` for."""
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        return cls(**fields)


def require_channels(wanted: Iterable[Channel], offered: Iterable[Channel], offerer: str) -> None:
    """Raise InputError unless each wanted channel is offered, with the same layout and unit.

    `offerer` names the source of `offered` in the message.
    """
    by_name = {channel.name: channel for channel in offered}
    for channel in wanted:
        if channel.name not in by_name:
            raise InputError(
                f"The policy uses the channel {channel.name!r}, which {offerer} cannot supply. "
                f"It has: {', '.join(by_name)}."
            )
        for field in ("shape", "dtype", "unit", "labels"):
            ours, theirs = getattr(channel, field), getattr(by_name[channel.name], field)
            if ours != theirs:
                raise InputError(
                    f"The policy's channel {channel.name!r} has {field} {ours!r}, "
                    f"but that of {offerer} has {theirs!r}."
                )

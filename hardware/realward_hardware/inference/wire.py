"""Messages between the service and a model: two lengths, JSON, then the arrays' raw bytes."""

import json
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from realward_hardware.errors import RealwardError

Payload = Mapping[str, Any]
"""Values by name: arrays of numbers, bytes, or whatever JSON holds."""

Entry = Payload | str
"""A payload, or the reason why there is none."""

MAX_TEXT_BYTES, MAX_ARRAY_BYTES = 16 * 2**20, 256 * 2**20
_LENGTHS = struct.Struct("<II")
_NUMBER_KINDS = "biuf"
_BYTES = "bytes"


class WireError(RealwardError):
    """A message cannot be written or read."""


def encode(entries: Sequence[Entry]) -> bytes:
    """Serialise a batch as one message. Raises WireError if it is unsupported or too large."""
    blocks: list[bytes] = []
    try:
        text = json.dumps([_describe(entry, blocks) for entry in entries]).encode()
    except (AttributeError, TypeError, ValueError) as error:
        raise WireError(f"a payload holds only named arrays, text and numbers ({error})") from None
    lengths = len(text), sum(map(len, blocks))
    _require_small(*lengths)
    return b"".join([_LENGTHS.pack(*lengths), text, *blocks])


def decode(read: Callable[[int], bytearray]) -> list[Entry]:
    """Read the next message. `read(n)` must return exactly n bytes, or raise."""
    text_size, array_size = _LENGTHS.unpack(read(_LENGTHS.size))
    _require_small(text_size, array_size)
    text, rest = read(text_size), memoryview(read(array_size))
    entries: list[Entry] = []
    try:
        for described in json.loads(text):
            if isinstance(described, str):
                entries.append(described)
                continue
            payload = dict(described["values"])
            for name, (dtype, shape) in described["arrays"].items():
                payload[name], rest = _take(rest, dtype, shape)
            entries.append(payload)
    except Exception as error:  # JSON and NumPy have many kinds between them
        raise WireError(f"a message is malformed ({error})") from None
    return entries


def _describe(entry: Entry, blocks: list[bytes]) -> Any:
    if isinstance(entry, str):
        return entry
    values, arrays = {}, {}
    for name, value in entry.items():
        if isinstance(value, bytes):
            arrays[name] = (_BYTES, [len(value)])
            blocks.append(value)
        elif isinstance(value, np.ndarray):
            if value.dtype.kind not in _NUMBER_KINDS:
                raise TypeError(f"{name} is an array of {value.dtype}")
            arrays[name] = (value.dtype.str, list(value.shape))
            blocks.append(value.tobytes())
        else:
            values[name] = value.item() if isinstance(value, np.generic) else value
    return {"values": values, "arrays": arrays}


def _take(data: memoryview, dtype: str, shape: list[int]) -> tuple[Any, memoryview]:
    kind = np.dtype("u1" if dtype == _BYTES else dtype)
    size = math.prod(map(int, shape)) * kind.itemsize
    if kind.kind not in _NUMBER_KINDS or min(shape, default=0) < 0 or size > len(data):
        raise ValueError(f"no array of {dtype} has the shape {shape} in {len(data)} bytes")
    array = np.frombuffer(data[:size], kind).reshape(shape)
    if dtype == _BYTES:
        return array.tobytes(), data[size:]
    return np.require(array, requirements="A"), data[size:]


def _require_small(text_size: int, array_size: int) -> None:
    if text_size > MAX_TEXT_BYTES or array_size > MAX_ARRAY_BYTES:
        raise WireError(
            f"a batch holds at most {MAX_TEXT_BYTES >> 20} MiB of text and "
            f"{MAX_ARRAY_BYTES >> 20} MiB of arrays, not {text_size} and {array_size} bytes"
        )

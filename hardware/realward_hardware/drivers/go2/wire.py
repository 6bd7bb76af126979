"""The DDS types of Unitree's messages.

Cyclone's Python serialiser walks a LowState field by field, which is too slow for a control loop.
The two large messages are fixed in size, so they are packed by one shuffle of bytes instead.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from cyclonedds.idl import make_idl_struct, types

from realward_hardware.channels import Array
from realward_hardware.drivers.go2.messages import LOW_CMD, LOW_STATE, raw_bytes

CDR_LITTLE_ENDIAN = b"\x00\x01\x00\x00"
# Cyclone 0.10, which Unitree uses, announces uint8 as an octet. Cyclone 11 has a uint8 of its own,
# and a peer on 0.10 crashes when it hears of that one.
OCTET = getattr(types, "byte", types.uint8)


def _declare(package: str, name: str, fields: dict[str, Any]) -> Any:
    return make_idl_struct(f"{name}_", f"{package}.msg.dds_.{name}_", fields, dataclassify=True)


def idl_type(dtype: np.dtype[Any]) -> Any:
    """Return the Cyclone IDL type with the same fields as a NumPy dtype."""
    if dtype.subdtype:
        return types.array[idl_type(dtype.base), dtype.shape[0]]
    if dtype.names and dtype.metadata:
        fields = {name: idl_type(dtype[name]) for name in dtype.names}
        return _declare("unitree_go", dtype.metadata["name"], fields)
    return OCTET if dtype == np.uint8 else getattr(types, dtype.name)


def _scalars(dtype: np.dtype[Any], start: int = 0) -> Iterator[tuple[int, int]]:
    """The offset in memory and the size of each number, in the order of declaration."""
    if dtype.subdtype:
        for index in range(dtype.shape[0]):
            yield from _scalars(dtype.base, start + index * dtype.base.itemsize)
    elif dtype.fields:
        for field, offset, *_ in dtype.fields.values():
            yield from _scalars(field, start + offset)
    else:
        yield start, dtype.itemsize


class Codec:
    """Converts a C struct to CDR and back.

    CDR aligns each number to its own size; C also aligns each struct to its largest number.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        in_memory, on_wire, end = list[int](), list[int](), 0
        for offset, size in _scalars(dtype):
            end += -end % size
            in_memory += range(offset, offset + size)
            on_wire += range(end, end + size)
            end += size
        self._dtype, self._size = dtype, len(CDR_LITTLE_ENDIAN) + end
        self._in_memory = np.array(in_memory)
        self._on_wire = np.array(on_wire) + len(CDR_LITTLE_ENDIAN)

    def pack(self, message: Array) -> bytes:
        """Return a record as little-endian CDR, with its header."""
        wire = np.zeros(self._size, np.uint8)
        wire[1] = CDR_LITTLE_ENDIAN[1]
        wire[self._on_wire] = raw_bytes(message)[self._in_memory]
        return wire.tobytes()

    def unpack(self, wire: bytes) -> Array | None:
        """Return the record, or None for bytes that are too few or in another encoding."""
        if len(wire) < self._size or wire[:2] != CDR_LITTLE_ENDIAN[:2]:
            return None
        message = np.zeros((), self._dtype)
        raw_bytes(message)[self._in_memory] = np.frombuffer(wire, np.uint8)[self._on_wire]
        return message


def _record_type(dtype: np.dtype[Any]) -> Any:
    """A DDS type whose samples are made from, and carry, one NumPy `record`."""
    kind, codec = idl_type(dtype), Codec(dtype)
    kind.__init__ = lambda sample, record: setattr(sample, "record", record)
    kind.serialize = lambda sample, *_, **__: codec.pack(sample.record)
    kind.deserialize = staticmethod(lambda wire, *_, **__: kind(codec.unpack(wire)))
    kind.deserialize_key = staticmethod(lambda *_, **__: kind(None))
    return kind


LowCmd, LowState = _record_type(LOW_CMD), _record_type(LOW_STATE)


def _api(name: str, **fields: Any) -> Any:
    return _declare("unitree_api", name, fields)


_BYTES = types.sequence[OCTET]
Identity = _api("RequestIdentity", id=types.int64, api_id=types.int64)
Lease = _api("RequestLease", id=types.int64)
RequestPolicy = _api("RequestPolicy", priority=types.int32, noreply=bool)
RequestHeader = _api("RequestHeader", identity=Identity, lease=Lease, policy=RequestPolicy)
Request = _api("Request", header=RequestHeader, parameter=str, binary=_BYTES)
ResponseStatus = _api("ResponseStatus", code=types.int32)
ResponseHeader = _api("ResponseHeader", identity=Identity, status=ResponseStatus)
Response = _api("Response", header=ResponseHeader, data=str, binary=_BYTES)

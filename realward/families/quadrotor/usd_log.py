"""The binary log of a Crazyflie's micro-SD deck."""

import re
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from realward.identification.log import Log
from realward.identification.readers import column_map
from realward.identification.readers.column_map import TIME, ColumnMap, key_of
from realward_hardware.channels import Array
from realward_hardware.errors import InputError

MAGIC = b"\xbc"
STAMPS = {1: ("<u4", 1e-3), 2: ("<u8", 1e-6)}  # by version: the type, and its unit in s
TYPES = dict(zip("bBhHiIlLqQefd", "i1 u1 i2 u2 i4 u4 i4 u4 i8 u8 f2 f4 f8".split(), strict=True))  # noqa: SIM905
_ESTIMATE = "stateEstimate.{}"
STANDARD = {
    "linear_acceleration": ("acc.x acc.y acc.z", "g"),
    "angular_velocity": ("gyro.x gyro.y gyro.z", "deg/s"),
    "motor_pwm": ("motor.m1 motor.m2 motor.m3 motor.m4", "uint16"),
    "battery_voltage": ("pm.vbat", "V"),
    "position": (" ".join(map(_ESTIMATE.format, "xyz")), "m"),
    "linear_velocity": (" ".join(map(_ESTIMATE.format, ("vx", "vy", "vz"))), "m/s"),
    "orientation": (" ".join(map(_ESTIMATE.format, ("qw", "qx", "qy", "qz"))), "1"),
}


@dataclass
class _Event:
    names: list[str]
    layout: np.dtype[np.void]  # the stamp, and then the variables
    records: bytearray = field(default_factory=bytearray)


def read(path: Path, columns: ColumnMap | None) -> Log:
    """Read the log by a column map, or else by the firmware's usual variables."""
    content = path.read_bytes()
    try:
        version, events, offset = _header(content)
    except (struct.error, ValueError):
        raise InputError("it starts as a uSD log, but its header is cut off or damaged") from None
    sealed = zlib.crc32(content[:-4]) == int.from_bytes(content[-4:], "little")
    body = content[: -4 if sealed else None]
    left = _split(body, offset, events)
    if not sealed and left == 4:
        raise InputError("it is damaged: its checksum does not match")

    tables = [(e.names, np.frombuffer(e.records, e.layout)) for e in events.values()]
    present = [name for names, _ in tables for name in names]
    keys = set(map(key_of, present))
    standard = column_map.layout(**STANDARD)
    columns = columns or {
        name: entry for name, entry in standard.items() if keys & set(map(key_of, entry.columns))
    }
    columns = {name: entry for name, entry in columns.items() if name != TIME}
    column_map.require_columns(columns, present, "variable")
    signals = {}
    for name, entry in columns.items():
        wanted = set(map(key_of, entry.columns))
        holders = [table for table in tables if wanted <= set(map(key_of, table[0]))]
        if not holders:
            raise InputError(f"no one event has all the variables of {name}")
        names, rows = max(holders, key=lambda table: len(table[1]))
        with np.errstate(invalid="ignore"):  # a signalling NaN
            found: dict[str, Array] = {
                key_of(text): rows[f"f{index}"].astype(float) for index, text in enumerate(names, 1)
            }
        signals[name] = entry.signal(name, rows["f0"] * STAMPS[version][1], found)
    note = "The uSD log has no checksum, as after a loss of power. Its records are unchecked."
    return Log(str(path), signals, notes=[] if sealed else [note])


def _header(content: bytes) -> tuple[int, dict[int, _Event], int]:
    version, count = struct.unpack_from("<HH", content, 1)
    if version not in STAMPS:
        raise InputError(f"it is a uSD log of version {version}, and only 1 and 2 are known")
    events, offset = {}, 5
    for _ in range(count):
        (number,) = struct.unpack_from("<H", content, offset)
        offset = content.index(0, offset + 2) + 1  # past the event's name
        (variables,) = struct.unpack_from("<H", content, offset)
        offset, names, types = offset + 2, [], [STAMPS[version][0]]
        for _ in range(variables):
            end = content.index(0, offset)
            described = re.fullmatch(r"(.+)\((.)\)", content[offset:end].decode())
            if not described or described[2] not in TYPES:
                raise ValueError
            names.append(described[1])
            types.append("<" + TYPES[described[2]])
            offset = end + 1
        events[number] = _Event(names, np.dtype([(f"f{i}", t) for i, t in enumerate(types)]))
    return version, events, offset


def _split(body: bytes, offset: int, events: dict[int, _Event]) -> int:
    """Gives each event its records. Returns the number of bytes after the last whole one."""
    while (left := len(body) - offset) > 4:
        event = events.get(int.from_bytes(body[offset : offset + 2], "little"))
        if event is None:
            raise InputError(f"it is damaged: the record at byte {offset:,} is of no known event")
        if left < 2 + event.layout.itemsize:
            break
        event.records += body[offset + 2 : offset + 2 + event.layout.itemsize]
        offset += 2 + event.layout.itemsize
    return left

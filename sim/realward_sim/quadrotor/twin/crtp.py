"""The firmware's side of CRTP, as far as cflib's connection, logging and setpoints need it.

A packet is a header byte (port in the high four bits, channel in the low two) and up to 30 bytes.
"""

import ctypes
import errno
import math
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from realward_sim.quadrotor.twin.board import TARGETS, Board, Variable

PARAM, COMMANDER, MEMORY, LOG, SETPOINT, SUPERVISOR, PLATFORM, LINK = 2, 3, 4, 5, 7, 9, 13, 15
PROTOCOL_VERSION = 12
MAX_LOG_BYTES = 26
READ_ONLY = 0x40
_LOG_FORMATS = {1: "B", 2: "H", 3: "I", 4: "b", 5: "h", 6: "i", 7: "f", 8: "e"}


def packet(port: int, channel: int, data: bytes) -> bytes:
    """Prefix data with the CRTP header for a port and channel."""
    return bytes([port << 4 | channel]) + data


@dataclass
class _Block:
    variables: list[tuple[str, Variable]] = field(default_factory=list)  # each with its format
    period: int = 0  # ms; 0 until started
    due: int = 0

    def values(self) -> bytes:
        return b"".join(_packed(code, variable.cell.value) for code, variable in self.variables)


def _packed(code: str, value: float) -> bytes:
    if code == "e" and abs(value) > 65504:  # too large for a half float
        value = math.copysign(math.inf, value)
    return struct.pack("<" + code, value)


class Crtp:
    """A board's CRTP server; `heard` counts the control packets and the malformed ones."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._parameters, self._logs = list(board.parameters.values()), list(board.logs.values())
        self._blocks: dict[int, _Block] = {}
        self.heard: Counter[str] = Counter()

    def answer(self, request: bytes) -> bytes | None:
        """Handle one packet, and return the reply if it has one."""
        try:
            port, channel = request[0] >> 4, request[0] & 3
            reply = self._handle(port, channel, request[1:])
        except (LookupError, ValueError, struct.error):
            self.heard["malformed"] += 1
            return None
        return None if reply is None else packet(port, channel, reply)

    def log_packets(self) -> Iterator[bytes]:
        """Yield a packet for each started log block that is due."""
        now = self._board.clock.value
        for number, block in self._blocks.items():
            if block.period and now >= block.due:
                block.due = max(block.due + block.period, now)
                stamp = (now & 0xFFFFFF).to_bytes(3, "little")
                yield packet(LOG, 2, bytes([number]) + stamp + block.values())

    def _handle(self, port: int, channel: int, data: bytes) -> bytes | None:
        if port == LINK:
            return b"Bitcraze Crazyflie" if channel == 1 else data  # else an echo
        if (port, channel, data) == (PLATFORM, 1, b"\0"):
            return bytes([0, PROTOCOL_VERSION])
        if (port, channel, data) == (MEMORY, 0, b"\1"):
            return b"\1\0"  # it has no memories
        if port in (PARAM, LOG) and channel == 0:
            return _contents(self._board.logs if port == LOG else self._board.parameters, data)
        if port == PARAM and channel in (1, 2):
            return self._parameter(data, write=channel == 2)
        if (port, channel) == (LOG, 1):
            number = data[1] if len(data) > 1 else 0
            return bytes([data[0], number, self._log_command(data[0], number, data[2:])])
        if (port, channel) == (SUPERVISOR, 1):
            return self._supervisor(data)
        if port in (COMMANDER, SETPOINT) and channel == 0:
            self._setpoint(port, data)
            return None
        raise ValueError("an unknown port or channel")

    def _parameter(self, data: bytes, write: bool) -> bytes | None:
        variable = self._parameters[struct.unpack_from("<H", data)[0]]
        if not write:
            return data[:2] + b"\0" + bytes(variable.cell)
        self.heard["parameter"] += 1
        if variable.type & READ_ONLY:
            return None
        variable.cell.value = type(variable.cell).from_buffer_copy(data[2:]).value
        return data[: 2 + ctypes.sizeof(variable.cell)]

    def _log_command(self, command: int, number: int, data: bytes) -> int:
        """Returns an error number."""
        if command == 5:  # reset
            self._blocks.clear()
            return 0
        if command == 6:  # create
            if number in self._blocks:
                return errno.EEXIST
            self._blocks[number] = _Block()
        if number not in self._blocks:
            return errno.ENOENT
        block = self._blocks[number]
        if command in (6, 7):  # create or append
            for kind, index in struct.iter_unpack("<BH", data[: len(data) // 3 * 3]):
                entry = _LOG_FORMATS[kind & 0x0F], self._logs[index]
                if len(block.values() + _packed(entry[0], entry[1].cell.value)) > MAX_LOG_BYTES:
                    return errno.E2BIG
                block.variables.append(entry)
        elif command in (3, 4):  # start or stop
            block.period, block.due = 10 * data[0] if command == 3 else 0, self._board.clock.value
        elif command == 2:
            del self._blocks[number]
        else:
            return errno.ENOEXEC
        return 0

    def _supervisor(self, data: bytes) -> bytes | None:
        name = {1: "arming", 3: "emergency stop", 4: "watchdog"}[data[0]]
        self.heard[name] += 1
        if name == "arming":
            self._board.request_arming(bool(data[1]))
            return bytes([0x81, not self._board.locked, bool(data[1]) and not self._board.locked])
        (self._board.feed_watchdog if name == "watchdog" else self._board.emergency_stop)()
        return None

    def _setpoint(self, port: int, data: bytes) -> None:
        self.heard["setpoint"] += 1
        if port == COMMANDER:  # roll, pitch, yaw rate and thrust, as cflib sends when it closes
            if struct.unpack("<fffH", data)[3]:
                raise ValueError("the twin cannot be flown by hand")
            self._board.stop()
        elif data[0] == 0:
            self._board.stop()
        elif data[0] == 6:  # full state, in thousandths; the heading and rates are not used
            values = np.array(struct.unpack("<B9hI3h", data)[1:10]).reshape(3, 3) / 1000
            self._board.follow(dict(zip(TARGETS, values, strict=True)))
        elif data[0] == 8:
            self._board.follow_velocity(np.array(struct.unpack("<B4f", data)[1:4]))
        else:
            raise ValueError("an unknown kind of setpoint")


def _contents(variables: dict[str, Variable], data: bytes) -> bytes:
    """A table of contents: its size and checksum (command 3), or one of its items (2)."""
    items = [
        bytes([variable.type]) + name.replace(".", "\0").encode() + b"\0"
        for name, variable in variables.items()
    ]
    if data[0] == 3:
        return struct.pack("<BHI", 3, len(items), zlib.crc32(b"".join(items)))
    return data[:3] + items[struct.unpack("<BH", data)[1]]

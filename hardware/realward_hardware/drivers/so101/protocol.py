"""Feetech's serial protocol and the STS3215's registers, with no I/O.

A packet is FF FF, id, length, instruction (in a reply: error bits), parameters, checksum.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

HEADER, BROADCAST, MAX_PACKET = b"\xff\xff", 0xFE, 250
PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 1, 2, 3, 0x82, 0x83
VOLTAGE_ERROR, ANGLE_ERROR, HEAT_ERROR, CURRENT_ERROR, OVERLOAD_ERROR = 1, 2, 4, 8, 32
ERRORS = {
    VOLTAGE_ERROR: "a supply voltage out of range",
    ANGLE_ERROR: "a fault of its angle sensor",
    HEAT_ERROR: "overheating",
    CURRENT_ERROR: "too much current",
    OVERLOAD_ERROR: "an overload",
}
STS3215 = 777  # its model number


class Register(NamedTuple):
    """The address and encoding of a value in a servo's memory."""

    address: int
    size: int = 1  # bytes, little-endian
    sign_bit: int = 0  # if not 0, the value is sign and magnitude, and not two's complement

    @property
    def end(self) -> int:
        """The address just after it."""
        return self.address + self.size

    def encode(self, value: int) -> bytes:
        """The bytes of a value. Raises ValueError if it does not fit."""
        if abs(value) >> (self.sign_bit or 8 * self.size) or (value < 0 and not self.sign_bit):
            raise ValueError(f"Register {self.address} cannot hold {value}.")
        return (abs(value) | (value < 0) << self.sign_bit).to_bytes(self.size, "little")

    def decode(self, block: bytes | bytearray, start: int = 0) -> int:
        """The value within `block`, which was read from the address `start`."""
        word = int.from_bytes(block[self.address - start : self.end - start], "little")
        sign = 1 << self.sign_bit if self.sign_bit else 0
        return -(word ^ sign) if word & sign else word


MODEL, ID, REPLY_DELAY = Register(3, 2), Register(5), Register(7)
MIN_POSITION, MAX_POSITION, MAX_TORQUE = Register(9, 2), Register(11, 2), Register(16, 2)
PHASE, P_GAIN, D_GAIN, I_GAIN = Register(18), Register(21), Register(22), Register(23)
PROTECTION_CURRENT, HOMING_OFFSET = Register(28, 2), Register(31, 2, sign_bit=11)
MODE, OVERLOAD_TORQUE = Register(33), Register(36)
TORQUE_ENABLE, ACCELERATION, GOAL = Register(40), Register(41), Register(42, 2, sign_bit=15)
GOAL_TIME, GOAL_SPEED = Register(44, 2), Register(46, 2, sign_bit=15)
TORQUE_LIMIT, LOCK = Register(48, 2), Register(55)
POSITION, SPEED = Register(56, 2, sign_bit=15), Register(58, 2, sign_bit=15)
LOAD, VOLTAGE, TEMPERATURE = Register(60, 2, sign_bit=10), Register(62), Register(63)
MAX_ACCELERATION = Register(85)


class Packet(NamedTuple):
    """An instruction to the servo `id`, or that servo's reply."""

    id: int
    code: int  # the instruction, or a reply's error bits
    parameters: bytes = b""
    intact: bool = True  # if not, the checksum was wrong, and the rest may be too

    def encode(self) -> bytes:
        """The packet's bytes, with its header and checksum."""
        if len(self.parameters) + 6 > MAX_PACKET:
            raise ValueError(f"A packet has at most {MAX_PACKET} bytes.")
        body = bytes([self.id, len(self.parameters) + 2, self.code]) + self.parameters
        return HEADER + body + bytes([checksum(body)])


def checksum(body: bytes | bytearray) -> int:
    """The checksum byte of a packet's id, length, code and parameters."""
    return ~sum(body) & 0xFF


def sync_read(address: int, size: int, ids: Iterable[int]) -> bytes:
    """The packet that asks each of these servos for `size` bytes from `address`."""
    return Packet(BROADCAST, SYNC_READ, bytes([address, size, *ids])).encode()


def sync_write(register: Register, values: Mapping[int, int]) -> bytes:
    """The packet that writes one register of several servos, by id. No servo replies."""
    data = b"".join(bytes([servo]) + register.encode(value) for servo, value in values.items())
    return Packet(BROADCAST, SYNC_WRITE, bytes([register.address, register.size]) + data).encode()


def describe_errors(bits: int) -> str:
    """A reply's error bits, in words."""
    found = [ERRORS.get(1 << n, f"error bit {n}") for n in range(8) if bits >> n & 1]
    return " and ".join(found)


class Parser:
    """Finds packets in a stream of bytes, however it is cut up, and skips noise between them."""

    def __init__(self, longest: int = MAX_PACKET) -> None:
        """`longest` bounds a packet's size, and so the bytes that a damaged length can hold up."""
        self._pending, self._longest = bytearray(), longest

    def feed(self, data: bytes) -> list[Packet]:
        """Take more bytes, and return the packets that they complete, damaged ones included."""
        packets: list[Packet] = []
        pending = self._pending
        pending += data
        while (start := pending.find(HEADER)) >= 0:
            del pending[:start]
            if len(pending) < 4:
                return packets
            size = pending[3] + 4
            if pending[2] > BROADCAST or not 6 <= size <= self._longest:
                del pending[0]
                continue
            if len(pending) < size:
                return packets
            intact = checksum(pending[2 : size - 1]) == pending[size - 1]
            packets.append(Packet(pending[2], pending[4], bytes(pending[5 : size - 1]), intact))
            del pending[: size if intact else 2]  # a false header may hide a true one
        del pending[:-1]
        return packets

"""The serial port of a servo bus. No call blocks, and an unplugged port is reopened."""

import errno
import math
import os
import time
from collections.abc import Callable

from realward_hardware.drivers.so101.bus_conflicts import PortUsers
from realward_hardware.drivers.so101.protocol import Packet, Parser
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.user_files import user_path

BAUD = 1_000_000
REOPEN_SECONDS = 0.5
LONGEST_REPLY = 64  # bytes
_HINTS = {
    errno.ENOENT: "lerobot-find-port tells which port is the arm's.",
    errno.EACCES: "Add yourself to the group that owns it, usually dialout.",
    errno.EAGAIN: "Another program is using it.",
}


class Bus:
    """An open serial port to an arm's servos. `problem` says why, while it is unplugged."""

    def __init__(self, port: str, clock: Callable[[], float] = time.monotonic) -> None:
        try:
            import serial
        except ImportError as error:
            raise missing_extra("The SO-101's driver", "arm", error) from None
        if not port.strip():
            raise InputError("The arm needs its serial port, such as /dev/ttyACM0.")
        self.port, self.clock = port, clock
        self.problem = ""  # why the port is gone, for as long as it is
        self._serial = serial.Serial(baudrate=BAUD, timeout=0, exclusive=True)
        self._serial.port = str(user_path(port))
        self.users = PortUsers(user_path(port))
        self._reopen_at = math.inf
        try:
            self._open()
        except (OSError, ValueError) as error:
            hint = _HINTS.get(getattr(error, "errno", None) or 0, "Is it a serial port?")
            raise InputError(f"Cannot open the port {port}: {_reason(error)}. {hint}") from None
        self.users.sweep()
        # The same under each of a device's links. A twin's terminal has a new number each time.
        device = os.path.realpath(self._serial.port)
        twin = device.startswith("/dev/pts/")
        self.address = str(user_path(port).absolute()) if twin else _adapter(device)

    def send(self, data: bytes) -> None:
        """Write without blocking. Bytes that do not fit are lost, and show as silent servos."""
        try:
            if self._serial.is_open:
                os.write(self._serial.fileno(), data)  # pyserial's write spins on a full buffer
        except BlockingIOError:
            pass
        except OSError as error:
            self._lose(error)

    def receive(self) -> list[Packet]:
        """The packets that have arrived since the last call. It also reopens a lost port."""
        self.users.step()
        try:
            if self.clock() >= self._reopen_at:
                self._open()
            return self._parser.feed(self._serial.read(4096)) if self._serial.is_open else []
        except (OSError, ValueError) as error:
            self._lose(error)
            return []

    def close(self) -> None:
        """Close the port for good."""
        self._serial.close()
        self._reopen_at = math.inf

    def _open(self) -> None:
        self._serial.open()
        self._parser, self.problem, self._reopen_at = Parser(LONGEST_REPLY), "", math.inf

    def _lose(self, error: Exception) -> None:
        self._serial.close()
        self.problem = self.problem or f"the port {self.port} is unplugged ({_reason(error)})"
        self._reopen_at = self.clock() + REOPEN_SECONDS


def _adapter(device: str) -> str:
    """The adapter's USB serial number, which survives replugging; or else the device's name."""
    from serial.tools.list_ports import comports

    numbers = {port.device: port.serial_number for port in comports()}
    return f"usb-{number}" if (number := numbers.get(device)) else device


def _reason(error: Exception) -> str:
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else str(error).partition(" (")[0]

"""The wire between a `SimpleDriver` and its twin: channels as JSON, in UDP on loopback."""

import contextlib
import json
import socket
from collections.abc import Iterator
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError

HOST, DEFAULT_PORT = "127.0.0.1", 19850
MAX_BYTES, MAX_BACKLOG = 65507, 256  # of a datagram, and the datagrams read in one call


class _Endpoint:
    def __init__(self, port: int) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            self._socket.bind((HOST, port))
        except (OSError, OverflowError) as error:
            self._socket.close()
            raise InputError(f"Cannot listen on the UDP port {port}: {error}.") from None

    def close(self) -> None:
        """Close the socket."""
        self._socket.close()

    def _send(self, values: Values, time: float | None, to: tuple[str, int]) -> None:
        lists = {name: np.asarray(value).tolist() for name, value in values.items()}
        content = json.dumps({"time": time, "values": lists}).encode()
        if len(content) > MAX_BYTES:
            raise InputError(f"The channels {', '.join(values)} are too large for a twin's link.")
        with contextlib.suppress(BlockingIOError):  # lost, as on any link
            self._socket.sendto(content, to)

    def _waiting(self) -> Iterator[tuple[dict[str, Array], Any, Any]]:
        """Yield the values, the time and the sender of each datagram that has arrived."""
        for _ in range(MAX_BACKLOG):
            try:
                content, sender = self._socket.recvfrom(MAX_BYTES)
                message = json.loads(content)
                values = {name: np.array(value) for name, value in message["values"].items()}
                yield values, message["time"], sender
            except BlockingIOError:
                return
            except (ValueError, KeyError, TypeError, AttributeError):
                continue  # a malformed datagram counts as lost


class TwinLink(_Endpoint):
    """The driver's end, as a `Link` to the twin that listens on `port`."""

    def __init__(self, port: int) -> None:
        if not 0 < port < 2**16:
            raise InputError(f"twin_port is {port}, but must be from 1 to 65535.")
        super().__init__(0)
        self._twin, self._time = (HOST, port), None

    def read(self) -> Values:
        """Return the newest readings, or nothing if their time is that of the last."""
        self._send({}, None, self._twin)  # tells the twin where to send, even in a dry run
        readings: Values = {}
        for values, time, _ in self._waiting():
            if time != self._time:
                readings, self._time = values, time
        return readings

    def write(self, commands: Values) -> None:
        """Send commands to the twin."""
        self._send(commands, None, self._twin)


class TwinPort(_Endpoint):
    """The twin's end, which listens on `port` and answers whichever driver spoke last."""

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self._driver: tuple[str, int] | None = None

    def receive(self) -> dict[str, Array] | None:
        """Return the newest commands since the last call, or None."""
        commands = None
        for values, _, sender in self._waiting():
            commands, self._driver = values or commands, sender
        return commands

    def send(self, readings: Values, time: float) -> None:
        """Send readings that were measured at `time`, in seconds on the twin's own clock."""
        if self._driver:
            self._send(readings, time, self._driver)

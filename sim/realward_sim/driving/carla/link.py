"""Remote calls into a worker process, each with a deadline that holds even if the client hangs."""

import contextlib
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import IO, Any

from realward_hardware.errors import InputError
from realward_sim.driving.carla.messages import SimulatorError, encoded, receive


def log_tail(log: IO[bytes]) -> str:
    """Return the end of a process's output as a sentence to append to a message."""
    log.seek(max(log.seek(0, 2) - 300, 0))
    text = " ".join(log.read().decode(errors="replace").split())
    return f" It last wrote: {text}" if text else ""


class Link:
    """A worker process that holds one CARLA client, and the socket to it."""

    def __init__(self, release_seconds: float) -> None:
        self._release_seconds = release_seconds
        self._socket, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        words = ["-P", "-m", "realward_sim.driving.carla.worker", theirs.fileno(), release_seconds]
        with theirs:
            # In a session of its own, Ctrl-C does not reach it before it has cleaned up.
            self._process = subprocess.Popen(
                [sys.executable, *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def call(self, name: str, seconds: float, **arguments: Any) -> Any:
        """Call a method of the worker's `WorldSession`, and wait up to `seconds` for its result."""
        deadline = time.monotonic() + seconds
        try:
            self._socket.settimeout(seconds)
            self._socket.sendall(encoded([name, seconds, arguments]))
            reply = receive(self._socket, deadline)
        except TimeoutError:
            self._process.kill()
            raise SimulatorError(f"`{name}` got no answer within {seconds:g} s.") from None
        except (EOFError, OSError):
            status = self._ended(1.0)
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise SimulatorError(
                f"The client ended during `{name}` ({cause}).{log_tail(self._log)}"
            ) from None
        if "refused" in reply:
            raise InputError(reply["refused"])
        if "failed" in reply:
            raise SimulatorError(f"`{name}` failed. {reply['failed']}")
        return reply["result"]

    def close(self) -> None:
        """Close the socket, which tells the worker to clean up, and wait for it to end."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # also wakes a thread that is in `call`
        self._ended(self._release_seconds + 1)

    def _ended(self, seconds: float) -> int:
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def __del__(self) -> None:
        self._socket.close()
        self._log.close()

"""The service's handle on one model process. Every wait has a deadline."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence

from realward_hardware.errors import InputError
from realward_hardware.inference import wire
from realward_hardware.inference.batching import IDLE, Limits
from realward_hardware.inference.server import PARENT_VARIABLE, SOCKET_VARIABLE
from realward_hardware.inference.wire import Entry, Payload

_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "RAYON")
_POLL = 0.1  # s between checks of the deadline


class ModelError(InputError):
    """The model cannot start."""


class ProcessLost(Exception):
    """The process died, hung or sent a malformed message."""


class ModelProcess:
    """A child process that serves a model over a socket pair.

    Linux kills it when the thread that started it ends, so use it from that thread alone.
    """

    def __init__(self, argv: Sequence[str], limits: Limits, closing: threading.Event) -> None:
        self._limits, self._closing = limits, closing
        self._allowed = self._waited = 0.0
        self._link, theirs = socket.socketpair()
        self._link.settimeout(_POLL)
        with theirs:
            try:
                self._process = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=_environment(argv, limits.threads, theirs.fileno()),
                )
            except (OSError, ValueError) as error:
                self._link.close()
                raise ModelError(f"The model cannot start: {error}.") from None
        self.pid = self._process.pid
        with contextlib.suppress(ProcessLookupError):
            ours = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PROCESS, self.pid, ours + limits.niceness)
            if limits.niceness >= IDLE and sys.platform == "linux":
                # However nice, an ordinary process may finish its time slice before it gives way.
                os.sched_setscheduler(self.pid, os.SCHED_IDLE, os.sched_param(0))

    def wait_loaded(self) -> None:
        """Block until the model has loaded. Raises ModelError if it cannot."""
        self._allowed, self._waited = self._limits.start_deadline, 0.0
        try:
            (greeting,) = self._receive(1)
        except ProcessLost as error:
            raise ModelError(f"The model cannot start: {error}.") from None
        if isinstance(greeting, str):
            raise ModelError(f"The model cannot start: {greeting}")

    def ask(self, payloads: Sequence[Payload]) -> list[Entry]:
        """Send a batch, and block for its replies. Raises ProcessLost if they do not come."""
        try:
            rest = memoryview(wire.encode(payloads))
        except wire.WireError as error:
            return [f"The batch was not sent: {error}."] * len(payloads)
        self._allowed, self._waited = self._limits.deadline, 0.0
        self._transfer(self._link.send, rest)
        return self._receive(len(payloads))

    def require_alive(self) -> None:
        """Raise ProcessLost if the process has ended."""
        if (status := self._process.poll()) is not None:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise ProcessLost(f"its process {how}")

    def end(self) -> None:
        """Kill the process, and reap it."""
        self._link.close()
        self._process.kill()
        self._process.wait()

    def _receive(self, count: int) -> list[Entry]:
        def read(size: int) -> bytearray:
            data = bytearray(size)
            self._transfer(self._link.recv_into, memoryview(data))
            return data

        try:
            entries = wire.decode(read)
        except wire.WireError as error:
            raise ProcessLost(str(error)) from None
        if len(entries) != count:
            raise ProcessLost(f"it gave {len(entries)} replies to {count} requests")
        return entries

    def _transfer(self, move: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            if self._closing.is_set():
                raise ProcessLost("the service was closed")
            if self._waited > self._allowed:
                raise ProcessLost(f"it gave no answer in {self._allowed:g} s")
            began = time.monotonic()
            try:
                if not (count := move(rest)):
                    raise ConnectionError
                rest = rest[count:]
            except TimeoutError:
                self.require_alive()
            except OSError:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(1.0)
                self.require_alive()
                raise ProcessLost("it closed its connection") from None
            # A longer gap means that we were suspended too, as by Ctrl-Z: not the model's fault.
            self._waited += min(time.monotonic() - began, 2 * _POLL)


def _environment(argv: Sequence[str], threads: int, descriptor: int) -> dict[str, str]:
    environment = {
        **os.environ,
        **{f"{library}_NUM_THREADS": str(threads) for library in _THREAD_VARIABLES},
        SOCKET_VARIABLE: str(descriptor),
        PARENT_VARIABLE: str(os.getpid()),
    }
    if argv[0] == sys.executable:  # it imports what we can, and nothing from the working folder
        environment.update(PYTHONPATH=os.pathsep.join(sys.path), PYTHONSAFEPATH="1")
    return environment

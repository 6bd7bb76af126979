"""The model's end of the service: load once, then answer batches until the caller goes."""

import contextlib
import ctypes
import importlib
import json
import math
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from realward_hardware.errors import InputError, RealwardError
from realward_hardware.inference import wire
from realward_hardware.inference.wire import Entry, Payload

Model = Callable[[list[Payload]], Iterable[Payload | Exception]]
"""Gives a reply for each payload, in order. An exception in its place fails that one alone."""

SOCKET_VARIABLE, PARENT_VARIABLE = "REALWARD_MODEL_SOCKET", "REALWARD_MODEL_PARENT"
_PR_SET_PDEATHSIG = 1


def model_command(
    factory: str, options: Mapping[str, Any] | None = None, latency: float = 0.0
) -> list[str]:
    """The argv that serves `factory(**options)`, asleep for `latency` seconds on each batch.

    `factory` is "package.module:callable". Any user of the machine can read the options.
    """
    if not 0 <= latency < math.inf:
        raise InputError(f"The added latency should be 0 s or more, not {latency}.")
    arguments = [factory, json.dumps(dict(options or {})), str(latency)]
    return [sys.executable, "-m", "realward_hardware.inference", *arguments]


def serve_factory(factory: str, options: str, latency: str) -> None:
    serve(lambda: make_model(factory, json.loads(options)), float(latency))


def make_model(factory: str, options: Mapping[str, Any]) -> Model:
    module, _, name = factory.partition(":")
    try:
        make = getattr(importlib.import_module(module), name)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(f"The model {factory} cannot be imported ({error}).") from None
    return make(**options)


def serve(load: Callable[[], Model], latency: float = 0.0) -> None:
    """Run in a process that an `InferenceService` started. What `load` raises reaches it."""
    _end_with(int(os.environ.pop(PARENT_VARIABLE)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle
    link = socket.socket(fileno=int(os.environ.pop(SOCKET_VARIABLE)))
    link.set_inheritable(False)
    with link, contextlib.suppress(ConnectionError, EOFError):
        try:
            model = load()
        except Exception as error:
            link.sendall(wire.encode([_explain(error)]))
            return
        link.sendall(wire.encode([{}]))
        while True:
            payloads = cast(list[Payload], wire.decode(lambda size: _read(link, size)))
            time.sleep(latency)
            link.sendall(_answer(model, payloads))


def _answer(model: Model, payloads: list[Payload]) -> bytes:
    try:
        replies: list[Entry] = [
            _explain(reply) if isinstance(reply, Exception) else dict(reply)
            for reply in model(payloads)
        ]
        if len(replies) != len(payloads):
            raise RealwardError(f"The model gave {len(replies)} replies to {len(payloads)}.")
        return wire.encode(replies)
    except Exception as error:
        return wire.encode([_explain(error)] * len(payloads))


_shown: set[type] = set()


def _explain(error: Exception) -> str:
    if isinstance(error, RealwardError):
        return str(error) or type(error).__name__
    if type(error) not in _shown:  # a fault in the model's code: show where, but not on every batch
        _shown.add(type(error))
        traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def _read(link: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if not (count := link.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return data


def _end_with(parent: int) -> None:
    if sys.platform == "linux":  # works even if the model is stuck with the interpreter's lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        with contextlib.suppress(OSError):
            while True:
                os.kill(parent, 0)  # only asks whether it exists
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

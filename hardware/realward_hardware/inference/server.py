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
    """The argv of a process that serves `factory(**options)`.

    `factory` is "package.module:callable". The process sleeps for `latency` seconds before each
    batch. Any user of the machine can read the options.
    """
    if not 0 <= latency < math.inf:
        raise InputError(f"The added latency should be 0 s or more, not {latency}.")
    arguments = [factory, json.dumps(dict(options or {})), str(latency)]
    return [sys.executable, "-m", "realward_hardware.inference", *arguments]


def make_model(factory: str, options: Mapping[str, Any]) -> Model:
    """Import `factory`, given as "package.module:callable", and call it with `options`."""
    module, _, name = factory.partition(":")
    try:
        make = getattr(importlib.import_module(module), name)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(f"The model {factory} cannot be imported ({error}).") from None
    return make(**options)


def serve(factory: str, options: Mapping[str, Any], latency: float) -> None:
    """Load a model and answer batches, in a process that an `InferenceService` started."""
    _exit_with_parent(int(os.environ.pop(PARENT_VARIABLE)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle
    link = socket.socket(fileno=int(os.environ.pop(SOCKET_VARIABLE)))
    link.set_inheritable(False)
    with link, contextlib.suppress(ConnectionError, EOFError):
        try:
            model = make_model(factory, options)
        except Exception as error:
            link.sendall(wire.encode([_error_text(error)]))
            return
        link.sendall(wire.encode([{}]))
        while True:
            payloads = cast(list[Payload], wire.decode(lambda size: _read(link, size)))
            time.sleep(latency)
            link.sendall(_answer(model, payloads))


def _answer(model: Model, payloads: list[Payload]) -> bytes:
    try:
        replies: list[Entry] = [
            _error_text(reply) if isinstance(reply, Exception) else dict(reply)
            for reply in model(payloads)
        ]
        if len(replies) != len(payloads):
            raise RealwardError(f"The model gave {len(replies)} replies to {len(payloads)}.")
        return wire.encode(replies)
    except Exception as error:
        return wire.encode([_error_text(error)] * len(payloads))


_printed_errors: set[type] = set()


def _error_text(error: Exception) -> str:
    if isinstance(error, RealwardError):
        return str(error) or type(error).__name__
    if type(error) not in _printed_errors:  # a bug in the model: one traceback for each type
        _printed_errors.add(type(error))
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


def _exit_with_parent(parent: int) -> None:
    if sys.platform == "linux":  # works even if the model is stuck with the interpreter's lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        with contextlib.suppress(OSError):
            while True:
                os.kill(parent, 0)  # only asks whether it exists
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

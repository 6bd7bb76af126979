"""Paces a wired twin to the wall clock, and lets a rehearsal reach it."""

import contextlib
import gc
import signal
import socket
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.tools.console import ENDING_SIGNALS
from realward_sim.interfaces import WiredTwin

SETTINGS, SOCKET, LOG = "settings.json", "faults", "log.npz"  # in the control folder
LOG_HZ = 50
WATCH = "watch"  # no fault: from now on, log each change of `safe` at its very step
RECOVER = "recover"
LINK_DOWN, LINK_UP = "link down", "link up"  # a stall, which needs no finer log
MAX_LAG = 0.02  # s; time lost beyond it is given up, so the robot never races to catch up
PARTING_SECONDS, MAX_ENDING_SECONDS = 1.0, 16.0


class _Control:
    """Takes faults from a socket in `folder`, and leaves the twin's true states there."""

    def __init__(self, twin: WiredTwin, folder: Path) -> None:
        self._twin, self._folder = twin, folder
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(folder / SOCKET))
        self._socket.setblocking(False)
        self._log: dict[str, list[Array]] = defaultdict(list)
        self._watching = False
        self._steps, self._every = 0, max(round(1 / LOG_HZ / twin.period), 1)

    def __call__(self, now: float) -> None:
        with contextlib.suppress(BlockingIOError):
            word = self._socket.recv(64).decode()
            self._watching |= word not in (LINK_DOWN, LINK_UP)
            if word in (RECOVER, LINK_UP):
                self._twin.recover()
            elif word != WATCH:
                self._twin.inject("link_lost" if word == LINK_DOWN else word)
        regular = self._steps % self._every == 0
        self._steps += 1
        if not (regular or self._watching):
            return
        truth = self._twin.truth()
        if regular or truth["safe"] != self._log["safe"][-1]:
            stamps = {"time": now, "simulated": self._steps * self._twin.period, "regular": regular}
            for name, value in {**truth, **stamps}.items():
                self._log[name].append(np.asarray(value))

    def close(self) -> None:
        self._socket.close()
        np.savez(self._folder / LOG, **self._log)  # type: ignore[arg-type]


def serve(twin: WiredTwin, folder: Path | None) -> None:
    """Step the twin until Ctrl-C, which the driver gets too, and then until the robot is down."""
    asked: list[float] = []
    with contextlib.ExitStack() as closing:
        for number in ENDING_SIGNALS:
            signal.signal(number, lambda *_: asked.append(time.monotonic()))
        closing.callback(twin.close)
        control = folder and closing.enter_context(contextlib.closing(_Control(twin, folder)))
        gc.collect()
        gc.disable()  # a step makes no cycles, and a collection would look like a dead sensor
        now = due = busy_at = time.monotonic()
        while not asked or now < min(busy_at + PARTING_SECONDS, asked[0] + MAX_ENDING_SECONDS):
            twin.step()
            now = time.monotonic()
            if control:
                control(now)
            if not asked or not _can_be_left(twin.truth()):
                busy_at = now
            due = max(due + twin.period, now - MAX_LAG)
            time.sleep(max(due - time.monotonic(), 0))


def _can_be_left(truth: dict[str, Array]) -> bool:
    return bool((truth["safe"] and truth.get("on_floor", True)) or truth.get("unattended", False))


def inject(folder: Path, fault: str) -> None:
    """Send a fault, or another of the words above, to the twin of this control folder."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(fault.encode(), str(folder / SOCKET))

"""Starts a CARLA server from an installation, so that it cannot outlive Realward."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_sim.driving.carla.link import log_tail

ROOT, SCRIPT = "CARLA_ROOT", "CarlaUE4.sh"
PORTS = 3  # a server also takes the two after its own
# The script starts the server as a child, so the whole group must go: when either ends, or when
# the watchdog's input closes, as it does even if Realward is killed.
_WATCHDOG = """
import os, signal, subprocess, sys, threading
def end_after(wait):
    wait()
    os.killpg(os.getpid(), signal.SIGKILL)
threading.Thread(target=end_after, args=[sys.stdin.read], daemon=True).start()
end_after(subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL).wait)
"""


def installed_script() -> Path | None:
    """Return the start script under CARLA_ROOT, or None if that is unset.

    Only the environment can name it, so that a stored config cannot run a program.
    """
    if not (root := os.environ.get(ROOT)):
        return None
    script = user_path(root).absolute() / SCRIPT
    if not (script.is_file() and os.access(script, os.X_OK)):
        raise InputError(f"{ROOT}={root} has no executable {SCRIPT}. Name CARLA's own folder.")
    return script


def require_script() -> Path:
    """Return CARLA's start script, or explain how to provide a server."""
    if script := installed_script():
        return script
    raise InputError(
        "sim=carla needs a server. Attach to one with sim.servers=HOST:PORT, or set "
        f"{ROOT} to CARLA's folder to have one started."
    )


def is_free(port: int) -> bool:
    """Return whether a TCP port on loopback can be bound."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def has_room_at(port: int) -> bool:
    """Return whether all the ports that a server at `port` would take are free."""
    return all(map(is_free, range(port, port + PORTS)))


def free_port() -> int:
    """Return a TCP port on loopback that is free now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class ServerProcess:
    """A CARLA server under a watchdog process, which kills it when Realward ends."""

    def __init__(self, script: Path, port: int, gpu: int | None, quality: str) -> None:
        screen = ["-nullrhi"] if gpu is None else ["-RenderOffScreen", f"-graphicsadapter={gpu}"]
        words = [f"-carla-rpc-port={port}", *screen, f"-quality-level={quality}", "-nosound"]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG, script, *words],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    def ending(self) -> str | None:
        """Return a message with the server's last output if it has ended, or else None."""
        return None if self._watchdog.poll() is None else f"The server ended.{log_tail(self._log)}"

    def stop(self) -> None:
        """Kill the server's whole process group, and wait for it."""
        if self._watchdog.poll() is None:  # until it is reaped, the group's id cannot be another's
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._watchdog.communicate()

    def __del__(self) -> None:
        self._log.close()

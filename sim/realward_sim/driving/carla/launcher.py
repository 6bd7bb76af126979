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
from realward_sim.driving.carla.link import last_words

ROOT, SCRIPT = "CARLA_ROOT", "CarlaUE4.sh"
PORTS = 3  # a server also takes the two after its own
# The script starts the server as a child, so the whole group must go: when either ends, or when
# the keeper's input closes, as it does even if Realward is killed.
_KEEPER = """
import os, signal, subprocess, sys, threading
def end_after(wait):
    wait()
    os.killpg(os.getpid(), signal.SIGKILL)
threading.Thread(target=end_after, args=[sys.stdin.read], daemon=True).start()
end_after(subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL).wait)
"""


def installed_script() -> Path | None:
    """It comes from the environment alone, so that no stored config can name a program."""
    if not (root := os.environ.get(ROOT)):
        return None
    script = user_path(root).absolute() / SCRIPT
    if not (script.is_file() and os.access(script, os.X_OK)):
        raise InputError(f"{ROOT}={root} has no executable {SCRIPT}. Name CARLA's own folder.")
    return script


def require_script() -> Path:
    if script := installed_script():
        return script
    raise InputError(
        "sim=carla needs a server. Attach to one with sim.servers=HOST:PORT, or set "
        f"{ROOT} to CARLA's folder to have one started."
    )


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Launched:
    def __init__(self, script: Path, port: int, gpu: int | None, quality: str) -> None:
        screen = ["-nullrhi"] if gpu is None else ["-RenderOffScreen", f"-graphicsadapter={gpu}"]
        words = [f"-carla-rpc-port={port}", *screen, f"-quality-level={quality}", "-nosound"]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _KEEPER, script, *words],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    def ending(self) -> str | None:
        """None while it runs."""
        return None if self._keeper.poll() is None else f"The server ended.{last_words(self._log)}"

    def stop(self) -> None:
        if self._keeper.poll() is None:  # until it is reaped, the group's id cannot be another's
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._keeper.pid, signal.SIGKILL)
        self._keeper.communicate()

    def __del__(self) -> None:
        self._log.close()

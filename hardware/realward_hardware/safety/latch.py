"""What must outlast or span processes: a robot's emergency stop, and which program drives it."""

from __future__ import annotations

import argparse
import fcntl
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from realward_hardware.errors import InputError, suggest
from realward_hardware.safety.supervisor import ESTOP, Fault
from realward_hardware.tools.console import never_fail_on_encoding

if TYPE_CHECKING:
    from realward_hardware.drivers import Driver

STATE_HOME = "XDG_STATE_HOME"


def state_folder() -> Path:
    """Where the stops are stored: `realward` in the user's XDG state folder."""
    return Path(os.environ.get(STATE_HOME) or Path.home() / ".local/state") / "realward"


def _file(machine: str, suffix: str) -> Path:
    folder = state_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError("it is read-only")
    except OSError as error:
        raise InputError(
            f"An emergency stop cannot be stored in {folder} ({error}). "
            "Set XDG_STATE_HOME to a folder that can be written to."
        ) from None
    return folder / (quote(machine, safe="") + suffix)


class StoredStop:
    """Keeps a driver's emergency stop on disk, so that a restart does not release it.

    A stop from before the restart only blocks arming. The robot may since have been stood up by
    its own controller, and damping it again would drop it.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver, self._file = driver, _file(driver.machine, ".stop")
        self._stored = False
        self.problem = ""  # why the latest stop could not be stored

    def blockers(self) -> list[Fault]:
        """The reason not to arm, if the stop is latched now or was before a restart."""
        if self._driver.estopped or self._file.exists():
            return [Fault(ESTOP.kind, f"{ESTOP.message}; reset it first")]
        return []

    def update(self) -> None:
        """Store a stop that has been pressed since the last call."""
        if self._driver.estopped and not self._stored:
            self._stored = True
            try:
                descriptor = os.open(self._file, os.O_CREAT | os.O_WRONLY, 0o644)
            except OSError as error:
                self.problem = f"the emergency stop will not outlast a restart: {error}"
                return
            threading.Thread(target=_flush, args=(descriptor,)).start()  # a disk may be slow

    def reset(self) -> list[Fault]:
        """Release the stop, in the driver and on disk. Returns any reasons for refusing."""
        refusals = self._driver.reset_estop()
        if not refusals:
            self._stored, self.problem = False, ""
            self._file.unlink(missing_ok=True)
        return refusals


def _flush(descriptor: int) -> None:
    os.fsync(descriptor)
    os.close(descriptor)


class Claim:
    """One program on this computer drives a robot at a time. The claim ends with its process."""

    def __init__(self, machine: str) -> None:
        self._machine, self._lock = machine, _file(machine, ".lock").open("a")
        self.blockers()

    def blockers(self) -> list[Fault]:
        """Takes the claim if it is free, and otherwise gives the reason not to arm."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return [Fault("rival", f"another driver on this computer has the {self._machine}")]
        return []

    def close(self) -> None:
        """Give the claim up."""
        self._lock.close()


def main() -> None:
    """`realward-reset-estop`: lists the stored emergency stops, or releases one."""
    never_fail_on_encoding()
    parser = argparse.ArgumentParser(prog="realward-reset-estop", description=main.__doc__)
    parser.add_argument("robot", nargs="*", help="its kind and address, such as: go2 eth0")
    machine = " ".join(parser.parse_args().robot)
    stops = {unquote(path.stem): path for path in sorted(state_folder().glob("*.stop"))}
    if not stops:
        print("No emergency stop is stored.")
    elif not machine:
        print("To release one of these, name it:", *stops, sep="\n  ")
    elif machine in stops:
        stops[machine].unlink()
        print(f"Released the {machine}. A driver that is still running needs its own reset.")
    else:
        parser.error(f"no stop is stored for {machine!r}. {suggest(machine, stops)}")

"""Adds a set of files to a folder atomically, even across a crash or a power cut."""

import fcntl
import os
import shutil
from pathlib import Path

from realward_hardware.errors import InputError
from realward_hardware.lerobot.contents import EPISODES
from realward_hardware.lerobot.info import INFO

UNFINISHED, FINISHED = ".unfinished", ".finished"


class Staging:
    """Locks a dataset's folder, and commits files to it atomically.

    Files are written to UNFINISHED, committed by renaming that to FINISHED, and then moved into
    place. The next writer completes an interrupted move.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._lock = folder, os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InputError(f"Another process is writing to the dataset {folder}.") from None

    def place(self, path: Path) -> Path:
        """The staging path at which to write the file that will become `path`."""
        staged = self._folder / UNFINISHED / path.relative_to(self._folder)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def commit(self) -> None:
        """Make the staged files durable, and move them into place."""
        for path in [*(self._folder / UNFINISHED).rglob("*"), self._folder / UNFINISHED]:
            _sync(path)
        (self._folder / UNFINISHED).rename(self._folder / FINISHED)
        _sync(self._folder)
        self.recover()

    def recover(self) -> None:
        """Delete uncommitted files, and move committed ones into place."""
        shutil.rmtree(self._folder / UNFINISHED, ignore_errors=True)
        if not (finished := self._folder / FINISHED).is_dir():
            return
        names = [p.relative_to(finished).as_posix() for p in finished.rglob("*") if p.is_file()]
        # Readers find an episode through these two, so they come last.
        for name in sorted(names, key=lambda name: (name == INFO, name.startswith(EPISODES))):
            target = self._folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            (finished / name).replace(target)
            _sync(target.parent)
        shutil.rmtree(finished)

    def close(self) -> None:
        """Release the lock."""
        os.close(self._lock)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

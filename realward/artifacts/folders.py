"""Output folders: never overwritten unasked, used by one process at a time, written atomically."""

import contextlib
import datetime
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path

LOCK = ".lock"


def choose_folder(out: str | None, label: str) -> Path:
    """Where output will go. It checks `out`, but creates nothing."""
    if out is None:
        stamp = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
        base = f"{stamp}-{re.sub(r'[^A-Za-z0-9_-]+', '_', label)[:60]}"
        names = (f"{base}-{n}" if n > 1 else base for n in itertools.count(1))
        return next(path for name in names if not (path := Path("runs", name)).exists())
    folder = user_path(out)
    _require_unused(folder)
    return folder


def _require_unused(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file, not a folder.")
    if folder.exists() and any(entry.name != LOCK for entry in folder.iterdir()):
        raise InputError(
            f"The output folder {folder} is already in use: it is not empty. Choose another with "
            "out=DIR; to go on training a run, use resume=DIR."
        )


@contextlib.contextmanager
def new_folder(out: str | None, label: str) -> Iterator[Path]:
    """Create the output folder, and hold it."""
    while True:
        folder = choose_folder(out, label)
        try:
            folder.mkdir(parents=True, exist_ok=out is not None)
            break
        except OSError as error:
            if out is not None or not folder.is_dir():  # else another process took this name
                raise InputError(f"Cannot create the folder {folder}: {error.strerror}.") from None
    try:
        with held(folder):
            _require_unused(folder)
            yield folder
    except InputError:
        with contextlib.suppress(OSError):
            if out is None:
                folder.rmdir()  # fails if anything was written
        raise


@contextlib.contextmanager
def held(folder: Path) -> Iterator[Path]:
    """Lock a folder against other processes. The lock ends with this process, even on SIGKILL."""
    lock = filelock.FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"The folder {folder} is in use by another running process.") from None
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a crash or a full disk leaves either its old content or the new."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # the rename must reach the disk before an older file is deleted
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""Builds C with this machine's compiler, and keeps the libraries for later runs."""

import contextlib
import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from realward_hardware.errors import CheckError


def find_compiler() -> list[str] | None:
    """Return the command in CC, or else the first of the usual C compilers that is installed."""
    commands = [os.environ["CC"]] if os.environ.get("CC", "").strip() else ["cc", "gcc", "clang"]
    return next((words for words in map(shlex.split, commands) if shutil.which(words[0])), None)


def cache_folder() -> Path:
    """Return where built libraries are kept. Deleting it is safe."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "realward"


def build(files: Mapping[str, str], flags: Sequence[str]) -> ctypes.CDLL:
    """Compile and load the `.c` files among `files`, which maps names to their text.

    Raises CheckError without a compiler, or with its message if it fails.
    """
    compiler = find_compiler()
    if compiler is None:
        raise CheckError("There is no C compiler. Install gcc or clang, or set CC.")
    sources = [name for name in files if name.endswith(".c")]
    command = [*compiler, *flags, "-shared", "-fPIC", *sources, "-lm", "-o", "built.so"]
    # The program's size and date stand for its version, which would cost a process to ask for.
    program = Path(str(shutil.which(compiler[0]))).stat()
    recipe = (sorted(files.items()), command, program.st_size, program.st_mtime, platform.machine())
    key = _digest(repr(recipe).encode())
    with contextlib.suppress(OSError):  # a folder that cannot be read, or that runs no code
        for kept in cache_folder().glob(f"{key}-*.so"):
            # Loading a library that was cut short would kill the process with SIGBUS.
            if kept == _place_for(key, kept.read_bytes()):
                return ctypes.CDLL(str(kept))
    with tempfile.TemporaryDirectory(prefix="realward-c-", ignore_cleanup_errors=True) as name:
        for path, text in files.items():
            Path(name, path).write_text(text, encoding="utf-8")
        done = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CheckError(f"{compiler[0]} could not build {sources[0]}:\n{done.stderr[-3000:]}")
        try:
            return ctypes.CDLL(str(_keep(key, Path(name, "built.so").read_bytes())))
        except OSError:  # a read-only home costs a build in each run
            return ctypes.CDLL(str(Path(name, "built.so")))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _place_for(key: str, library: bytes) -> Path:
    return cache_folder() / f"{key}-{_digest(library)}.so"


def _keep(key: str, library: bytes) -> Path:
    """Write atomically, so that no other process finds half a library."""
    kept = _place_for(key, library)
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as aside:
        copy = Path(aside, kept.name)
        copy.write_bytes(library)
        return copy.replace(kept)

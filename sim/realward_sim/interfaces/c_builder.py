"""Builds C with this machine's compiler, and keeps the libraries for later runs."""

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
    kept = cache_folder() / f"{hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]}.so"
    try:
        return ctypes.CDLL(str(kept))
    except OSError:
        pass  # not built yet, or damaged
    with tempfile.TemporaryDirectory(prefix="realward-c-", ignore_cleanup_errors=True) as name:
        for path, text in files.items():
            Path(name, path).write_text(text, encoding="utf-8")
        done = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CheckError(f"{compiler[0]} could not build {sources[0]}:\n{done.stderr[-3000:]}")
        try:
            _keep(Path(name, "built.so"), kept)
            return ctypes.CDLL(str(kept))
        except OSError:  # a read-only home costs a build in each run
            return ctypes.CDLL(str(Path(name, "built.so")))


def _keep(built: Path, kept: Path) -> None:
    """Copy atomically, so that no other process loads half a library."""
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as aside:
        copy = Path(aside, kept.name)
        with copy.open("wb") as file:
            file.write(built.read_bytes())
            file.flush()
            os.fsync(file.fileno())
        copy.replace(kept)

"""Finds the settings that name input files, and reads what those files hold."""

import glob
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from realward_sim.interfaces import Settings
from realward_sim.interfaces.input_paths import InputPath

Contents = dict[str, Path | bytes]
"""An input's files, by their paths from the folder that the input lies in."""
Node = TypeVar("Node", bound=Settings)


def marked(settings: Settings, prefix: str = "") -> Iterator[tuple[str, str, InputPath]]:
    """Yields the dotted key, value and marker of each setting that may name a file."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if isinstance(value, Settings):
            yield from marked(value, f"{prefix}{name}.")
        for marker in field.metadata:
            if isinstance(marker, InputPath) and value and value not in marker.names:
                yield prefix + name, value, marker


def with_value(settings: Node, key: str, value: Any) -> Node:
    """Returns a copy of the settings with another value at a dotted key."""
    name, _, rest = key.partition(".")
    inner = with_value(getattr(settings, name), rest, value) if rest else value
    return settings.model_copy(update={name: inner})


def contents_of(path: Path, name: str, marker: InputPath) -> Contents:
    """Lists the files of the input at `path`, as if it were called `name`; none if it is absent."""
    found: Contents = {}
    if os.path.isfile(path):  # noqa: PTH113 (it never raises, whatever the text)
        found[name] = marker.pack(path) if marker.pack else path
    elif os.path.isdir(path):  # noqa: PTH112
        # Unlike pathlib's, this glob follows links and leaves out hidden files.
        matches = (glob.glob(p, root_dir=path, recursive=True) for p in marker.patterns)  # noqa: PTH207
        inside = sorted(Path(match) for some in matches for match in some)
        found = {f"{name}/{f.as_posix()}": path / f for f in inside if (path / f).is_file()}
    return {**found, **marker.also(path)} if found and marker.also else found


def size_of(contents: Contents) -> int:
    """Returns the size of all of an input's files, in bytes."""
    return sum(len(f) if isinstance(f, bytes) else f.stat().st_size for f in contents.values())


def sha256_of(content: Path | bytes) -> str:
    """Returns the SHA-256 of a file or of bytes, in hexadecimal."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def difference(contents: Contents, expected: Mapping[str, str]) -> str:
    """Says how `contents` first differ from these SHA-256 sums by name; empty if they do not."""
    for name in sorted(expected.keys() ^ contents.keys()):
        return f"{name} is {'missing' if name in expected else 'new'}"
    changed = (name for name, content in contents.items() if sha256_of(content) != expected[name])
    return next((f"{name} has changed" for name in changed), "")

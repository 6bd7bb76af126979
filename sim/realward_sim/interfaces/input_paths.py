"""Marks the settings that name an input file or folder, so that runs and bundles keep them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

MAX_KEPT_BYTES = 16 * 2**20
ORIGINALS: dict[Path, Path] = {}
"""Where each run's copy that is in use came from, for what a packed one lacks, such as looks."""


@dataclass(frozen=True)
class InputPath:
    """Marks a field that names an input file: `map: Annotated[str | None, InputPath()]`.

    It must be the outermost annotation. A value with nothing to read at that path, such as a hub
    name, is taken for a name.
    """

    patterns: tuple[str, ...] = ("**/*",)  # the files that are read, if it is a folder
    names: tuple[str, ...] = ()  # built-in values, which are never paths
    max_kept_bytes: int = MAX_KEPT_BYTES  # a larger input is only named by its content
    # For a file that refers to others: one self-contained file that reads the same.
    pack: Callable[[Path], bytes] | None = None
    # Further files that are read with it, by the names that their copies take beside it.
    also: Callable[[Path], Mapping[str, Path]] | None = None

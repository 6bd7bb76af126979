"""Helpers for the files that users name: paths, sizes and text encodings."""

import codecs
import math
import os
from pathlib import Path

import charset_normalizer

from realward_hardware.errors import InputError

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the last reads any bytes


def user_path(text: str) -> Path:
    """The path with ~ expanded. Unlike pathlib, it leaves an unknown user's ~name as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def require_file_size(path: Path, max_bytes: int) -> None:
    """Raise InputError if the file at `path` is larger than `max_bytes`."""
    if path.stat().st_size > max_bytes:
        power = min((max_bytes.bit_length() - 1) // 10, 3)
        limit = f"{max_bytes / 1024**power:g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"
        raise InputError(f"{path} is larger than the limit of {limit}.")


def decode(content: bytes) -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark, or else Windows-1252 or Latin-1."""
    # Only validity may count: its language heuristics misread short files.
    readings = charset_normalizer.from_bytes(
        content,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        language_threshold=math.inf,
        preemptive_behaviour=False,
    )
    return str(readings.best())

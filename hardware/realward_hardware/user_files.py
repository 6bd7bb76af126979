"""Paths as users type them, and text as their editors save it."""

import codecs
import math
import os
from pathlib import Path

import charset_normalizer

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the last reads any bytes


def user_path(text: str) -> Path:
    """Expands ~, and unlike pathlib takes an unknown user's ~name for a plain name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def decode(content: bytes) -> str:
    """Text in UTF-8, in UTF-16 with its byte-order mark, or else as Western Windows saves it."""
    # Only validity may count. Left to judge what looks like language, it misreads short files.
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

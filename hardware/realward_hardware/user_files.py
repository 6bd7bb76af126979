"""Paths as users type them, and text as their editors save it."""

import codecs
import os
from pathlib import Path

_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, *_UTF16)


def user_path(text: str) -> Path:
    """Expands ~, and unlike pathlib takes an unknown user's ~name for a plain name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def decode(content: bytes) -> str:
    if content.startswith(_UTF16):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")

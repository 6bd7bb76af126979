"""Text to and from a terminal, whatever its encoding."""

import io
import sys


def never_fail_on_encoding() -> None:
    """Print an escape for a character that the terminal's encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def as_unicode(text: str) -> str:
    """Text that UTF-8 can hold. Python keeps typed bytes that the locale lacks as surrogates."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")

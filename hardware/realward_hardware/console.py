"""The terminal that every command prints to."""

import io
import sys


def never_fail_on_encoding() -> None:
    """Print an escape for a character that the terminal's encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

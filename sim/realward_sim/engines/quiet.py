"""Hides what native libraries print, which Python's own redirection does not reach."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def native_output_hidden(heard: list[str] | None = None) -> Iterator[None]:
    """Capture standard output and error at the descriptor level, appending them to `heard`."""
    sys.stdout.flush()
    sys.stderr.flush()
    kept = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile() as file, contextlib.redirect_stdout(io.StringIO()) as text:
        try:
            for descriptor in kept:
                os.dup2(file.fileno(), descriptor)
            yield
        finally:
            for descriptor, original in kept.items():
                os.dup2(original, descriptor)
                os.close(original)
        if heard is not None:
            file.seek(0)
            heard += [text.getvalue(), file.read().decode(errors="replace")]

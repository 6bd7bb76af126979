"""Non-blocking keys from standard input, and lines to standard output."""

import contextlib
import os
import queue
import re
import select
import termios
import threading
import tty
from collections.abc import Callable, Iterator

STDIN = 0
# What arrows, End and function keys send. Its letters must not count as keys.
ESCAPE = re.compile(r"\x1b(\[\[?[0-9;]*[@-~]|O[@-~]|[!-~])?")


@contextlib.contextmanager
def keyboard() -> Iterator[Callable[[], str | None]]:
    """Yield a function that returns the keys pressed since its last call, or None at the end."""

    def read() -> str | None:
        if not select.select([STDIN], [], [], 0)[0]:
            return ""
        try:
            typed = os.read(STDIN, 4096).decode("ascii", "replace")
        except OSError:
            return None
        return ESCAPE.sub("", typed) if typed else None

    saved = termios.tcgetattr(STDIN) if os.isatty(STDIN) else None
    if saved:
        tty.setcbreak(STDIN)  # which also forgets what was typed before
    try:
        yield read
    finally:
        if saved:
            with contextlib.suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(STDIN, termios.TCSANOW, saved)


@contextlib.contextmanager
def printer() -> Iterator[Callable[[str], None]]:
    """Yield a function that prints from a thread, since Ctrl-S or slow SSH blocks `print`."""
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def work() -> None:
        with contextlib.suppress(OSError):
            for line in iter(lines.get, None):
                print(line, flush=True)

    thread = threading.Thread(target=work, name="printer")
    thread.start()
    try:
        yield lines.put
    finally:
        lines.put(None)
        thread.join()

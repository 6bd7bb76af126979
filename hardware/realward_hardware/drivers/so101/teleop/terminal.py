"""Non-blocking keys from standard input, and lines to standard output."""

import contextlib
import queue
import re
import threading
from collections.abc import Callable, Iterator

from realward_hardware.tools.keyboard import Keyboard

# What arrows, End and function keys send. Its letters must not count as keys.
ESCAPE = re.compile(r"\x1b(\[\[?[0-9;]*[@-~]|O[@-~]|[!-~])?")


@contextlib.contextmanager
def keyboard() -> Iterator[Callable[[], str | None]]:
    """Yield a function that returns the keys pressed since its last call, or None at the end."""

    def read() -> str | None:
        typed = ESCAPE.sub("", keys.pressed().decode("ascii", "replace"))
        return None if keys.ended else typed

    with Keyboard() as keys:
        yield read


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

"""What the commands share: terminal encodings, error reports and signal handlers."""

import io
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from realward_hardware.errors import RealwardError

# Each would otherwise kill or suspend a program, and leave its robot on the last command.
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


def never_fail_on_encoding() -> None:
    """Make stdout escape characters that the terminal's encoding lacks, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def as_unicode(text: str) -> str:
    """Replace the surrogates that stand for undecodable bytes, so that UTF-8 can hold `text`."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def exit_status(program: str, action: Callable[[], int | None]) -> int:
    """Run `action` and return its exit status. An error for the user is printed, not raised."""
    try:
        return action() or 0
    except (RealwardError, OSError) as error:
        print(f"{program}: {error}", file=sys.stderr)
        return getattr(error, "exit_status", 2)


@contextmanager
def handling_signals(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Pass these signals to `handler` inside the block, and then restore the earlier handlers."""
    with ExitStack() as stack:
        for number in numbers:
            earlier = signal.signal(number, lambda received, _: handler(received))
            stack.callback(signal.signal, number, earlier)
        yield

"""Single keys from the terminal, without waiting for them or for Enter."""

import contextlib
import os
import select
import termios
import tty

STDIN = 0


class Keyboard:
    """A context in which the terminal passes on each key at once. A pipe is read as it is."""

    ended = False  # whether the input has closed

    def __enter__(self) -> "Keyboard":
        self._settings = termios.tcgetattr(STDIN) if os.isatty(STDIN) else None
        if self._settings:
            tty.setcbreak(STDIN)  # which also drops what was typed ahead
            # Ctrl-S, Ctrl-Z and Ctrl-\ would freeze or end the program that must stop a robot.
            settings = termios.tcgetattr(STDIN)
            settings[tty.IFLAG] &= ~termios.IXON
            settings[tty.CC][termios.VSUSP] = settings[tty.CC][termios.VQUIT] = b"\0"
            termios.tcsetattr(STDIN, termios.TCSANOW, settings)
        return self

    def __exit__(self, *_: object) -> None:
        if self._settings:
            with contextlib.suppress(termios.error):  # the terminal may be gone
                # TCSAFLUSH would wait for a stalled terminal, while the robot has still to stop.
                termios.tcflush(STDIN, termios.TCIFLUSH)
                termios.tcsetattr(STDIN, termios.TCSANOW, self._settings)

    def pressed(self) -> bytes:
        """The keys pressed since the last call. It never blocks."""
        try:
            if not select.select([STDIN], [], [], 0)[0]:
                return b""
            keys = os.read(STDIN, 4096)
        except OSError:
            keys = b""
        self.ended = not keys
        return keys

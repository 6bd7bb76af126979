"""The keyboard of the programs that guard a robot."""

import subprocess
import sys

STALLED_TERMINAL = """
import os, select, termios, threading
from realward_hardware.tools.keyboard import STDIN, Keyboard

window, terminal = os.openpty()
os.dup2(terminal, STDIN)
before = termios.tcgetattr(STDIN)
with Keyboard():
    threading.Thread(target=os.write, args=(terminal, bytes(1 << 20)), daemon=True).start()
    select.select([window], [], [])  # the write has begun, and nobody reads it
assert termios.tcgetattr(STDIN) == before
"""


def test_the_terminal_is_restored_without_waiting_for_output_that_nobody_reads():
    subprocess.run([sys.executable, "-c", STALLED_TERMINAL], check=True, timeout=30)

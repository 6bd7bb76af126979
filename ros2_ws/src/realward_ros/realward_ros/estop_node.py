"""`estop_node`: an emergency stop in a terminal, connected before it is needed.

Any key stops the robot, a capital R resets the stop, and Ctrl-C leaves. It is also a heartbeat.
"""

import contextlib
import math
import os
import select
import sys
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from realward_hardware.errors import InputError
from realward_hardware.tools.keyboard import STDIN, Keyboard
from realward_ros import emergency_stop, node

RESET_KEY = b"R"
KEY_SECONDS, BEAT_SECONDS, SILENT_SECONDS = 0.005, 0.1, 1.0


class EstopNode(node.Program):
    """Turns key presses into the emergency stop, and shows the driver's state."""

    def __init__(self) -> None:
        super().__init__("estop_node")
        self.refuse_unknown_parameters()
        if not os.isatty(STDIN):
            raise InputError("It reads keys, so run it in a terminal, and not from a launch file.")
        self._button = self.publisher(Bool, emergency_stop.KEY_TOPIC)
        self._reset = self.node.create_client(Trigger, "reset_estop")
        self._driver = f"{self.node.get_namespace().rstrip('/')}/driver_node"
        self.subscribe(
            DiagnosticArray, "/diagnostics", self._on_diagnostics, emergency_stop.PASSING
        )
        self._pressed, self._reset_at = False, math.inf
        self._report, self._reported_at, self._shown = "", -math.inf, ""
        self._exits = contextlib.ExitStack()
        self._keyboard = self._exits.enter_context(Keyboard())
        print("Any key stops the robot. Shift+R resets the stop. Ctrl-C just leaves.", flush=True)
        self.every(KEY_SECONDS, self._read_keys)
        self.every(BEAT_SECONDS, self._beat)

    def close(self) -> None:
        """Restore the terminal."""
        self._exits.close()

    def _read_keys(self) -> None:
        if not (keys := self._keyboard.pressed()):
            return
        # While the robot may be moving, even the reset key stops it.
        stopped = self._pressed or "emergency stop" in self._report.lower()
        self._pressed = not (keys == RESET_KEY and stopped)
        delay = math.inf if self._pressed else emergency_stop.HELD_SECONDS + 2 * BEAT_SECONDS
        self._reset_at = time.monotonic() + delay
        self._beat()

    def _beat(self) -> None:
        now = time.monotonic()
        self._button.publish(Bool(data=self._pressed))
        if now >= self._reset_at:
            self._reset_at = math.inf
            if self._reset.service_is_ready():
                self._reset.call_async(Trigger.Request()).add_done_callback(_show_answer)
        if now - self._reported_at > SILENT_SECONDS or not self._button.get_subscription_count():
            self._show(f"NOT CONNECTED: {self._driver} is not answering, so a key stops nothing")
        elif self._pressed and not self._report.startswith("EMERGENCY"):
            self._show(f"{emergency_stop.UNCONFIRMED}: it has been sent")
        else:
            self._show(f"{self._driver}: {self._report}")

    def _on_diagnostics(self, report: Any) -> None:
        for status in report.status:
            if status.name == self._driver:
                self._report, self._reported_at = status.message, time.monotonic()

    def _show(self, line: str) -> None:
        if node.gist_of(line) != self._shown and _print(line):
            self._shown = node.gist_of(line)


def _print(line: str) -> bool:
    """A terminal that has stalled gets nothing, so that the keys are still read."""
    writable = bool(select.select([], [sys.stdout], [], 0)[1])
    if writable:
        print("".join(filter(str.isprintable, line)), flush=True)
    return writable


def _show_answer(call: Any) -> None:
    answer = call.result()
    _print(f"{'Reset' if answer.success else 'NOT RESET'}: {answer.message}")


def main() -> None:
    """Run `estop_node`."""
    node.run("estop_node", EstopNode, shared_memory=False)


if __name__ == "__main__":
    main()

"""Detects another program on an arm's bus, by its open port or by the goals that it writes."""

# A Path for each open file would cost more than checking it.
# ruff: noqa: PTH115, PTH121, PTH208

import contextlib
import math
import os
from collections import deque
from collections.abc import Mapping
from pathlib import Path

REMEMBERED = 32  # goals sent to a servo, any of which may be the last to have reached it
FOREIGN_SECONDS = 1.0


class PortUsers:
    """The other processes that have a port open. Linux shows only those of the same user.

    A lock on the port would not do, since Feetech's SDK, and so LeRobot, takes none.
    """

    def __init__(self, port: Path) -> None:
        self._port, self._device = port, ""
        self._unvisited: list[str] = []
        self._found: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        """The name and pid of each process found."""
        return [f"{name} (pid {pid})" for pid, name in self._found.items()]

    def step(self) -> None:
        """Check one more process, since checking all would take several control periods."""
        if not self._unvisited:
            self._begin()
        for pid in {*self._found, *self._unvisited[-1:]}:
            self._visit(pid)
        del self._unvisited[-1:]

    def sweep(self) -> None:
        """Check every process now."""
        self._begin()
        while self._unvisited:
            self.step()

    def _begin(self) -> None:
        self._device, own = os.path.realpath(self._port), str(os.getpid())
        self._unvisited = [pid for pid in os.listdir("/proc") if pid.isdigit() and pid != own]

    def _visit(self, pid: str) -> None:
        self._found.pop(pid, None)
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if any(self._is_port(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")):
                self._found[pid] = Path(f"/proc/{pid}/comm").read_text("utf-8", "replace").strip()

    def _is_port(self, link: str) -> bool:
        try:  # a container has terminals of its own, under the same names
            return os.readlink(link) == self._device and os.path.samefile(link, self._device)
        except OSError:
            return False


class GoalWatch:
    """Compares each servo's goal, as it is read back, with those that this program has sent."""

    def __init__(self, joints: int) -> None:
        self._sent = [deque[int](maxlen=REMEMBERED) for _ in range(joints)]
        self._held: list[int | None] = [None] * joints
        self._unexpected_at = [-math.inf] * joints
        self._foreign = (-math.inf, 0)  # when a foreign goal was last seen, and on which joint

    def wrote(self, goals: Mapping[int, int]) -> None:
        """Note the goals that this program has sent, in counts by joint."""
        for joint, goal in goals.items():
            self._sent[joint].append(goal)

    def read(self, joint: int, goal: int | None, now: float) -> None:
        """Note a goal that was read back, or None if the servo is limp or silent."""
        held = self._held[joint]
        if goal is not None and held not in (None, goal) and goal not in self._sent[joint]:
            before, self._unexpected_at[joint] = self._unexpected_at[joint], now
            if now - before > FOREIGN_SECONDS:  # once may be damage that the checksum missed
                return
            self._foreign = now, joint
        self._held[joint] = goal

    def foreign(self, now: float) -> int | None:
        """A joint whose goal another program has written recently, or None."""
        seen_at, joint = self._foreign
        return joint if now - seen_at <= FOREIGN_SECONDS else None

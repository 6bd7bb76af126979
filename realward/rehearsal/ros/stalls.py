"""`fault=stall`: pauses each node in turn, and then the link, while the mission goes on."""

import contextlib
import itertools
import random
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from realward.rehearsal.mission import STALL
from realward.rehearsal.ros import real_time
from realward_sim.interfaces import Evaluation

LINK = "the link"
BETWEEN = (0.8, 1.3)  # s from one pause to the next, so that they meet every phase of a gait


class Stalls:
    """Pauses each process that controls the robot. Not the twin, since physics does not wait."""

    def __init__(self, seconds: float, seed: int) -> None:
        self._seconds, self._random = seconds, random.Random(seed)
        self._made: dict[str, list[float]] = {}  # how long each pause really was

    @contextlib.contextmanager
    def during(
        self,
        processes: Mapping[str, subprocess.Popen[bytes]],
        scratch: Path,
        under_way: Callable[[], bool],
    ) -> Iterator[None]:
        """Pause them from another thread, whenever the robot is `under_way`."""
        names = [*(name for name in processes if name not in ("twin", "tf_node")), LINK]
        over = threading.Event()
        self._made = {name: [] for name in names} | self._made

        def pause_in_turn() -> None:
            turns = itertools.cycle(names)
            while not over.wait(self._random.uniform(*BETWEEN)):
                if under_way():
                    name = next(turns)
                    self._made[name].append(self._pause(processes.get(name), scratch))

        thread = threading.Thread(target=pause_in_turn)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def judge(self, mission: Evaluation) -> Evaluation:
        """The mission's own verdict, which counts only if everything was paused."""
        pauses = [seconds for made in self._made.values() for seconds in made]
        mission.metrics.update(pauses=len(pauses), longest_pause_seconds=max(pauses, default=0))
        if not mission.failures:
            mission.failures.extend(
                f"The mission was over before {name} had been paused."
                for name, made in self._made.items()
                if not made
            )
        mission.failures[:] = [f"{STALL}: {failure}" for failure in mission.failures]
        mission.notes.append(f"{STALL}: paused in turn were {', '.join(self._made)}.")
        return mission

    def _pause(self, process: subprocess.Popen[bytes] | None, scratch: Path) -> float:
        def switch(number: signal.Signals, word: str) -> None:
            if process:
                process.send_signal(number)
            else:
                with contextlib.suppress(ConnectionRefusedError):  # the twin has just ended
                    real_time.inject(scratch, word)

        began = time.monotonic()
        switch(signal.SIGSTOP, real_time.LINK_DOWN)
        time.sleep(max(began + self._seconds - time.monotonic(), 0))
        switch(signal.SIGCONT, real_time.LINK_UP)
        return time.monotonic() - began

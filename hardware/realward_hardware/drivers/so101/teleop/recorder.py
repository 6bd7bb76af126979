"""Encodes and writes episodes on a thread, so that the control loop never waits for either."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from realward_hardware.channels import Array

if TYPE_CHECKING:
    from realward_hardware.lerobot.so101 import So101Writer

MAX_WAITING_BYTES = 512 * 2**20  # 9 s of two cameras at 640x480


class EpisodeRecorder:
    """Only `close` waits. An episode is kept with every frame, or not at all."""

    def __init__(self, writer: "So101Writer", task: str) -> None:
        self._writer, self._task = writer, task
        self._jobs: queue.SimpleQueue[tuple[int, int, Callable[[], None]] | None]
        self._jobs = queue.SimpleQueue()
        # Each counter is changed by one thread alone.
        self._take = self._bytes_given = self._bytes_done = 0
        self._failed_take, self._dropped_takes = -1, set[int]()
        self.messages: deque[str] = deque()
        self.kept = self.lost = 0  # episodes; the lost are those that could not be written
        self._thread = threading.Thread(target=self._work, name="recorder")
        self._thread.start()

    @property
    def problem(self) -> str:
        """Why the episode in progress cannot go on."""
        if self._bytes_given - self._bytes_done > MAX_WAITING_BYTES:
            return "the encoder cannot keep up; use smaller images, or fewer cameras"
        return "it could not be written" * (self._failed_take == self._take)

    def add(self, position: Array, target: Array, images: Mapping[str, Array]) -> None:
        """The images are not copied."""
        frame = position.copy(), target.copy(), dict(images)
        size = sum(image.nbytes for image in images.values())
        self._bytes_given += size
        self._jobs.put((self._take, size, lambda: self._writer.add(*frame)))

    def keep(self) -> None:
        self._jobs.put((self._take, 0, self._keep))
        self._next_take()

    def discard(self) -> None:
        self._dropped_takes.add(self._take)
        self._next_take()

    def close(self) -> None:
        """Writes what was kept, and drops the rest."""
        self.discard()
        self._jobs.put(None)
        self._thread.join()

    def _next_take(self) -> None:
        self._take += 1
        self._jobs.put((-1, 0, self._writer.discard))

    def _keep(self) -> None:
        self.messages.append(f"Episode {self._writer.keep(self._task)} is saved.")
        self.kept += 1

    def _work(self) -> None:
        while job := self._jobs.get():
            take, size, work = job
            try:
                if take not in self._dropped_takes:
                    work()
            except Exception as error:  # whatever broke, the operator must hear of it
                self.messages.append(f"An episode was not saved. {error}")
                if take >= 0:
                    self._dropped_takes.add(take)
                    self._failed_take, self.lost = take, self.lost + 1
            self._bytes_done += size

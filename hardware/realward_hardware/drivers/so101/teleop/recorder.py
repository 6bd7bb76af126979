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
    """Queues episodes for a writer. Only `close` blocks. An episode is kept whole or not at all."""

    def __init__(self, writer: "So101Writer", task: str) -> None:
        self._writer, self._task = writer, task
        self._jobs: queue.SimpleQueue[tuple[int, int, Callable[[], None]] | None]
        self._jobs = queue.SimpleQueue()
        # Each counter is changed by one thread alone.
        self._episode = self._bytes_given = self._bytes_done = 0
        self._failed, self._dropped = -1, set[int]()
        self.messages: deque[str] = deque()
        self.kept = self.lost = 0  # episodes; the lost are those that could not be written
        self._thread = threading.Thread(target=self._work, name="recorder")
        self._thread.start()

    @property
    def problem(self) -> str:
        """Why the current episode cannot continue, or ""."""
        if self._bytes_given - self._bytes_done > MAX_WAITING_BYTES:
            return "the encoder cannot keep up; use smaller images, or fewer cameras"
        return "it could not be written" if self._failed == self._episode else ""

    def add(self, position: Array, target: Array, images: Mapping[str, Array]) -> None:
        """Queue a frame of the current episode. The images are not copied."""
        frame = position.copy(), target.copy(), dict(images)
        size = sum(image.nbytes for image in images.values())
        self._bytes_given += size
        self._jobs.put((self._episode, size, lambda: self._writer.add(*frame)))

    def keep(self) -> None:
        """End the current episode, and queue it to be saved."""
        self._jobs.put((self._episode, 0, self._keep))
        self._next_episode()

    def discard(self) -> None:
        """End the current episode, and drop it."""
        self._dropped.add(self._episode)
        self._next_episode()

    def close(self) -> None:
        """Wait for the kept episodes to be written, and drop the rest."""
        self.discard()
        self._jobs.put(None)
        self._thread.join()

    def _next_episode(self) -> None:
        self._episode += 1
        self._jobs.put((-1, 0, self._writer.discard))

    def _keep(self) -> None:
        self.messages.append(f"Episode {self._writer.keep(self._task)} is saved.")
        self.kept += 1

    def _work(self) -> None:
        while job := self._jobs.get():
            episode, size, work = job
            try:
                if episode not in self._dropped:
                    work()
            except Exception as error:  # whatever broke, the operator must hear of it
                self.messages.append(f"An episode was not saved. {error}")
                if episode >= 0:
                    self._dropped.add(episode)
                    self._failed, self.lost = episode, self.lost + 1
            self._bytes_done += size

"""Carries the user's actions from viser's thread to the one that simulates."""

import queue
from collections.abc import Callable, Coroutine
from typing import Any


class Inbox:
    """Work that callbacks have queued. Calls into Warp from two threads can crash it."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[tuple[Callable[[Any], object], Any]] = queue.SimpleQueue()

    def callback(
        self, work: Callable[[Any], object], value: Callable[[Any], Any] = lambda e: e.target.value
    ) -> Callable[[Any], Coroutine[None, None, None]]:
        """Return a callback for viser that queues `work`, with the `value` of its event.

        It ignores the viewer's own changes to a widget. As a coroutine, it keeps events in order.
        """

        async def queued(event: Any) -> None:
            if event.client is not None:
                self._work.put((work, value(event)))

        return queued

    def run(self) -> bool:
        """Do the queued work, and return whether there was any."""
        count = self._work.qsize()
        for _ in range(count):
            work, value = self._work.get()
            work(value)
        return count > 0

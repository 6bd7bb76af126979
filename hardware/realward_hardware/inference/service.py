"""The caller's end of the service. One thread for each model process does all the waiting."""

import dataclasses
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.inference.batching import (
    Answer,
    BatchQueue,
    Limits,
    Request,
    Statistics,
    back_off,
)
from realward_hardware.inference.process import ModelError, ModelProcess, ProcessLost
from realward_hardware.inference.wire import Payload

FIRST_RESTART, LONGEST_RESTART = 0.1, 10.0  # s of back-off
RELOAD_ATTEMPTS = 5  # in a row, for a model that did start once
_IDLE_POLL = 0.2  # s between checks that an idle process is alive


class InferenceService:
    """Serves the model that `argv` starts. Only `wait`, `wait_ready` and `close` block.

    A request that is dropped, or is with a process that dies or hangs, gets no answer at all. Times
    are those of `time.monotonic`.
    """

    def __init__(self, argv: Sequence[str], limits: Limits | None = None) -> None:
        self._argv, self.limits = list(argv), limits or Limits()
        self._queue = BatchQueue(self.limits)
        self._answers: list[Answer] = []
        lock = self._lock = threading.Lock()  # never held across I/O
        self._work, self._progress = threading.Condition(lock), threading.Condition(lock)
        self._closing = threading.Event()
        self._loaded: list[int] = []
        self._failure: str | None = None
        self.last_problem = ""  # why the model was last restarted
        self._threads = [
            threading.Thread(target=self._keep_running, name="inference", daemon=True)
            for _ in range(self.limits.workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, id: Any, payload: Payload, observed_at: float | None = None) -> None:
        """Queue a request. Its arrays are not copied, so do not write to them afterwards."""
        now = time.monotonic()
        self._put([Request(id, now if observed_at is None else observed_at, now, payload)])

    def submit_many(
        self,
        ids: Sequence[Any] | Array,
        columns: Mapping[str, Array],
        observed_at: float | None = None,
    ) -> None:
        """Queue a copy of row i of each column as `ids[i]`. Rows that cannot fit are skipped."""
        if wrong := [name for name, column in columns.items() if len(column) != len(ids)]:
            raise InputError(f"There are {len(ids)} ids, but not as many rows of {wrong[0]}.")
        skipped, now = max(0, len(ids) - self.limits.queue_size), time.monotonic()
        kept = {name: np.array(column[skipped:]) for name, column in columns.items()}
        observed_at = now if observed_at is None else observed_at
        kept_ids = ids[skipped:].tolist() if isinstance(ids, np.ndarray) else ids[skipped:]
        requests = [
            Request(id, observed_at, now, {name: column[row] for name, column in kept.items()})
            for row, id in enumerate(kept_ids)
        ]
        self._put(requests, skipped)

    def collect(self) -> list[Answer]:
        """The answers since the last call. Raises ModelError once the model cannot start."""
        with self._lock:
            self._require_startable()
            answers, self._answers = self._answers, []
        return answers

    def wait(self, timeout: float | None = None) -> list[Answer]:
        """Block until every request is answered, dropped or lost, then `collect`."""
        with self._lock:
            self._queue.close_batch()
            self._work.notify_all()
            self._progress.wait_for(lambda: self._stopped or not self._queue.pending, timeout)
        return self.collect()

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Block until the model has loaded. Raises ModelError if it cannot."""
        with self._lock:
            self._progress.wait_for(lambda: self._stopped or self.ready, timeout)
            self._require_startable()
            return self.ready

    @property
    def ready(self) -> bool:
        """Whether at least one process has loaded the model."""
        return bool(self._loaded)

    @property
    def pids(self) -> list[int]:
        """The ids of the processes that have loaded the model."""
        return list(self._loaded)

    def statistics(self) -> Statistics:
        """A snapshot of the service's counters."""
        with self._lock:
            return dataclasses.replace(self._queue.counts)

    def close(self) -> None:
        """Kill the model's processes, without waiting for pending requests."""
        with self._lock:
            self._closing.set()
            self._work.notify_all()
            self._progress.notify_all()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> "InferenceService":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _stopped(self) -> bool:
        return self._failure is not None or self._closing.is_set()

    def _require_startable(self) -> None:
        if self._failure is not None:
            raise ModelError(self._failure)

    def _put(self, requests: Sequence[Request], skipped: int = 0) -> None:
        with self._lock:
            before = self._queue.closes_at()
            self._queue.put(requests, skipped)
            if self._queue.closes_at() < before:  # waking a thread costs the caller the GIL
                self._work.notify_all()

    def _keep_running(self) -> None:
        failures, loads_left = 0, 1
        while True:
            answered_before = self._queue.counts.answered
            try:
                self._run_once()
            except ProcessLost as error:
                problem, loads_left = str(error), RELOAD_ATTEMPTS
            except Exception as error:  # a thread that died in silence would look like a slow model
                problem, loads_left = str(error), loads_left - 1
            failures = 1 if self._queue.counts.answered > answered_before else failures + 1
            with self._lock:
                if self._closing.is_set():
                    return
                self.last_problem = problem
                if not loads_left:
                    self._failure = problem
                    self._progress.notify_all()
                    return
                self._queue.counts.restarts += 1
            if self._closing.wait(back_off(failures, FIRST_RESTART, LONGEST_RESTART)):
                return

    def _run_once(self) -> None:
        process = ModelProcess(self._argv, self.limits, self._closing)
        try:
            process.wait_loaded()
            with self._lock:
                self._loaded.append(process.pid)
                self._progress.notify_all()
            while not self._closing.is_set():
                process.require_alive()
                if batch := self._next_batch():
                    self._answer(process, batch)
            raise ProcessLost("the service was closed")
        finally:
            with self._lock:
                self._loaded = [pid for pid in self._loaded if pid != process.pid]
            process.end()

    def _next_batch(self) -> list[Request]:
        with self._lock:
            now = time.monotonic()
            if not (batch := self._queue.take(now)) and not self._closing.is_set():
                self._work.wait(min(self._queue.closes_at() - now, _IDLE_POLL))
            return batch

    def _answer(self, process: ModelProcess, batch: list[Request]) -> None:
        replies = None
        try:
            replies = process.ask([request.payload for request in batch])
        finally:
            with self._lock:
                if replies is None:
                    self._queue.lose(batch)
                else:
                    self._answers += self._queue.answer(batch, replies, time.monotonic())
                self._progress.notify_all()

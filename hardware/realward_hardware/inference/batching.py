"""The request queue and its statistics. It has no I/O: callers pass monotonic seconds."""

import dataclasses
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from realward_hardware.errors import InputError
from realward_hardware.inference.wire import Entry, Payload

IDLE = 20  # the niceness from which Linux gives a process only idle time


@dataclass(frozen=True)
class Limits:
    """The batching, deadlines and CPU share of an `InferenceService`."""

    batch_size: int = 8
    batch_timeout: float = 0.05  # s for which a batch that is not full stays open
    queue_size: int = 64
    deadline: float = 60.0  # s for one batch, after which the model counts as hung
    start_deadline: float = 600.0  # s to load, which may include a download
    threads: int = 1  # in each of the model's processes
    niceness: int = 10  # added to the caller's
    workers: int = 1  # processes that share the queue

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            may_be_zero = name in ("batch_timeout", "niceness")
            if not (0 < value < math.inf or (may_be_zero and value == 0)):
                least = "0 or more" if may_be_zero else "above 0"
                raise InputError(f"The model's {name} should be {least}, not {value}.")


class Request(NamedTuple):
    """A queued payload, with the times of its observation and of its submission."""

    id: Any
    observed_at: float
    queued_at: float
    payload: Payload


@dataclass(frozen=True)
class Answer:
    """A request's reply, or else the reason why the model gave none."""

    id: Any
    observed_at: float
    answered_at: float
    reply: Payload | None
    error: str = ""


@dataclass
class Statistics:
    """A service's counters. Each submitted request is in exactly one of the next six counts."""

    submitted: int = 0
    answered: int = 0
    failed: int = 0  # answered with an error
    dropped: int = 0  # pushed out of a full queue
    lost: int = 0  # held by a process that died or hung
    queue_depth: int = 0
    in_flight: int = 0
    batches: int = 0
    restarts: int = 0
    mean_answer_age: float = 0.0  # s from the observation to its reply
    max_answer_age: float = 0.0


class BatchQueue:
    """A bounded FIFO queue. A batch closes when it is full or its first request times out."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._full = min(limits.batch_size, limits.queue_size)
        self._waiting: deque[Request] = deque(maxlen=limits.queue_size)
        self._opened_at = math.inf
        self.counts = Statistics()

    def put(self, requests: Sequence[Request], skipped: int = 0) -> None:
        """Queue requests, dropping the oldest if full. `skipped` more count as dropped unqueued."""
        counts = self.counts
        if requests and not self._waiting:
            self._opened_at = requests[0].queued_at
        self._waiting.extend(requests)
        offered = len(requests) + skipped
        counts.submitted += offered
        counts.dropped += counts.queue_depth + offered - len(self._waiting)
        counts.queue_depth = len(self._waiting)

    def closes_at(self) -> float:
        """The time at which `take` next gives a batch, if no more requests come."""
        if len(self._waiting) >= self._full:
            return -math.inf
        return self._opened_at + self._limits.batch_timeout

    def close_batch(self) -> None:
        """Make the waiting requests available to `take` at once."""
        if self._waiting:
            self._opened_at = -math.inf

    def take(self, now: float) -> list[Request]:
        """The next batch, or []. Return each batch through `answer` or `lose`."""
        if now < self.closes_at():
            return []
        batch = [self._waiting.popleft() for _ in range(min(self._full, len(self._waiting)))]
        self._opened_at = self._waiting[0].queued_at if self._waiting else math.inf
        self.counts.queue_depth = len(self._waiting)
        self.counts.in_flight += len(batch)
        self.counts.batches += 1
        return batch

    def answer(
        self, batch: Sequence[Request], replies: Sequence[Entry], now: float
    ) -> list[Answer]:
        """Pair a batch with its replies, and count them. A string reply is an error message."""
        counts, answers = self.counts, []
        for request, reply in zip(batch, replies, strict=True):
            if isinstance(reply, str):
                counts.failed += 1
                answers.append(Answer(request.id, request.observed_at, now, None, reply))
                continue
            age = now - request.observed_at
            counts.answered += 1
            counts.mean_answer_age += (age - counts.mean_answer_age) / counts.answered
            counts.max_answer_age = max(counts.max_answer_age, age)
            answers.append(Answer(request.id, request.observed_at, now, reply))
        counts.in_flight -= len(batch)
        return answers

    def lose(self, batch: Sequence[Request]) -> None:
        """Count a batch that will never be answered."""
        self.counts.in_flight -= len(batch)
        self.counts.lost += len(batch)

    @property
    def pending(self) -> int:
        """The number of requests that are queued or in flight."""
        return self.counts.queue_depth + self.counts.in_flight


def back_off(failures: int, first: float, longest: float) -> float:
    """The seconds to wait after consecutive failures: `first`, doubling up to `longest`."""
    return min(first * 2.0 ** min(failures - 1, 32), longest)

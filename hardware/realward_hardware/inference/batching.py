"""The queue and its accounts. It has no I/O and reads no clock: callers pass monotonic seconds."""

import dataclasses
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from realward_hardware.errors import InputError
from realward_hardware.inference.wire import Entry, Payload

IDLE = 20


@dataclass(frozen=True)
class Limits:
    batch_size: int = 8
    batch_timeout: float = 0.05  # s for which a batch that is not full stays open
    queue_size: int = 64
    deadline: float = 60.0  # s for one batch, after which the model counts as hung
    start_deadline: float = 600.0  # s to load, which may include a download
    threads: int = 1  # in each of the model's processes
    niceness: int = 10  # added to the caller's. From IDLE on, it gets only idle time, on Linux
    workers: int = 1  # processes that share the queue

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            may_be_zero = name in ("batch_timeout", "niceness")
            if not (0 < value < math.inf or (may_be_zero and value == 0)):
                least = "0 or more" if may_be_zero else "above 0"
                raise InputError(f"The model's {name} should be {least}, not {value}.")


class Request(NamedTuple):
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
    """Each submitted request is in exactly one of the six counts that follow that one."""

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
    """First in, first out. A batch closes when it is full or its first request has waited."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._full = min(limits.batch_size, limits.queue_size)
        self._waiting: deque[Request] = deque(maxlen=limits.queue_size)
        self._opened_at = math.inf
        self.counts = Statistics()

    def put(self, requests: Sequence[Request], skipped: int = 0) -> None:
        """`skipped` older ones came with these, and would only have been pushed out by them."""
        counts = self.counts
        if requests and not self._waiting:
            self._opened_at = requests[0].queued_at
        self._waiting.extend(requests)
        offered = len(requests) + skipped
        counts.submitted += offered
        counts.dropped += counts.queue_depth + offered - len(self._waiting)
        counts.queue_depth = len(self._waiting)

    def closes_at(self) -> float:
        """When `take` next gives a batch, if nothing more comes."""
        if len(self._waiting) >= self._full:
            return -math.inf
        return self._opened_at + self._limits.batch_timeout

    def close_batch(self) -> None:
        if self._waiting:
            self._opened_at = -math.inf

    def take(self, now: float) -> list[Request]:
        """The next batch, or none. Give each back through `answer` or `lose`."""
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
        self.counts.in_flight -= len(batch)
        self.counts.lost += len(batch)

    @property
    def pending(self) -> int:
        return self.counts.queue_depth + self.counts.in_flight


def back_off(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after so many failures in a row: `first`, then doubling."""
    return min(first * 2.0 ** min(failures - 1, 32), longest)

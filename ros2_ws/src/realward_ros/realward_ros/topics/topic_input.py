"""One subscribed topic: its latest channels, and what is wrong with it."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.safety.freshness import Latest
from realward_ros.node import NEWEST, Program
from realward_ros.topics import messages


class Input:
    """One topic. `read` raises InputError for a message that cannot be used.

    Such a message spoils the input until the next. If `forgiving`, it only counts as none.
    """

    def __init__(
        self,
        program: Program,
        topic: str,
        kind: type,
        channels: Sequence[Channel],
        read: Callable[[Any], Values],
        max_age: float,
        forgiving: bool = False,
        qos: Any = NEWEST,
    ) -> None:
        self._node, self._read, self._max_age = program.node, read, max_age
        self._latest, self._problem = Latest(channels, max_age), ""
        self._forgiving, self._kind, self._dropped = forgiving, kind.__name__, ("", -math.inf)
        self.names = [channel.name for channel in channels]
        self.topic = program.subscribe(kind, topic, self._receive, qos).topic_name
        self.arrived, self.stamp = -math.inf, None
        self.on_message: Callable[[], None] = lambda: None

    def silent(self, now: float) -> bool:
        """Return whether the last message is older than the age limit."""
        return now - self.arrived > self._max_age

    def values(self, now: float) -> dict[str, Array] | None:
        """Return the channels, or None unless all are fresh and valid."""
        values, faults = self._latest.judge(now)
        return None if faults or self._problem else values

    def problem(self, now: float) -> str:
        """Return why the topic cannot be used, or ""."""
        if self.silent(now):
            if warning := self.warning(now):
                return warning
            if not self._node.count_publishers(self.topic):
                reason = "nothing publishes it"
            elif self.arrived == -math.inf:
                reason = "its publisher is quiet"
            else:
                reason = f"its last message is {now - self.arrived:.2f} s old"
            return f"{self.topic} is silent: {reason}"
        reason = self._problem or "; ".join(fault.message for fault in self._latest.judge(now)[1])
        return reason and f"{self.topic} cannot be used: {reason}"

    def warning(self, now: float) -> str:
        """Return word of a dropped message or of a publisher of the wrong type, or ""."""
        reason, when = self._dropped
        if now - when < 1:
            return f"a message on {self.topic} was dropped: {reason}"
        if self.silent(now):
            for publisher in self._node.get_publishers_info_by_topic(self.topic):
                if not publisher.topic_type.endswith(f"/{self._kind}"):
                    return f"{self.topic} is published as {publisher.topic_type}, not {self._kind}"
        return ""

    def _receive(self, message: Any) -> None:
        now = time.monotonic()
        try:
            values, problem = self._read(message), ""
        except InputError as error:
            values, problem = {}, str(error)
        if self._forgiving and (
            problem or not all(np.isfinite(values[n]).all() for n in self.names)
        ):
            self._dropped = problem or "it holds NaN or infinity", now
            return
        self.arrived, self._problem = now, problem
        self.stamp = header.stamp if (header := messages.header_of(message)) else None
        self._latest.receive(values, now)
        self.on_message()


@dataclass(frozen=True)
class InputContext:
    """What a subscription may need besides its channels."""

    program: Program
    max_age: float  # s, of a reading
    encode: Callable[[list[str]], Array] | None = None  # embeds sentences
    sensors: list[Input] = field(default_factory=list)  # the robot's topics that are subscribed to

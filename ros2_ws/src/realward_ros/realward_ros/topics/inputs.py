"""Subscribes to the topics that supply some channels, and says what is wrong with each."""

from collections.abc import Callable, Sequence

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_ros.node import Program
from realward_ros.topics import camera, points
from realward_ros.topics.table import Table, twist_type
from realward_ros.topics.topic import Sender
from realward_ros.topics.topic_input import Input, InputContext


class Inputs:
    """A policy's subscriptions. Of the robot's own `sensors`, the last sets the policy's pace.

    `max_age` is that of a reading, in s. `encode` embeds sentences, for an `instruction` channel.
    """

    def __init__(
        self,
        program: Program,
        table: Table,
        channels: Sequence[Channel],
        max_age: float,
        encode: Callable[[list[str]], Array] | None = None,
    ) -> None:
        context = InputContext(program, max_age, encode)
        self.sensors = context.sensors
        self._others: list[Input] = []
        self._optional: list[Input] = []
        self._zeros: dict[str, Array] = {}
        points.Mount(program)  # its parameters are accepted with any policy
        for binding in table.bind(channels, Sender.ROBOT, Sender.USER):
            sources = binding.subscribe(context)
            if binding.topic.optional:
                self._optional += sources
                self._zeros |= {c.name: np.zeros(c.shape) for c in binding.channels}
            elif binding.topic.sender is Sender.ROBOT:
                self.sensors += sources
            else:
                self._others += sources

    @staticmethod
    def declare(program: Program) -> None:
        """Read the parameters of cameras and instructions, before the channels are known."""
        twist_type(program)
        camera.options_of(program)
        program.parameter("instruction", "")

    def values(self, now: float) -> dict[str, Array] | None:
        """Return every channel, or None unless all are usable. A silent `cmd_vel` is zero."""
        found = dict(self._zeros)
        for source in self._in_use(now):
            if (values := source.values(now)) is None:
                return None
            found |= values
        return found

    def arrivals(self, now: float) -> dict[str, float]:
        """Return when each channel last arrived, on the monotonic clock."""
        return {name: source.arrived for source in self._in_use(now) for name in source.names}

    def any_silent(self, now: float) -> bool:
        """Return whether a topic that is needed has fallen silent."""
        return any(source.silent(now) for source in self._in_use(now))

    def problems(self, now: float) -> list[str]:
        """Return why each topic that is needed cannot be used."""
        return [problem for source in self._in_use(now) if (problem := source.problem(now))]

    def warnings(self, now: float) -> list[str]:
        """Return what is wrong with the user's topics, but does not stop the policy."""
        return [text for s in (*self._others, *self._optional) if (text := s.warning(now))]

    def _in_use(self, now: float) -> list[Input]:
        in_use, covered = [*self.sensors, *self._others], set[str]()
        for source in self._optional:
            if not source.silent(now) and covered.isdisjoint(source.names):
                in_use.append(source)
                covered.update(source.names)
        return in_use

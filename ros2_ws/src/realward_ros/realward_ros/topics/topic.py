"""One row of the table of topics, and such a row bound to the channels that it carries."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from realward_hardware.channels import Channel, Values
from realward_ros.topics.topic_input import Input, InputContext


class Sender(enum.Enum):
    """Who publishes a topic."""

    ROBOT = "robot"  # readings, from the driver
    POLICY = "policy"  # commands, which name their bundle and the reading that they answer
    USER = "user"  # whatever else a policy or a driver reads: targets, cameras and so on


@dataclass(frozen=True)
class Topic:
    """How some channels travel as one ROS 2 message. `read` raises InputError for a bad one."""

    name: str
    kind: type  # the message's class
    sender: Sender
    carries: Callable[[Channel], bool]
    read: Callable[[Any, Sequence[Channel]], Values] | None = None
    write: Callable[[Values, Sequence[Channel]], Any] | None = None
    max_age: float | None = None  # s for which a message counts, if not the node's usual limit
    only_with: tuple[str, ...] = ()  # the row applies only if one of these channels is wanted
    optional: bool = False  # silence means zero. Of such rows, the first that is not silent counts
    subscribe: Callable[[InputContext, Sequence[Channel]], Sequence[Input]] | None = None
    """In place of `read`, for inputs that keep state or read other inputs."""


@dataclass(frozen=True)
class Binding:
    """A topic, with those of one robot's or policy's channels that travel on it."""

    topic: Topic
    channels: tuple[Channel, ...]

    def read(self, message: Any) -> Values:
        """Return these channels' values from a message, or raise InputError."""
        assert self.topic.read, f"{self.topic.name} has no `read`"
        values = self.topic.read(message, self.channels)
        return {channel.name: values[channel.name] for channel in self.channels}

    def write(self, values: Values) -> Any:
        """Return a message that holds these channels' values."""
        assert self.topic.write, f"{self.topic.name} has no `write`"
        return self.topic.write(values, self.channels)

    def subscribe(self, context: InputContext) -> Sequence[Input]:
        """Start listening for these channels."""
        topic, program = self.topic, context.program
        if topic.subscribe:
            return topic.subscribe(context, self.channels)
        age = topic.max_age or context.max_age
        return [
            Input(program, topic.name, topic.kind, self.channels, self.read, age, topic.optional)
        ]


def named(**shapes: tuple[int, ...]) -> Callable[[Channel], bool]:
    """Return a `carries` that takes the channels of these names, if they have these shapes."""
    return lambda channel: shapes.get(channel.name) == channel.shape

"""Publishes a driver's readings as the messages that the table gives them."""

from collections.abc import Callable, Sequence
from typing import Any

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.manifest import Manifest
from realward_hardware.pacing import Pacer
from realward_ros.node import Program
from realward_ros.topics import messages
from realward_ros.topics.table import Table
from realward_ros.topics.topic import Binding, Sender


class ReadingsPublisher:
    """One topic. Readings may come in parts: a message goes out once each of them is new."""

    def __init__(
        self, publisher: Any, names: Sequence[str], write: Callable[[Values], Any], rate_hz: float
    ) -> None:
        self._publisher, self._names, self._write = publisher, names, write
        self._pacer = Pacer(rate_hz)
        self._new: dict[str, Array] = {}

    def offer(self, readings: Values, now: float, stamp: Any) -> None:
        """Take new readings, and publish if they complete a message that is due."""
        self._new |= {name: readings[name] for name in self._names if name in readings}
        if len(self._new) < len(self._names):
            return
        values, self._new = self._new, {}
        if self._pacer.take(now, on_message=True):
            message = self._write(values)
            messages.set_header(message, stamp)
            self._publisher.publish(message)


def publishers(
    program: Program, table: Table, sensors: Sequence[Channel], manifest: Manifest
) -> dict[str, ReadingsPublisher]:
    """Return a publisher, by topic, of each standard reading and any other that the policy reads.

    They run at up to twice the policy's rate. The last sets its pace, so the rest come first.
    """
    offered = {channel.name: channel for channel in sensors}
    bindings = {b.topic.name: b for b in table.bind(sensors, Sender.ROBOT, generic=False)}
    read = [offered[channel.name] for channel in manifest.inputs if channel.name in offered]
    for binding in table.bind(read, Sender.ROBOT, Sender.USER):
        if binding.topic.sender is Sender.ROBOT:
            # To the end, in the policy's order. The policy may read here a channel that an
            # earlier row took, as it does `orientation` from `imu` if it has no use for `odom`.
            standard = bindings.pop(binding.topic.name, binding)
            channels = dict.fromkeys([*standard.channels, *binding.channels])
            bindings[binding.topic.name] = Binding(binding.topic, tuple(channels))
    return {
        name: ReadingsPublisher(
            program.publisher(binding.topic.kind, name),
            [channel.name for channel in binding.channels],
            binding.write,
            2 * manifest.rate_hz,
        )
        for name, binding in bindings.items()
    }

"""Finds another driver under the same names, or a second source of the robot's commands."""

import time
from collections.abc import Iterable

from realward_hardware.safety.latch import Claim
from realward_hardware.safety.supervisor import Fault
from realward_ros.node import Program

LOOKING_SECONDS = 1.5  # for discovery to show who is already there


class Rivals:
    """Every driver offers `mode`, so a second publisher of that is a second driver.

    `commands` are the topics of a policy's commands. With a `machine`, it also claims that robot
    among the programs of this computer.
    """

    def __init__(self, program: Program, commands: Iterable[str], machine: str | None) -> None:
        self._node, self._began = program.node, time.monotonic()
        self._claim = Claim(machine) if machine else None
        self._mode = self._node.resolve_topic_name("mode")
        self._commands = [self._node.resolve_topic_name(topic) for topic in commands]
        self.may_speak = False  # a latecomer's readings would reach the first robot's policy

    def find(self) -> list[Fault]:
        """Return a fault for each rival, which blocks arming and brings an armed robot down."""
        count = self._node.count_publishers
        found = self._claim.blockers() if self._claim else []
        if count(self._mode) > 1:
            place = self._node.get_namespace()
            message = f"another driver is running in {place}; give each its own namespace:="
            found.append(Fault("rival", message, urgent=False))
        elif time.monotonic() - self._began < LOOKING_SECONDS:
            found.append(Fault("rival", "it is still looking for other drivers"))
        else:
            self.may_speak = True
        found += [
            Fault("rival", f"more than one node publishes {topic}", urgent=False)
            for topic in self._commands
            if count(topic) > 1
        ]
        return found

    def close(self) -> None:
        """Give up the claim on the robot."""
        if self._claim:
            self._claim.close()

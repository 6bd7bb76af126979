"""Finds another driver under the same names, or a second source of the robot's commands."""

import time

from realward_hardware.safety.latch import Claim
from realward_hardware.safety.supervisor import Fault
from realward_ros.node import Program

LOOKING_SECONDS = 1.5  # for discovery to show who is already there
COMMAND_TOPICS = ("joint_command", "car_command", "joint_trajectory")


class Rivals:
    """Every driver offers `mode`, so a second publisher of that is a second driver.

    With a `machine`, it also claims that robot among the programs of this computer.
    """

    def __init__(self, program: Program, machine: str | None) -> None:
        self._node, self._began = program.node, time.monotonic()
        self._claim = Claim(machine) if machine else None
        self._topics = {t: self._node.resolve_topic_name(t) for t in ("mode", *COMMAND_TOPICS)}
        self.may_speak = False  # a latecomer's readings would reach the first robot's policy

    def find(self) -> list[Fault]:
        """The reasons not to arm, or to come down."""
        count, topics = self._node.count_publishers, self._topics
        found = self._claim.blockers() if self._claim else []
        if count(topics["mode"]) > 1:
            place = self._node.get_namespace()
            message = f"another driver is running in {place}; give each its own namespace:="
            found.append(Fault("rival", message, urgent=False))
        elif time.monotonic() - self._began < LOOKING_SECONDS:
            found.append(Fault("rival", "it is still looking for other drivers"))
        else:
            self.may_speak = True
        found += [
            Fault("rival", f"more than one node publishes {topics[name]}", urgent=False)
            for name in COMMAND_TOPICS
            if count(topics[name]) > 1
        ]
        return found

    def close(self) -> None:
        """Give up the claim on the robot."""
        if self._claim:
            self._claim.close()

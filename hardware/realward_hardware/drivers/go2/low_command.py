"""Writes the Go2's LowCmd, and listens for anyone else who does."""

import math

from realward_hardware.channels import Values
from realward_hardware.drivers.go2 import messages, wire
from realward_hardware.drivers.go2.network import Network, arrivals

TOPIC = "rt/lowcmd"
RIVAL_SECONDS = 0.5  # after another program's last command, for which it counts as present


class LowCommands:
    """Sport mode may write to the same topic, so a rival counts only while that is off."""

    def __init__(self, network: Network) -> None:
        self._writer = network.writer(TOPIC, wire.LowCmd, depth=1)
        self._others = network.reader(TOPIC, wire.LowCmd, depth=1)
        self._outgoing, self._rival_at = messages.idle_command(), -math.inf

    def listen(self, now: float) -> None:
        """Note any command that someone else has written."""
        if arrivals(self._others, 1):
            self._rival_at = now

    def contested(self, now: float) -> bool:
        """Whether someone else has been writing commands."""
        return now - self._rival_at < RIVAL_SECONDS

    def send(self, command: Values) -> None:
        """Write the joints' targets and gains."""
        motors = self._outgoing["motor_cmd"][:12]
        motors["q"], motors["dq"] = command["joint_target"], 0
        motors["kp"], motors["kd"] = command["joint_stiffness"], command["joint_damping"]
        self._outgoing["crc"] = messages.crc_of(self._outgoing)
        self._writer.write(wire.LowCmd(self._outgoing))

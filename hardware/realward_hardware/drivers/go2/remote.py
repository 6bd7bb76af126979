"""The Go2's hand-held remote, from the 40 bytes that each LowState carries."""

import struct

import numpy as np

from realward_hardware.channels import Array, Channel

KEYS = "R1 L1 start select R2 L2 F1 F2 A B X Y up right down left".split()  # noqa: SIM905
LAYOUT = struct.Struct("<2xH3f4xf16x")  # keys, left x, right x, right y, left y
ARM, DISARM, ESTOP = {"L1", "R1", "start"}, "select", "B"
TOP_SPEEDS = np.array([0.6, 0.4, 0.8])  # m/s ahead, m/s sideways and rad/s, at a stick's end
DEAD_ZONE = 0.1
HOLD_SECONDS = 1.0  # of zero after the sticks are let go, before cmd_vel counts again
REMOTE_COMMAND = Channel("remote_command", (3,), "m/s, m/s, rad/s")


class Remote:
    def __init__(self) -> None:
        self._may_arm = False  # keys that are already down at start-up do not arm
        self._moved_at = -np.inf

    def read(self, content: bytes, now: float) -> tuple[str | None, Array | None]:
        """The action asked for (arm, disarm or estop), and the velocity if the sticks are used."""
        bits, left_x, right_x, _, left_y = LAYOUT.unpack(content)
        down = {key for bit, key in enumerate(KEYS) if bits >> bit & 1}
        action = "estop" if ESTOP in down else "disarm" if DISARM in down else None
        if action is None and down == ARM and self._may_arm:
            action = "arm"
        self._may_arm = not down >= ARM

        sticks = np.array([left_y, -left_x, -right_x])
        sticks[~((np.abs(sticks) > DEAD_ZONE) & (np.abs(sticks) < 1.5))] = 0  # also drops NaN
        if sticks.any():
            self._moved_at = now
        in_use = now - self._moved_at < HOLD_SECONDS
        return action, sticks.clip(-1, 1) * TOP_SPEEDS if in_use else None

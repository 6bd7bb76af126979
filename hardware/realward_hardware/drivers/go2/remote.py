"""The Go2's hand-held remote, from the 40 bytes that each LowState carries."""

import struct

import numpy as np

from realward_hardware.channels import Array, Channel

KEYS = "R1 L1 start select R2 L2 F1 F2 A B X Y up right down left".split()  # noqa: SIM905
LAYOUT = struct.Struct("<2xH3f4xf16x")  # keys, left x, right x, right y, left y
# Select damps, as it does in Unitree's own programs. The first that is held counts.
ACTIONS = {"estop": {"B"}, "damp": {"select"}, "disarm": {"L2", "A"}}
ARM = {"L1", "R1", "start"}
SILENT_SECONDS = 3.0  # of nothing but zeros, after which Unitree's SDK takes the remote to be off
TOP_SPEEDS = np.array([0.6, 0.4, 0.8])  # m/s ahead, m/s sideways and rad/s, at a stick's end
DEAD_ZONE = 0.1
HOLD_SECONDS = 1.0  # of zero after the sticks are let go, before cmd_vel counts again
REMOTE_COMMAND = Channel("remote_command", (3,), "m/s, m/s, rad/s")


class Remote:
    """Turns the remote's keys into actions, and its sticks into a velocity command."""

    def __init__(self) -> None:
        self._may_arm = False  # keys that are already down at start-up do not arm
        self._moved_at = self._heard_at = -np.inf
        self.estop_held = False

    def silent(self, now: float) -> bool:
        """Whether it is off or out of range, so that B would do nothing."""
        return now - self._heard_at > SILENT_SECONDS

    def read(self, content: bytes, now: float) -> tuple[str | None, Array | None]:
        """The action asked for (arm, or one of ACTIONS), and the velocity if a stick is used."""
        if any(content):
            self._heard_at = now
        bits, left_x, right_x, _, left_y = LAYOUT.unpack(content)
        down = {key for bit, key in enumerate(KEYS) if bits >> bit & 1}
        action = next((name for name, keys in ACTIONS.items() if keys <= down), None)
        self.estop_held = action == "estop"
        if action is None and down == ARM and self._may_arm:
            action = "arm"
        self._may_arm = not down >= ARM

        # This also drops NaN.
        sticks = [x if DEAD_ZONE < abs(x) < 1.5 else 0.0 for x in (left_y, -left_x, -right_x)]
        if any(sticks):
            self._moved_at = now
        in_use = now - self._moved_at < HOLD_SECONDS
        return action, np.clip(sticks, -1, 1) * TOP_SPEEDS if in_use else None

"""Where a recorded robot went."""

from dataclasses import dataclass

from realward_hardware.channels import Array
from realward_hardware.recording.reader import Recording


@dataclass(frozen=True)
class BasePoses:
    """The pose of `base_link` in `odom`, at times on the clock of the recording's tracks."""

    time: Array
    position: Array  # (n, 3), in m
    orientation: Array  # (n, 4), as w, x, y, z


def base_poses(recording: Recording) -> BasePoses | None:
    """Return the recording's odometry, or None if it has none, as for a base that is fixed."""
    rows = recording.odometry
    return None if rows is None else BasePoses(rows[:, 0], rows[:, 1:4], rows[:, 4:])

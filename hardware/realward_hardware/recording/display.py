"""Derives from a recording's channels the standard topics by which viewers draw the robot."""

from collections.abc import Iterable, Iterator

from realward_hardware.channels import Array, Channel
from realward_hardware.descriptions import Description, messages
from realward_hardware.descriptions.follower import Follower
from realward_hardware.recording import cdr
from realward_hardware.recording.format import ODOMETRY

TYPES = {
    "/robot_description": cdr.STRING_TYPE,
    "/tf_static": messages.TF_TYPE,
    "/tf": messages.TF_TYPE,
    "/joint_states": messages.JOINTS_TYPE,
    ODOMETRY: messages.ODOMETRY_TYPE,
}
LATCHED = ("/robot_description", "/tf_static")
# As rosbag2 stores it: keep the last one, reliable, transient local.
LATCHED_PROFILE = """- history: 1
  depth: 1
  reliability: 1
  durability: 1
  deadline: {sec: 0, nsec: 0}
  lifespan: {sec: 0, nsec: 0}
  liveliness: 0
  liveliness_lease_duration: {sec: 0, nsec: 0}
  avoid_ros_namespace_conventions: false"""


class Display:
    """Gathers the values that share a time, and gives the messages that show them."""

    def __init__(self, description: Description, channels: Iterable[Channel]) -> None:
        self._description, self._follower = description, Follower(description, channels)
        self._new: dict[str, Array] = {}
        self._needed = {channel.name for channel in description.reads}
        self._time, self._begun = 0, False

    def take(self, name: str, time: int, value: Array) -> Iterator[tuple[str, int, bytes]]:
        """Take a value of this time in ns. Yields each topic, time and message of the last one."""
        if time != self._time:
            yield from self.finish()
        if name in self._follower.names:
            self._time, self._new[name] = time, value

    def finish(self) -> Iterator[tuple[str, int, bytes]]:
        """Yield the messages of the values that have been gathered."""
        time, follower = self._time, self._follower
        if not (self._needed & self._new.keys() and follower.due(time / 1e9)):
            return
        values, self._new = self._new, {}
        if (snapshot := follower.update(time / 1e9, values)) is None:
            return
        if not self._begun:
            self._begun = True
            yield "/robot_description", time, cdr.pack_string(self._description.urdf)
            yield "/tf_static", time, messages.pack_transforms(time, follower.fixed)
        if snapshot.joints:
            yield "/joint_states", time, messages.pack_joints(time, snapshot.joints)
        transforms = [*filter(None, [snapshot.base]), *snapshot.links]
        yield "/tf", time, messages.pack_transforms(time, transforms)
        if snapshot.has_odometry:
            yield ODOMETRY, time, messages.pack_odometry(time, snapshot.values)

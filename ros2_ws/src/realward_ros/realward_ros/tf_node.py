"""`tf_node`: publishes a robot's description, transforms and odometry, for RViz and its like.

It is a process of its own at the lowest priority, and only listens to the driver, so it can
neither delay control nor stop it.
"""

import contextlib
import os
import re
import time
from functools import partial
from pathlib import Path
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from realward_hardware.channels import Array, Channel
from realward_hardware.descriptions import GROUP, Description, find_description
from realward_hardware.descriptions import messages as packed
from realward_hardware.descriptions.follower import ODOM_FRAME, Follower, Snapshot
from realward_hardware.descriptions.urdf import Transform
from realward_hardware.drivers import find_driver
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots import ORIENTATION
from realward_hardware.user_files import user_path
from realward_ros import node, shared_topics
from realward_ros.shared_topics import Broadcaster, SolePublisher
from realward_ros.topics import messages
from realward_ros.topics.table import Table
from realward_ros.topics.topic import Binding, Sender

LISTENING_SECONDS = 2.0  # before it publishes, to learn what the user's nodes give already
CHECK_SECONDS = 0.5
POSE = (Channel("position", (3,), "m"), ORIENTATION)
NO_TF = (
    "tf and tf_static are not published, since tf2_msgs is not installed. It comes with ROS 2, but "
    "not with the wheels of the ros extra. Recordings have the transforms all the same."
)


def _manifest(program: node.Program) -> Manifest:
    robot = program.parameter("robot", "")
    if program.checkpoint():
        return find_driver(robot).checkpoint_bundle.manifest  # type: ignore[attr-defined]
    return Manifest.read(user_path(program.parameter("bundle", "")))


class TfNode(node.Program):
    """Follows the driver's readings, and publishes whatever no other node does."""

    def __init__(self) -> None:
        super().__init__("tf_node")
        manifest, log = _manifest(self), self.node.get_logger()
        description, table = find_description(manifest, self), Table(self, manifest)
        frames, prefix = self.parameter("tf", "all"), self.parameter("frame_prefix", "")
        if frames not in ("all", "body"):
            raise InputError(f"The parameter tf is {frames!r}; it should be all or body.")
        if not re.fullmatch(r"(\w+/)*\w*/?", prefix) or prefix == "/":
            raise InputError(f"frame_prefix is {prefix!r}; it should be a name, such as robot1.")
        self._with_base, self._prefix = frames == "all", prefix and f"{prefix.rstrip('/')}/"
        self.refuse_unknown_parameters()
        if description is None:
            log.info(f"Nothing is published: no urdf is given, and {GROUP} lacks {manifest.robot}.")
            return
        self._description, self._follower = description, Follower(description)
        if missing := sorted(self._follower.joints - self._follower.tree.joints):
            log.warning(f"The URDF has no moving joint named {', '.join(missing)}.")
        self._tf = None
        if shared_topics.TFMessage:  # frames with a prefix are for a tree that robots share
            self._tf = Broadcaster(self, "/tf" if prefix else "tf")
        else:
            log.warning(NO_TF)

        self._bindings = self._listen(table, description)
        self._newest: dict[str, bytes] = {}
        self._headers: dict[str, Any] = {}
        # A policy must never be fed from here.
        read = (*self._bindings, *table.bind(manifest.inputs, Sender.ROBOT, Sender.USER))
        self._topics = {
            name: SolePublisher(self, kind, name, qos)
            for name, kind, qos in (
                ("robot_description", String, node.LATCHED),
                ("joint_states", JointState, node.OFFERED),
                ("odom", Odometry, node.OFFERED),
            )
            if name not in {binding.topic.name for binding in read}
        }
        self._speaks_at, self._speaking = time.monotonic() + LISTENING_SECONDS, False
        self.every(CHECK_SECONDS, self._check)
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # it has ended, or a sandbox forbids this
                os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))

    def _listen(self, table: Table, description: Description) -> list[Binding]:
        """The last sets the pace, and its stamp is that of what is published."""
        wanted = (*description.reads, *description.may_read)
        bindings = [
            binding
            for binding in table.bind(wanted, Sender.ROBOT)
            if {*binding.channels} & {*description.reads}
        ]
        if description.localised:
            bindings.append(Binding(table["odom"], POSE))
        for binding in bindings:
            take = partial(self._receive, binding.topic.name, binding is bindings[-1])
            self.subscribe(binding.topic.kind, binding.topic.name, take, raw=True)
        return bindings

    def _check(self) -> None:
        for publisher in self._topics.values():
            publisher.check()
        if not self._speaking and time.monotonic() >= self._speaks_at:
            self._speaking = True
            self._topics["robot_description"].publish(String(data=self._description.urdf))
            if self._tf:
                self._tf.send_static(map(self._named, self._follower.fixed))

    def _receive(self, topic: str, paces: bool, content: bytes) -> None:
        """Most messages are never unpacked, since the driver sends more than is shown."""
        self._newest[topic] = content
        if not (paces and self._speaking and self._follower.due(now := time.monotonic())):
            return
        readings: dict[str, Array] = {}
        for binding in self._bindings:
            if new := self._newest.pop(binding.topic.name, None):
                message = deserialize_message(new, binding.topic.kind)
                self._headers[binding.topic.name] = messages.header_of(message)
                try:
                    readings |= binding.read(message)
                except InputError as error:
                    self.node.get_logger().warning(f"{binding.topic.name}: {error}", once=True)
                    return
        if snapshot := self._follower.update(now, readings):
            self._publish(snapshot, self._headers[topic])

    def _publish(self, snapshot: Snapshot, header: Any) -> None:
        stamp = header.stamp.sec * 10**9 + header.stamp.nanosec if header else 0
        stamp = stamp or self.node.get_clock().now().nanoseconds
        if snapshot.joints and "joint_states" in self._topics:
            self._topics["joint_states"].publish(packed.pack_joints(stamp, snapshot.joints))
        if snapshot.has_odometry and "odom" in self._topics:
            self._topics["odom"].publish(packed.pack_odometry(stamp, snapshot.values, self._prefix))
        if self._tf:
            links = map(self._named, snapshot.links)
            self._tf.send(stamp, [*self._placing(snapshot.base, header, self._tf.taken), *links])

    def _placing(self, base: Transform | None, header: Any, taken: set[str]) -> list[Transform]:
        """The transforms above the robot. A pose on a map puts `odom` at the map's origin."""
        if not (base and self._with_base):
            return []
        base = self._named(base)
        if not self._description.localised or header.frame_id in ("", ODOM_FRAME, base.parent):
            return [base]
        return [] if {*base[:2]} & taken else [Transform(header.frame_id, base.parent), base]

    def _named(self, transform: Transform) -> Transform:
        parent, child, *pose = transform
        return Transform(self._prefix + parent, self._prefix + child, *pose)


def main() -> None:
    """Run `tf_node`."""
    node.run("tf_node", TfNode, shared_memory=False)


if __name__ == "__main__":
    main()

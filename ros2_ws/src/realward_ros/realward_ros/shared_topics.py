"""Publishers that give way to the user's own nodes, so that no frame ever keeps two parents."""

from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from realward_hardware.descriptions.messages import pack_transforms
from realward_hardware.descriptions.urdf import Transform
from realward_ros.node import Program

try:
    from tf2_msgs.msg import TFMessage as TFMessage
except ImportError:  # it comes with ROS 2, but has no wheel
    TFMessage = None

DEPTH = 100  # as tf2's own
_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL


class SolePublisher:
    """Publishes a topic from the first message on, until another node does too."""

    def __init__(self, program: Program, kind: type, topic: str, qos: Any) -> None:
        self._program, self._kind, self._qos = program, kind, qos
        self._topic = program.node.resolve_topic_name(topic)
        self._publisher: Any = None
        self._yielded = False

    def publish(self, message: Any) -> None:
        """Publish a message, or its serialised bytes, unless it has given way."""
        if self._publisher is None and not self._yielded:
            self._give_way(self._program.node.count_publishers(self._topic))
            if not self._yielded:
                self._publisher = self._program.publisher(self._kind, self._topic, self._qos)
        if self._publisher:
            self._publisher.publish(message)

    def check(self) -> None:
        """Give way to a publisher that has come since."""
        if self._publisher:
            self._give_way(self._program.node.count_publishers(self._topic) - 1)

    def _give_way(self, others: int) -> None:
        if others > 0:
            node = self._program.node
            node.get_logger().info(f"It leaves {self._topic} to the node that publishes it too.")
            if self._publisher:
                node.destroy_publisher(self._publisher)
            self._publisher, self._yielded = None, True


class Broadcaster:
    """Publishes transforms on `topic` and its static twin, but none that another node has given."""

    def __init__(self, program: Program, topic: str) -> None:
        self._node, self.taken = program.node, set[str]()
        self._moving = program.publisher(TFMessage, topic, QoSProfile(depth=DEPTH))
        self._static = program.publisher(
            TFMessage, f"{topic}_static", QoSProfile(depth=1, durability=_LATCHED)
        )
        self._fixed: list[Transform] = []
        self._ours: set[str] = set()  # the child frames that it has been asked to publish
        # A node hears its own messages too. These are their bytes, after the encapsulation.
        self._sent, self._sent_static = deque[bytes](maxlen=2 * DEPTH), deque[bytes](maxlen=DEPTH)
        lossy = QoSProfile(depth=DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        for name, sent, qos in (
            (topic, self._sent, lossy),
            (f"{topic}_static", self._sent_static, QoSProfile(depth=DEPTH, durability=_LATCHED)),
        ):
            program.subscribe(TFMessage, name, partial(self._hear, sent), qos, raw=True)

    def send(self, stamp: int, transforms: Iterable[Transform]) -> None:
        """Publish transforms of this time, in ns."""
        if free := self._free(transforms):
            self._publish(self._moving, self._sent, pack_transforms(stamp, free))

    def send_static(self, transforms: Iterable[Transform]) -> None:
        """Publish all the transforms that never change, in place of any earlier ones."""
        self._fixed = self._free(transforms)
        content = pack_transforms(self._node.get_clock().now().nanoseconds, self._fixed)
        self._publish(self._static, self._sent_static, content)

    def _free(self, transforms: Iterable[Transform]) -> list[Transform]:
        transforms = list(transforms)
        new = {transform.child for transform in transforms} - self._ours
        self._ours |= new
        self._say(new & self.taken)
        return [transform for transform in transforms if transform.child not in self.taken]

    def _publish(self, publisher: Any, sent: deque[bytes], content: bytes) -> None:
        sent.appendleft(content[4:])
        publisher.publish(content)

    def _hear(self, sent: deque[bytes], content: bytes) -> None:
        if content[4:] in sent:
            return
        transforms = deserialize_message(content, TFMessage).transforms
        new = {transform.child_frame_id.lstrip("/") for transform in transforms} - self.taken
        self.taken |= new
        self._say(new & self._ours)
        if any(transform.child in new for transform in self._fixed):
            self.send_static(self._fixed)

    def _say(self, frames: set[str]) -> None:
        if frames:
            names = ", ".join(sorted(frames))
            self._node.get_logger().info(f"It leaves {names} to the node that also publishes it.")

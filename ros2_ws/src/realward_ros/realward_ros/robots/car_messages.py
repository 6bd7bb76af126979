"""A car's standard messages: obstacles, lights, the route, and what its base takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, PoseStamped, TwistStamped
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message

from realward_hardware.channels import Array
from realward_hardware.drivers.car.driver import Order
from realward_hardware.errors import InputError, suggest
from realward_hardware.perception import PEDESTRIAN_SIZE, Obstacle
from realward_hardware.robots.car import Body
from realward_ros.node import Program
from realward_ros.topics.messages import BASE_FRAME, seconds

try:
    from visualization_msgs.msg import Marker
    from visualization_msgs.msg import MarkerArray as MarkerArray
except ImportError as error:
    raise InputError(f"A car needs the ROS 2 package visualization_msgs ({error}).") from None

TWIN_TOPIC = "twin/drive"  # not `drive`, so that a twin's commands never reach a real base
WATCHDOG = "watchdog_node"
MAX_BOXES, MAX_PATH_BYTES = 500, 2 * 2**20
UNDIRECTED = "undirected"  # the namespace of boxes whose front is not known
BOX_HEIGHT = 1.5  # m, as drawn
_SOLID = (Marker.CUBE, Marker.CYLINDER, Marker.SPHERE)
_LABELS = (Marker.ARROW, Marker.TEXT_VIEW_FACING)


def seconds_of(header: Any) -> float:
    """Return a header's stamp in seconds."""
    return seconds(header.stamp)


def require_frame(header: Any, frame: str) -> None:
    """Raise InputError unless a header is in the map's frame."""
    if header.frame_id != frame:
        raise InputError(
            f"its frame is {header.frame_id!r}, but the parameter map_frame is {frame!r}"
        )


def boxes(obstacles: Sequence[Obstacle], header: Any) -> Any:
    """Return obstacles as a MarkerArray. Its first marker clears the last, and is stamped."""
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for obstacle in obstacles:
        body, name = obstacle.body, "obstacles" if obstacle.directed else UNDIRECTED
        marker = Marker(header=header, ns=name, id=obstacle.number, type=Marker.CUBE)
        place, turn, scale = marker.pose.position, marker.pose.orientation, marker.scale
        place.x, place.y, place.z = body.x, body.y, body.z + BOX_HEIGHT / 2
        turn.w, turn.z = math.cos(body.heading / 2), math.sin(body.heading / 2)
        scale.x, scale.y, scale.z = body.length, body.width, BOX_HEIGHT
        marker.color.r, marker.color.a = 1.0, 0.5
        marker.points = [Point(x=body.vx, y=body.vy)]
        markers.append(marker)
    return MarkerArray(markers=markers)


class BoxReader:
    """Reads MarkerArrays, each a whole scene. A box with no velocity gets it from its motion."""

    def __init__(self, frame: str) -> None:
        self._frame = frame
        self._before: dict[tuple[str, int], tuple[float, Body]] = {}

    def read(self, message: Any) -> tuple[list[Obstacle], float | None]:
        """The obstacles, and their stamp unless the message is empty."""
        if len(message.markers) > MAX_BOXES:
            raise InputError(f"it has {len(message.markers)} markers; the limit is {MAX_BOXES}")
        shown = [m for m in message.markers if m.action == Marker.ADD and m.type not in _LABELS]
        obstacles, places = [], {}
        for marker in shown:
            if marker.type not in _SOLID:
                raise InputError(f"marker {marker.id} is of type {marker.type}, and not a cube")
            require_frame(marker.header, self._frame)
            stamp = seconds_of(marker.header)
            body = self._body(marker, stamp)
            places[marker.ns, marker.id] = stamp, body
            obstacles.append(Obstacle(marker.id, body, marker.ns != UNDIRECTED))
        self._before = places
        return obstacles, min(
            (seconds_of(m.header) for m in shown or message.markers), default=None
        )

    def _body(self, marker: Any, stamp: float) -> Body:
        place, q, size = marker.pose.position, marker.pose.orientation, marker.scale
        then, before = self._before.get((marker.ns, marker.id), (stamp, None))
        if marker.points:
            vx, vy = marker.points[0].x, marker.points[0].y
        elif before and 0 < stamp - then < 1:
            vx, vy = (place.x - before.x) / (stamp - then), (place.y - before.y) / (stamp - then)
        else:
            vx = vy = 0.0
        heading = math.atan2(
            2 * (q.w * q.z + q.x * q.y), q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z
        )
        ground, is_small = place.z - size.z / 2, max(size.x, size.y) <= PEDESTRIAN_SIZE
        return Body(place.x, place.y, ground, heading, vx, vy, size.x, size.y, 0.0, is_small)


def lights(colours: Mapping[str, str], header: Any) -> Any:
    """Return traffic lights' colours, by their ids, as a DiagnosticArray."""
    values = [KeyValue(key=name, value=colour) for name, colour in colours.items()]
    return DiagnosticArray(header=header, status=[DiagnosticStatus(name="lights", values=values)])


def read_lights(message: Any) -> dict[str, str]:
    """Return each light's colour by its id. One in a status that is not OK is unknown: ""."""
    return {
        pair.key: pair.value if status.level == DiagnosticStatus.OK else ""
        for status in message.status
        for pair in status.values
    }


def path(points: Array, header: Any) -> Any:
    """Return (n, 3) points in m as a Path."""
    poses = [PoseStamped(header=header) for _ in points]
    for pose, (x, y, z) in zip(poses, points.tolist(), strict=True):
        pose.pose.position = Point(x=x, y=y, z=z)
    return Path(header=header, poses=poses)


def read_path(content: bytes, frame: str) -> Array:
    """Return the (n, 3) points, in m, of a serialised Path in `frame`."""
    try:
        if len(content) > MAX_PATH_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_PATH_BYTES >> 20} MiB")
        message = deserialize_message(content, Path)
        if message.poses:
            require_frame(message.header, frame)
    except InputError as error:
        raise InputError(f"route cannot be used: {error}") from None
    places = [pose.pose.position for pose in message.poses]
    return np.array([(place.x, place.y, place.z) for place in places]).reshape(-1, 3)


def base_of(program: Program) -> tuple[str, str]:
    """The kind of message that the base takes, and the topic on which it listens."""
    base, takes = program.parameter("base", "twin"), program.parameter("twin_takes", "twist")
    return (takes, TWIN_TOPIC) if base == "twin" else (base, "drive")


def read_order(message: Any, wheelbase: float) -> tuple[float, float]:
    """The speed and the steering angle. A twist at rest cannot say the second, and gives 0."""
    if not hasattr(message, "twist"):
        drive = getattr(message, "drive", message)
        return drive.speed, drive.steering_angle
    speed, turning = message.twist.linear.x, message.twist.angular.z
    return speed, math.atan(turning * wheelbase / speed) if speed else 0.0


def base_message(base: str, wheelbase: float) -> tuple[type, Callable[[Order], Any]]:
    """The type that this kind of base takes, and how to write an order in it."""

    def twist(order: Order) -> Any:
        message = TwistStamped()
        message.header.frame_id, message.twist.linear.x = BASE_FRAME, order.speed
        message.twist.angular.z = order.speed * math.tan(order.steering_angle) / wheelbase
        return message

    if base == "twist":
        return TwistStamped, twist
    if base not in (known := ("twist", "ackermann", "carla")):
        raise InputError(f"There is no base {base!r}. {suggest(base, known)}")
    try:
        from ackermann_msgs.msg import AckermannDrive, AckermannDriveStamped
    except ImportError as error:
        raise InputError(f"{base} needs the ROS 2 package ackermann_msgs ({error}).") from None

    def signed(order: Order) -> Any:
        """CARLA's bridge reads the acceleration's sign, unlike the message's own definition."""
        return AckermannDrive(
            steering_angle=order.steering_angle,
            speed=0.0 if order.stopping else order.speed,
            acceleration=order.acceleration,
        )

    def stamped(order: Order) -> Any:
        message = AckermannDriveStamped(drive=signed(order))
        message.header.frame_id = BASE_FRAME
        message.drive.acceleration = max(abs(order.acceleration), 0.01)  # zero means "no limit"
        return message

    return (AckermannDrive, signed) if base == "carla" else (AckermannDriveStamped, stamped)

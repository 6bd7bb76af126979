"""Transforms, joint states and odometry as serialised ROS 2 messages, without needing ROS 2.

The same bytes go into recordings and onto topics. Stamps are in nanoseconds.
"""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.descriptions.follower import BASE_FRAME, ODOM_FRAME
from realward_hardware.descriptions.urdf import Transform
from realward_hardware.rotations import rotation_matrix

TF_TYPE, JOINTS_TYPE = "tf2_msgs/msg/TFMessage", "sensor_msgs/msg/JointState"
ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
_ENCAPSULATION = b"\x00\x01\x00\x00"  # little-endian CDR
_FIELDS = {
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "sensor_msgs/JointState": "std_msgs/Header header, string[] name, float64[] position, "
    "float64[] velocity, float64[] effort",
    "nav_msgs/Odometry": "std_msgs/Header header, string child_frame_id, "
    "geometry_msgs/PoseWithCovariance pose, geometry_msgs/TwistWithCovariance twist",
    "std_msgs/Header": "builtin_interfaces/Time stamp, string frame_id",
    "builtin_interfaces/Time": "int32 sec, uint32 nanosec",
    "geometry_msgs/TransformStamped": "std_msgs/Header header, string child_frame_id, "
    "geometry_msgs/Transform transform",
    "geometry_msgs/Transform": "geometry_msgs/Vector3 translation, "
    "geometry_msgs/Quaternion rotation",
    "geometry_msgs/PoseWithCovariance": "geometry_msgs/Pose pose, float64[36] covariance",
    "geometry_msgs/TwistWithCovariance": "geometry_msgs/Twist twist, float64[36] covariance",
    "geometry_msgs/Pose": "geometry_msgs/Point position, geometry_msgs/Quaternion orientation",
    "geometry_msgs/Twist": "geometry_msgs/Vector3 linear, geometry_msgs/Vector3 angular",
    "geometry_msgs/Point": "float64 x, float64 y, float64 z",
    "geometry_msgs/Vector3": "float64 x, float64 y, float64 z",
    "geometry_msgs/Quaternion": "float64 x, float64 y, float64 z, float64 w",
}
_ODOMETRY_NUMBERS = 7 + 36 + 6 + 36  # with which an Odometry ends


def definition(kind: str) -> str:
    """Return a type's fields, and those of each type within it, as a bag stores them."""
    names, sections = [kind.replace("/msg/", "/")], list[str]()
    for name in names:
        fields = _FIELDS[name].split(", ")
        heading = [f"{'=' * 80}\nMSG: {name}"] if sections else []
        sections.append("\n".join([*heading, *fields, ""]))
        inner = dict.fromkeys(field.split()[0].removesuffix("[]") for field in fields)
        names += [other for other in inner if other in _FIELDS and other not in names]
    return "".join(sections)


class _Cdr(bytearray):
    def numbers(self, code: str, *values: float) -> None:
        self.extend(bytes(-len(self) % (8 if code == "d" else 4)))
        self.extend(struct.pack(f"<{len(values)}{code}", *values))

    def text(self, text: str) -> None:
        content = text.encode() + b"\0"
        self.numbers("I", len(content))
        self.extend(content)

    def header(self, stamp: int, frame: str) -> None:
        self.numbers("i", *divmod(stamp, 10**9))
        self.text(frame)


def pack_transforms(stamp: int, transforms: Sequence[Transform]) -> bytes:
    """Serialise a `TFMessage`."""
    message = _Cdr()
    message.numbers("I", len(transforms))
    for parent, child, position, (w, *vector) in transforms:
        message.header(stamp, parent)
        message.text(child)
        message.numbers("d", *position, *vector, w)
    return _ENCAPSULATION + message


def pack_joints(stamp: int, positions: Mapping[str, float]) -> bytes:
    """Serialise a `JointState` of one or more positions."""
    message = _Cdr()
    message.header(stamp, "")
    message.numbers("I", len(positions))
    for name in positions:
        message.text(name)
    message.numbers("I", len(positions))
    message.numbers("d", *positions.values())
    message.numbers("I", 0, 0)  # no velocities, and no efforts
    return _ENCAPSULATION + message


def pack_odometry(stamp: int, values: Values, prefix: str = "") -> bytes:
    """Serialise an `Odometry`, whose twist is in the body frame. What `values` lacks is zero."""
    w, *vector = values["orientation"].tolist()
    velocity = values.get("linear_velocity", np.zeros(3)) @ rotation_matrix(values["orientation"])
    numbers = np.zeros(_ODOMETRY_NUMBERS)
    numbers[:3], numbers[3:7] = values["position"], [*vector, w]
    numbers[43:46], numbers[46:49] = velocity, values.get("angular_velocity", 0)
    numbers[7:43:7], numbers[49::7] = (values.get(f"{p}_variance", 0) for p in ("pose", "twist"))
    message = _Cdr()
    message.header(stamp, prefix + ODOM_FRAME)
    message.text(prefix + BASE_FRAME)
    message.numbers("d", *numbers.tolist())
    return _ENCAPSULATION + message


def unpack_pose(content: bytes) -> Array:
    """Return x, y, z and then w, x, y, z, of an `Odometry` that `pack_odometry` serialised."""
    numbers = np.frombuffer(content[-8 * _ODOMETRY_NUMBERS :], "<f8", _ODOMETRY_NUMBERS)
    return numbers[[0, 1, 2, 6, 3, 4, 5]]

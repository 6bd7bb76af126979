"""Standard messages to channels and back. ROS has quaternions as x, y, z, w; channels do not."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState, Joy, PointCloud2, PointField
from std_msgs.msg import Float32MultiArray, Header, MultiArrayDimension
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.descriptions.follower import BASE_FRAME as BASE_FRAME
from realward_hardware.descriptions.follower import ODOM_FRAME
from realward_hardware.errors import InputError
from realward_hardware.perception.height_scan import MAX_POINTS
from realward_hardware.rotations import rotation_matrix

JOINT_FIELDS = {
    "joint_position": "position",
    "joint_velocity": "velocity",
    "joint_torque": "effort",
    "joint_target": "position",
}
MAX_CHUNK_STEPS = 300
UNMEASURED = -1  # as the first entry of a covariance
_IMU_AXES = {"orientation": "wxyz", "angular_velocity": "xyz", "linear_acceleration": "xyz"}
_AT_ORIGIN = {
    **dict.fromkeys(("position", "linear_velocity", "angular_velocity"), np.zeros(3)),
    "orientation": np.array([1.0, 0.0, 0.0, 0.0]),
}
_ARRAY_HEADER = re.compile(r"(.*)@(\d{1,10}):(\d{1,9})")  # frame_id, sec and nanosec
_FLOATS = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}


def _get(part: Any, axes: str = "xyz") -> Array:
    return np.array([getattr(part, axis) for axis in axes])


def _set(part: Any, values: Array, axes: str = "xyz") -> None:
    for axis, value in zip(axes, values.tolist(), strict=True):
        setattr(part, axis, float(value))


def seconds(time_or_duration: Any) -> float:
    """Return a Time or a Duration message in seconds."""
    return time_or_duration.sec + 1e-9 * time_or_duration.nanosec


def set_header(message: Any, stamp: Any, frame_id: str | None = None) -> None:
    """Stamp a message, if its type can be. An array has no header, so its label holds one."""
    if isinstance(message, Float32MultiArray):
        time = "0:0" if stamp is None else f"{stamp.sec}:{stamp.nanosec}"
        label, size = f"{frame_id or ''}@{time}", len(message.data)
        message.layout.dim = [MultiArrayDimension(label=label, size=size, stride=size)]
    elif hasattr(message, "header"):
        if stamp is not None:
            message.header.stamp = stamp
        if frame_id is not None:
            message.header.frame_id = frame_id


def header_of(message: Any) -> Any:
    """Return the Header that a message has, or that `set_header` gave it, or else None."""
    if not isinstance(message, Float32MultiArray):
        return getattr(message, "header", None)
    found = _ARRAY_HEADER.fullmatch(message.layout.dim[0].label) if message.layout.dim else None
    if not found or int(found[2]) >= 2**31:
        return None
    header = Header(frame_id=found[1])
    header.stamp.sec, header.stamp.nanosec = int(found[2]), int(found[3])
    return header


def _order(names: Sequence[str], joints: Sequence[str]) -> list[int]:
    places = {name: index for index, name in enumerate(names)}
    if len(places) < len(names):
        raise InputError("it names a joint twice")
    if missing := [name for name in joints if name not in places]:
        raise InputError(f"it lacks the joint {', '.join(missing)}")
    return [places[name] for name in joints]


def read_joints(message: Any, channels: Sequence[str], joints: Sequence[str]) -> Values:
    """Return channels from a JointState, which may hold its joints in any order, and others too."""
    values, order, count = {}, _order(message.name, joints), len(message.name)
    for channel in channels:
        numbers = getattr(message, JOINT_FIELDS[channel])
        if len(numbers) != count:
            field = JOINT_FIELDS[channel]
            raise InputError(f"it has {len(numbers)} values of {field} for {count} joints")
        values[channel] = np.array(numbers)[order]
    return values


def read_joint_channels(message: Any, channels: Sequence[Channel]) -> Values:
    """Return channels from a JointState, each in the order of the first one's labels."""
    return read_joints(message, [channel.name for channel in channels], channels[0].labels)


def joint_state(values: Values, joints: Sequence[str]) -> Any:
    """Return a JointState of whichever joint channels `values` has."""
    message = JointState(name=list(joints))
    for channel in JOINT_FIELDS.keys() & values.keys():
        setattr(message, JOINT_FIELDS[channel], values[channel].astype(float).tolist())
    return message


def read_trajectory(message: Any, joints: Sequence[str], rate_hz: float) -> Array:
    """Return (steps, joints) in rad, from a JointTrajectory whose points are one period apart."""
    order, points = _order(message.joint_names, joints), message.points
    if not 1 <= len(points) <= MAX_CHUNK_STEPS:
        raise InputError(f"it has {len(points)} points, not 1 to {MAX_CHUNK_STEPS}")
    for step, point in enumerate(points):
        if len(point.positions) != len(message.joint_names):
            raise InputError(f"its point {step} does not have a position for each joint")
        if abs(seconds(point.time_from_start) - step / rate_hz) > 1e-3:
            raise InputError(f"its points do not start at 0 and follow at {rate_hz:g} Hz")
    return np.array([point.positions for point in points])[:, order]


def trajectory(chunk: Array, joints: Sequence[str], rate_hz: float) -> Any:
    """Return (steps, joints) in rad as a JointTrajectory whose points are one period apart."""
    points = [JointTrajectoryPoint(positions=row) for row in chunk.astype(float).tolist()]
    for step, point in enumerate(points):
        offset = point.time_from_start
        offset.sec, offset.nanosec = divmod(round(1e9 * step / rate_hz), 10**9)
    return JointTrajectory(joint_names=list(joints), points=points)


def read_imu(message: Any, wanted: Sequence[str] = ("orientation",)) -> Values:
    """Return an Imu's three channels. One that is `wanted` must have been measured."""
    if "orientation" in wanted and message.orientation_covariance[0] == UNMEASURED:
        raise InputError("it carries no orientation; run an IMU filter in between")
    for name in wanted:
        if getattr(message, f"{name}_covariance")[0] == UNMEASURED:
            raise InputError(f"it carries no {name}")
    return {name: _get(getattr(message, name), axes) for name, axes in _IMU_AXES.items()}


def imu(values: Values) -> Any:
    """Return an Imu in the base's frame, in which a missing channel is marked as unmeasured."""
    message = Imu()
    message.header.frame_id = BASE_FRAME
    for name, axes in _IMU_AXES.items():
        if name in values:
            _set(getattr(message, name), values[name], axes)
        else:
            getattr(message, f"{name}_covariance")[0] = UNMEASURED
    return message


def read_odometry(message: Any) -> Values:
    """Return an Odometry's four channels, with `linear_velocity` turned into the world frame."""
    pose, twist = message.pose.pose, message.twist.twist
    orientation = _get(pose.orientation, "wxyz")
    return {
        "position": _get(pose.position),
        "orientation": orientation,
        "linear_velocity": rotation_matrix(orientation) @ _get(twist.linear),
        "angular_velocity": _get(twist.angular),
    }


def odometry(values: Values) -> Any:
    """Return an Odometry, whose twist is in the body frame. A missing channel is zero, or level."""
    values, message = {**_AT_ORIGIN, **values}, Odometry(child_frame_id=BASE_FRAME)
    message.header.frame_id = ODOM_FRAME
    pose, twist = message.pose.pose, message.twist.twist
    _set(pose.position, values["position"])
    _set(pose.orientation, values["orientation"], "wxyz")
    _set(twist.linear, values["linear_velocity"] @ rotation_matrix(values["orientation"]))
    _set(twist.angular, values["angular_velocity"])
    return message


def read_twist(message: Any) -> Values:
    """Return a Twist or a TwistStamped as both a `velocity_command` and a `flight_velocity`."""
    twist = getattr(message, "twist", message)
    return {
        "velocity_command": np.array([twist.linear.x, twist.linear.y, twist.angular.z]),
        "flight_velocity": _get(twist.linear),
    }


def twist(linear: Array, yaw_rate: float) -> Any:
    """Return a Twist of a velocity in m/s, and a yaw rate in rad/s."""
    message = Twist()
    _set(message.linear, linear)
    message.angular.z = float(yaw_rate)
    return message


def planar_twist(command: Array) -> Any:
    """Return a Twist of vx, vy and yaw rate."""
    return twist(np.array([*command[:2], 0.0]), command[2])


def read_target(message: Any) -> Values:
    """Return a MultiDOFJointTrajectoryPoint's target. What it leaves out is zero."""
    if len(message.transforms) != 1:
        raise InputError(f"it has {len(message.transforms)} transforms, not one")
    velocity, acceleration = (
        _get(twists[0].linear) if twists else np.zeros(3)
        for twists in (message.velocities, message.accelerations)
    )
    return {
        "target_position": _get(message.transforms[0].translation),
        "target_velocity": velocity,
        "target_acceleration": acceleration,
    }


def read_array(message: Any, shape: tuple[int, ...]) -> Array:
    """Return a Float32MultiArray's values in this shape."""
    if len(message.data) != np.prod(shape):
        raise InputError(f"it has {len(message.data)} values, not {np.prod(shape)}")
    return np.array(message.data).reshape(shape)


def array(values: Array) -> Any:
    """Return values as a flat Float32MultiArray."""
    return Float32MultiArray(data=values.astype(float).ravel().tolist())


def read_packed(message: Any, channels: Sequence[Channel]) -> Values:
    """Return channels from a Joy, the one standard array of floats that has a header."""
    ends = np.cumsum([channel.size for channel in channels])
    if len(message.axes) != ends[-1]:
        raise InputError(f"it has {len(message.axes)} values, not {ends[-1]}")
    parts = np.split(np.array(message.axes), ends[:-1])
    return {c.name: part.reshape(c.shape) for c, part in zip(channels, parts, strict=True)}


def packed(values: Values, channels: Sequence[Channel]) -> Any:
    """Return a Joy whose axes hold each channel in turn, flat."""
    message = Joy()
    for channel in channels:
        message.axes.frombytes(values[channel.name].astype(np.float32).tobytes())
    return message


def read_points(message: Any) -> Array:
    """Return (n, 3) from a PointCloud2 of any layout. Of a large cloud, an even share is kept."""
    fields = {field.name: field for field in message.fields}
    if not all(axis in fields and fields[axis].datatype in _FLOATS for axis in "xyz"):
        raise InputError("it has no floating-point fields x, y and z")
    order, shape = ">" if message.is_bigendian else "<", (message.height, message.width)
    if not message.height * message.width:
        return np.zeros((0, 3))
    skip = -(-message.height * message.width // MAX_POINTS)
    try:
        columns = [
            np.ndarray(
                shape,
                order + _FLOATS[fields[axis].datatype],
                message.data,
                fields[axis].offset,
                (message.row_step, message.point_step),
            )
            for axis in "xyz"
        ]
        if message.height * message.width * 12 > len(message.data):  # strides of zero
            raise ValueError
    except (TypeError, ValueError):
        raise InputError("it holds less data than its size and fields say") from None
    with np.errstate(invalid="ignore"):
        return np.column_stack([column.flat[::skip] for column in columns]).astype(float)


def point_cloud(points: Array) -> Any:
    """Return (n, 3) points, in m in the base's frame, as a PointCloud2."""
    message = PointCloud2(height=1, width=len(points), point_step=12, row_step=12 * len(points))
    message.header.frame_id = BASE_FRAME
    message.fields = [
        PointField(name=axis, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, axis in enumerate("xyz")
    ]
    message.data.frombytes(points.astype("<f4").tobytes())
    return message

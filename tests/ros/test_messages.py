import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy")
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Imu, JointState, PointCloud2, PointField
from std_msgs.msg import Float32MultiArray, String

from realward_hardware.errors import InputError
from realward_hardware.recording import cdr
from realward_ros.topics import messages


@given(st.permutations(["a", "b", "c", "extra"]))
def test_joints_bind_by_name(names):
    message = JointState(name=names, position=[float(ord(name[0])) for name in names])
    values = messages.read_joints(message, ["joint_position"], ["c", "a", "b"])
    assert values["joint_position"].tolist() == [99, 97, 98]


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (["a", "c"], "lacks the joint b"),
        (["a", "b", "a"], "twice"),
        (["a", "b"], "0 values of velocity"),
    ],
)
def test_joints_that_cannot_be_bound_are_named(names, reason):
    with pytest.raises(InputError, match=reason):
        messages.read_joints(JointState(name=names), ["joint_velocity"], ["a", "b"])


def test_quaternions_change_order_at_the_edge():
    values = {"orientation": np.array([0.9, 0.1, 0.3, -0.3]), "angular_velocity": np.arange(3.0)}
    message = messages.imu(values | {"linear_acceleration": np.zeros(3)})
    assert (message.orientation.x, message.orientation.w, message.angular_velocity.z) == (
        0.1,
        0.9,
        2,
    )
    assert messages.read_imu(message)["orientation"].tolist() == [0.9, 0.1, 0.3, -0.3]
    blind = Imu()
    blind.orientation_covariance[0] = -1
    with pytest.raises(InputError, match="no orientation"):
        messages.read_imu(blind)


def test_odometrys_twist_is_in_the_body_frame():
    """A third of a turn about (1, 1, 1) takes body x to world y, y to z, and z to x."""
    message = Odometry()
    turn, linear = message.pose.pose.orientation, message.twist.twist.linear
    turn.w = turn.x = turn.y = turn.z = 0.5
    linear.x, linear.y, linear.z = 1.0, 2.0, 3.0
    values = messages.read_odometry(message)
    assert values["linear_velocity"].tolist() == [3, 1, 2]
    assert messages.odometry(values).twist.twist.linear == linear


def cloud(data, width, height=1, point_step=12, row_step=0, offsets=(0, 4, 8), kind=7, **more):
    fields = [
        PointField(name=n, offset=o, datatype=kind) for n, o in zip("xyz", offsets, strict=True)
    ]
    sizes = {"width": width, "height": height, "point_step": point_step, "row_step": row_step}
    return PointCloud2(data=data, fields=fields, **sizes, **more)


def test_a_padded_big_endian_cloud_of_doubles():
    rows = [struct.pack(">d4xdd", z, x, y) + b"pad" for x, y, z in ((1, 2, 3), (4, 5, 6))]
    message = cloud(
        b"".join(rows), 1, 2, 28, 31, (12, 20, 0), PointField.FLOAT64, is_bigendian=True
    )
    assert messages.read_points(message).tolist() == [[1, 2, 3], [4, 5, 6]]


SIZES = st.integers(0, 20) | st.integers(0, 2**32 - 1)


@given(st.binary(max_size=200), SIZES, SIZES, SIZES, SIZES, st.tuples(SIZES, SIZES, SIZES))
def test_any_cloud_gives_points_or_a_reason(data, width, height, point_step, row_step, offsets):
    try:
        points = messages.read_points(cloud(data, width, height, point_step, row_step, offsets))
    except InputError as error:
        assert "less data" in str(error)
    else:
        assert points.shape == (width * height, 3)


def test_ros_itself_decodes_a_recordings_messages():
    array = deserialize_message(cdr.pack_array(np.array([[1.5, -2], [3, 4]])), Float32MultiArray)
    assert list(array.data) == [1.5, -2, 3, 4]
    assert deserialize_message(cdr.pack_string("safe stop"), String).data == "safe stop"

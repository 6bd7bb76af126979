"""Image messages, chunks and stamps, against hand-worked values."""

import io

import numpy as np
import PIL.Image
import pytest

pytest.importorskip("rclpy")
from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CompressedImage, Image

from realward_hardware.errors import InputError
from realward_ros.topics import images, messages
from realward_ros.topics.stamps import Stamps

RED, BLUE, GREY, WHITE = (255, 0, 0), (0, 0, 255), (128, 128, 128), (255, 255, 255)


def raw(encoding, rows, width=2, padding=3, **changes):
    fields = {"height": len(rows), "width": width, "step": len(rows[0]) + padding}
    data = b"".join(bytes(row) + b"\x07" * padding for row in rows)
    message = Image(encoding=encoding, data=data, **fields | changes)
    return deserialize_message(serialize_message(message), Image)


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("rgb8", [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]]),
        ("bgr8", [[3, 2, 1, 6, 5, 4], [9, 8, 7, 12, 11, 10]]),
        ("rgba8", [[1, 2, 3, 0, 4, 5, 6, 0], [7, 8, 9, 0, 10, 11, 12, 0]]),
        ("bgra8", [[3, 2, 1, 0, 6, 5, 4, 0], [9, 8, 7, 0, 12, 11, 10, 0]]),
    ],
)
def test_each_colour_order_gives_the_same_image_whatever_its_padding(encoding, rows):
    assert images.read_image(raw(encoding, rows)).ravel().tolist() == list(range(1, 13))


@pytest.mark.parametrize(
    ("encoding", "order"), [("yuv422", [1, 0, 3, 2]), ("yuv422_yuy2", range(4))]
)
def test_webcam_colours_are_those_of_bt_601(encoding, order):
    yuyv = np.array([[81, 90, 81, 240], [41, 240, 41, 110], [126, 128, 235, 128]])
    image = images.read_image(raw(encoding, yuyv[:, order].tolist()))
    assert np.abs(image - np.array([[RED, RED], [BLUE, BLUE], [GREY, WHITE]])).max() <= 1


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (raw("mono8", [[1, 2]]), "its encoding is 'mono8'"),
        (raw("rgb8", [[0] * 6], height=2), "are not 2x2 pixels"),
        (raw("rgb8", [[0] * 6], width=4), "are not 4x1 pixels"),
        (raw("rgb8", [[0] * 6], width=0), "each side"),
        (raw("yuv422", [[0] * 6], width=3), "in pairs"),
    ],
)
def test_an_image_that_cannot_be_read_says_why(message, reason):
    with pytest.raises(InputError, match=reason):
        images.read_image(message)


def test_a_compressed_image_has_true_colours_and_a_torn_one_is_refused():
    file = io.BytesIO()
    PIL.Image.new("RGB", (40, 30), RED).save(file, "jpeg")
    message = CompressedImage(format="bgr8; jpeg compressed bgr8", data=file.getvalue())
    assert np.abs(images.read_compressed(message) - np.full((30, 40, 3), RED)).max() <= 2
    for data in (file.getvalue()[:-20], b""):
        with pytest.raises(InputError, match="not a whole JPEG"):
            images.read_compressed(CompressedImage(data=data))


def test_a_chunks_joints_are_bound_by_name_and_its_rate_must_be_the_drivers():
    chunk = np.arange(80.0).reshape(40, 2)
    message = messages.trajectory(chunk, ["b", "a"], 30)
    assert messages.seconds(message.points[33].time_from_start) == pytest.approx(1.1)
    assert (messages.read_trajectory(message, ["a", "b"], 30) == chunk[:, ::-1]).all()
    for joints, rate_hz, reason in [(["a"], 31, "at 31 Hz"), (["c"], 30, "lacks the joint c")]:
        with pytest.raises(InputError, match=reason):
            messages.read_trajectory(message, joints, rate_hz)
    message.points[2].positions.pop()
    with pytest.raises(InputError, match="point 2"):
        messages.read_trajectory(message, ["a"], 30)


def test_a_stamp_is_dated_on_the_robots_clock_even_if_the_wall_clock_jumps_back():
    stamps = Stamps()
    stamps.keep_for(5)
    for wall, monotonic in [(1000, 1), (1003, 4), (20, 7)]:
        stamps.note(Time(sec=wall), monotonic)
    assert [stamps.read_at(Time(sec=s)) for s in (1000, 1003, 20, 21)] == [-np.inf, 4, 7, -np.inf]

"""The two ROS 2 message types of a recording, as little-endian CDR, without needing ROS 2."""

import struct

import numpy as np

from realward_hardware.channels import Array

_HEADER = b"\x00\x01\x00\x00"
_DIVIDER = "=" * 80
ARRAY_TYPE, STRING_TYPE = "std_msgs/msg/Float32MultiArray", "std_msgs/msg/String"
DEFINITIONS = {
    ARRAY_TYPE: f"""std_msgs/MultiArrayLayout layout
float32[] data
{_DIVIDER}
MSG: std_msgs/MultiArrayLayout
std_msgs/MultiArrayDimension[] dim
uint32 data_offset
{_DIVIDER}
MSG: std_msgs/MultiArrayDimension
string label
uint32 size
uint32 stride
""",
    STRING_TYPE: "string data\n",
}
_ARRAY_START = struct.Struct("<4s3I")  # the header, no dimensions, no offset, and the count


def pack_array(values: Array) -> bytes:
    """Serialise values as a flat `Float32MultiArray`."""
    return _ARRAY_START.pack(_HEADER, 0, 0, values.size) + values.astype("<f4").tobytes()


def unpack_array(content: bytes) -> Array:
    """The values of a `Float32MultiArray` that `pack_array` serialised."""
    header, dimensions, _, count = _ARRAY_START.unpack_from(content)
    if header[:2] != _HEADER[:2] or dimensions:
        raise ValueError("a message is not laid out as Realward writes it")
    return np.frombuffer(content, "<f4", count, _ARRAY_START.size)


def pack_string(text: str) -> bytes:
    """Serialise text as a `String`."""
    content = text.encode() + b"\0"
    return _HEADER + struct.pack("<I", len(content)) + content


def unpack_string(content: bytes) -> str:
    """The text of a serialised `String`."""
    (size,) = struct.unpack_from("<I", content, 4)
    return content[8 : 7 + size].decode()

"""Image messages to RGB arrays, (height, width, 3) uint8, and back."""

import io
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.perception.images import MAX_SIDE

# Bytes in a pixel, and where R, G and B are among them.
_COLOURS = {
    "rgb8": (3, slice(0, 3)),
    "bgr8": (3, slice(2, None, -1)),
    "rgba8": (4, slice(0, 3)),
    "bgra8": (4, slice(2, None, -1)),
}
# Where the first Y, U and V are in the four bytes of two pixels.
_YUV = {"yuv422": (1, 0, 2), "uyvy": (1, 0, 2), "yuv422_yuy2": (0, 1, 3), "yuyv": (0, 1, 3)}
# ITU-R BT.601 at video range, as webcams give it: from Y - 16, U - 128 and V - 128.
_BT601 = np.array([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]], np.float32)


def read_image(message: Any) -> Array:
    """Return an Image as RGB, which may be a view of the message's own bytes."""
    encoding, height, width = message.encoding, message.height, message.width
    if encoding not in _COLOURS | _YUV:
        raise InputError(f"its encoding is {encoding!r}, not one of {', '.join(_COLOURS | _YUV)}")
    _require_size(width, height)
    depth = 2 if encoding in _YUV else _COLOURS[encoding][0]
    if message.step < width * depth or len(message.data) != height * message.step:
        raise InputError(
            f"its {len(message.data)} bytes, in rows of {message.step}, are not "
            f"{width}x{height} pixels of {encoding}"
        )
    rows = np.frombuffer(message.data, np.uint8).reshape(height, -1)[:, : width * depth]
    if encoding in _COLOURS:
        return rows.reshape(height, width, depth)[..., _COLOURS[encoding][1]]
    if width % 2:
        raise InputError(f"its width is {width}, but {encoding} holds pixels in pairs")
    y, u, v = _YUV[encoding]
    planes = [rows[:, y::2], rows[:, u::4].repeat(2, axis=1), rows[:, v::4].repeat(2, axis=1)]
    centred = np.stack(planes, axis=-1) - np.array([16, 128, 128], np.float32)
    return (centred @ _BT601.T + 0.5).clip(0, 255).astype(np.uint8)


def read_compressed(message: Any) -> Array:
    """Return a JPEG or PNG as RGB. The file holds true colours, whatever `format` says."""
    try:
        import PIL.Image
    except ImportError:
        raise InputError("it is compressed, which needs Pillow: pip install pillow") from None
    try:
        with PIL.Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG")) as file:
            _require_size(*file.size)
            if file.mode not in ("RGB", "RGBA", "P"):
                raise InputError(f"it is not in colour, but of the mode {file.mode}")
            return np.asarray(file.convert("RGB"))
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        raise InputError("it is not a whole JPEG or PNG file") from None


def image(pixels: Array) -> Any:
    """Return (height, width, 3) uint8 RGB as an Image."""
    height, width, _ = pixels.shape
    message = Image(height=height, width=width, encoding="rgb8", step=3 * width)
    message.data.frombytes(pixels.tobytes())
    return message


def _require_size(width: int, height: int) -> None:
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise InputError(f"it is {width}x{height}; each side should have 1 to {MAX_SIDE} pixels")

"""Writes Motion JPEG in an AVI file as pictures come, which needs no encoder but Pillow."""

import io
import struct
from pathlib import Path

from PIL import Image

MAX_BYTES = 2**30  # as much as every player takes of a plain AVI; later pictures are left out
_HAS_INDEX = _KEY_FRAME = 0x10


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)


class Video:
    def __init__(self, path: Path, size: tuple[int, int], frame_seconds: float) -> None:
        self._size, self._microseconds = size, round(frame_seconds * 1e6)
        self._index: list[bytes] = []
        self._length = 4  # of the list of pictures, from its name on
        self._file = path.open("wb")
        self._file.write(self._header())

    def add(self, picture: Image.Image) -> None:
        if self._length > MAX_BYTES:
            return
        jpeg = io.BytesIO()
        picture.save(jpeg, "JPEG", quality=80)
        self._index.append(struct.pack("<4s3I", b"00dc", _KEY_FRAME, self._length, jpeg.tell()))
        self._length += self._file.write(_chunk(b"00dc", jpeg.getvalue()))

    def close(self) -> None:
        with self._file:
            self._file.write(_chunk(b"idx1", b"".join(self._index)))
            self._file.seek(0)
            self._file.write(self._header())

    def _header(self) -> bytes:
        (width, height), count, period = self._size, len(self._index), self._microseconds
        main = struct.pack("<10I16x", period, 0, 0, _HAS_INDEX, count, 0, 1, 0, width, height)
        stream = b"vidsMJPG" + struct.pack("<12x4I16x2H", period, 10**6, 0, count, width, height)
        form = struct.pack("<3I2H4sI16x", 40, width, height, 1, 24, b"MJPG", 3 * width * height)
        streams = _chunk(b"LIST", b"strl" + _chunk(b"strh", stream) + _chunk(b"strf", form))
        head = b"AVI " + _chunk(b"LIST", b"hdrl" + _chunk(b"avih", main) + streams)
        head += b"LIST" + struct.pack("<I", self._length)
        total = len(head) + self._length + 8 + 16 * count
        return b"RIFF" + struct.pack("<I", total) + head + b"movi"

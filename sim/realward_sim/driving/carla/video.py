"""Writes a drive's video as Motion JPEG, which every build of PyAV can encode."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image


class Video:
    """A video file with frames of `size` pixels (width, height) at a fixed rate."""

    def __init__(self, path: Path, size: tuple[int, int], frame_seconds: float) -> None:
        self._file = av.open(str(path), "w")
        rate = Fraction(1 / frame_seconds).limit_denominator(1000)
        self._stream = self._file.add_stream("mjpeg", rate, {"qmin": "4", "qmax": "4"})
        self._stream.width, self._stream.height = size
        self._stream.pix_fmt = "yuvj420p"

    def add(self, image: Image.Image) -> None:
        """Append one frame."""
        self._file.mux(self._stream.encode(av.VideoFrame.from_ndarray(np.asarray(image))))

    def close(self) -> None:
        """Flush the encoder, and close the file."""
        with self._file:
            self._file.mux(self._stream.encode(None))

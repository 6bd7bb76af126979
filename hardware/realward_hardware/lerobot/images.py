"""RGB images to and from MP4 files, and the PNG or JPEG bytes of an image column."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.lerobot.contents import Clip
from realward_hardware.lerobot.files import require_file
from realward_hardware.perception.images import MAX_SIDE

# Training reads frames at random, so every second one is a key frame, as in LeRobot.
ENCODERS = {
    "h264": ("libx264", {"g": "2", "crf": "20", "preset": "superfast", "tune": "zerolatency"}),
    "av1": ("libsvtav1", {"g": "2", "crf": "30", "preset": "12"}),
}
PIXEL_FORMAT = "yuv420p"
_IMAGE_CODECS = {b"\x89P": "png", b"\xff\xd8": "mjpeg"}
_LIMITED = {"max_pixels": str(MAX_SIDE**2)}


class VideoFile:
    """An MP4 file being written, at a constant rate."""

    def __init__(self, path: Path, codec: str, fps: int, height: int, width: int) -> None:
        os.environ.setdefault("SVT_LOG", "1")  # or it prints its whole configuration each time
        encoder, options = ENCODERS[codec]
        self._file = av.open(str(path.absolute()), "w", format="mp4")
        layout: dict[str, Any] = {"height": height, "width": width, "pix_fmt": PIXEL_FORMAT}
        self._stream: Any = self._file.add_stream(encoder, fps, dict(options), **layout)
        self._period, self._count = Fraction(1, fps), 0

    def add(self, image: Array) -> None:
        """Encode one (height, width, 3) RGB frame."""
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts, frame.time_base = self._count, self._period
        self._file.mux(self._stream.encode(frame))
        self._count += 1

    def close(self) -> None:
        """Flush the encoder, and finish the file."""
        try:
            self._file.mux(self._stream.encode(None))
        finally:
            self._file.close()


def count_frames(path: Path, fps: float) -> int:
    """The number of frames in a video, according to its header."""
    with _video(path) as (_, stream):
        return stream.frames or round((stream.duration or 0) * stream.time_base * fps)


def decode_clip(clip: Clip, length: int, fps: float) -> Iterator[Array]:
    """Exactly `length` RGB frames from the clip's start. Raises InputError if one is missing."""
    with _video(clip.path) as (file, stream):
        start = clip.start + float((stream.start_time or 0) * stream.time_base)
        if clip.start:
            file.seek(int(start / stream.time_base), stream=stream)
        count = 0
        for frame in file.decode(stream):
            if (slot := round((frame.time - start) * fps)) < 0:
                continue
            if slot != count or frame.is_corrupt:
                break
            yield frame.to_ndarray(format="rgb24")
            if (count := count + 1) == length:
                return
    raise InputError(
        f"{clip.path} is missing frames: it has no sound one at {clip.start + count / fps:.3f} s, "
        f"for frame {count} of an episode of {length} at {fps:g} Hz."
    )


def encode_png(image: Array) -> bytes:
    """A (height, width, 3) RGB image as the bytes of a PNG file."""
    codec: Any = av.CodecContext.create("png", "w")
    (codec.height, codec.width, _), codec.pix_fmt = image.shape, "rgb24"
    codec.thread_count = 1
    packets = codec.encode(av.VideoFrame.from_ndarray(image, "rgb24")) + codec.encode(None)
    return b"".join(map(bytes, packets))


def decode_image(content: bytes) -> Array:
    """Decode a PNG or JPEG file to RGB. Raises ValueError if it is neither, or is damaged."""
    if content[:2] not in _IMAGE_CODECS:
        raise ValueError("an image is missing, or is neither PNG nor JPEG")
    codec: Any = av.CodecContext.create(_IMAGE_CODECS[content[:2]], "r")
    codec.options, codec.thread_count = {**_LIMITED, "err_detect": "explode"}, 1
    try:
        (frame,) = codec.decode(av.Packet(content)) + codec.decode(None)
    except av.FFmpegError as error:
        raise ValueError(f"an image cannot be decoded ({error.strerror})") from None
    return frame.to_ndarray(format="rgb24")


@contextmanager
def _video(path: Path) -> Iterator[tuple[Any, Any]]:
    require_file(path)
    try:
        # The format is fixed, since a playlist with this name could lead to any file or host.
        with av.open(str(path.absolute()), format="mp4", options=dict(_LIMITED)) as file:
            if not file.streams.video:
                raise InputError(f"{path} holds no video.")
            if file.streams.video[0].codec_context is None:
                raise InputError(f"{path} has a codec that this build of PyAV cannot decode.")
            yield file, file.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path} is truncated, or is no MP4 video: {error.strerror}.") from None

"""Turns clips into images at a steady rate, and those into an H.264 video."""

import dataclasses
import functools
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from realward.artifacts.video.renderer import Renderer
from realward.artifacts.video.viewpoint import following
from realward_hardware.errors import InputError
from realward_hardware.tools.console import as_unicode
from realward_sim.interfaces import Clip, Frame, Marker
from realward_sim.interfaces.clips import FRAME_RATE, LONGEST

TRAIL, INK = (0.25, 0.45, 0.75), (28, 34, 44)
# PyAV's wheels have the first. A build of your own may have neither.
ENCODER = next((name for name in ("libx264", "libopenh264") if name in av.codecs_available), None)
NO_ENCODER = "This build of PyAV cannot write H.264. Run: pip install --force-reinstall av"


@dataclass(frozen=True)
class Format:
    """A video's size in pixels, its frames a second, and the most seconds of one clip."""

    size: tuple[int, int] = (854, 480)
    rate: int = FRAME_RATE
    seconds: float = LONGEST
    quality: int = 20  # x264's rate factor; lower is better


def frames_of(clip: Clip, rate: float, seconds: float) -> tuple[list[float], list[Frame]]:
    """The times and frames of the last `seconds` of a clip, at `rate` a second."""
    last = len(clip) - 1
    count = math.floor(min(last / clip.rate_hz, seconds) * rate + 1e-6) + 1
    rows = (last - np.arange(count)[::-1] * clip.rate_hz / rate).clip(min=0)
    posed, frames = functools.lru_cache(2)(clip.frame), []
    for row in rows.round(6).tolist():
        if clip.rate_hz >= 2 * rate or row.is_integer():
            frames.append(posed(round(row)))
        else:
            jump = clip.scene.view.distance / 2
            frames.append(_between(posed(int(row)), posed(int(row) + 1), row % 1, jump))
    return (clip.start + rows / clip.rate_hz).tolist(), _with_trail(clip, frames, rate)


def images_of(clip: Clip, form: Format, title: str | None = "") -> Iterator[Image.Image]:
    """Draw a clip. Each image has `title`, the time and the caption on it, unless that is None."""
    times, frames = frames_of(clip, form.rate, form.seconds)
    renderer, viewpoints = Renderer(clip.scene, form.size), following(clip.scene, frames, form.rate)
    font = _font(max(form.size[1] // 28, 11))
    for time, frame, viewpoint in zip(times, frames, viewpoints, strict=True):
        image = renderer.draw(frame, viewpoint)
        if title is not None:
            lines = filter(None, [title, f"{time:.1f} s   {frame.caption}".strip()])
            for line, text in enumerate(lines):  # at the top, clear of a player's controls
                _label(image, font, text, line)
        yield image


def video_of(clips: Sequence[Clip], form: Format) -> bytes:
    """An MP4 file of these clips in turn, each under its title."""
    return to_mp4((image for clip in clips for image in images_of(clip, form, clip.title)), form)


def to_mp4(images: Iterable[Image.Image], form: Format) -> bytes:
    """Encode images as H.264 in MP4, in the form that browsers play."""
    if ENCODER is None:
        raise InputError(NO_ENCODER)
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        options = {"crf": str(form.quality), "preset": "superfast"}
        stream: Any = container.add_stream(ENCODER, form.rate, options)
        (stream.width, stream.height), stream.pix_fmt = form.size, "yuv420p"
        stream.codec_context.thread_count = 1  # drawing takes far longer
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")))
        container.mux(stream.encode(None))
    return file.getvalue()


def _between(before: Frame, after: Frame, share: float, jump: float) -> Frame:
    """A body that appears, goes, or moves by over `jump` stays as it is in the nearer frame."""
    nearer = before if share < 0.5 else after
    move = after.positions - before.positions
    steady = np.linalg.norm(move, axis=1, keepdims=True) < jump
    sign = np.where((before.orientations * after.orientations).sum(axis=1) < 0, -1, 1)[:, None]
    turns = (1 - share) * before.orientations + share * sign * after.orientations
    markers = []
    earlier, later = ({each.name: each.points for each in f.markers} for f in (before, after))
    for marker in nearer.markers:
        a, b = (points.get(marker.name, marker.points) for points in (earlier, later))
        moves = a.shape == b.shape and np.abs(b - a).max(initial=0) < jump / 4
        markers.append(dataclasses.replace(marker, points=a + share * (b - a)) if moves else marker)
    return dataclasses.replace(
        nearer,
        positions=np.where(steady, before.positions + share * move, nearer.positions),
        orientations=np.where(steady, turns, nearer.orientations),
        markers=markers,
    )


def _with_trail(clip: Clip, frames: list[Frame], rate: float) -> list[Frame]:
    view, bodies = clip.scene.view, clip.scene.bodies
    if not (view.trail and view.follow in bodies):
        return frames
    path = np.array([frame.positions[bodies.index(view.follow)] for frame in frames])
    length, radius = round(view.trail * rate), view.distance / 450
    trails = (path[max(index - length, 0) : index + 1] for index in range(len(frames)))
    return [
        dataclasses.replace(f, markers=[*f.markers, Marker("trail", "line", trail, TRAIL, radius)])
        for f, trail in zip(frames, trails, strict=True)
    ]


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


@functools.lru_cache(256)
def _glyphs(word: str, font: Any) -> Image.Image:
    """A word's mask. Words recur from frame to frame, and are slow to draw."""
    mask = Image.new("L", (math.ceil(font.getlength(word) + font.size / 3), round(1.3 * font.size)))
    ImageDraw.Draw(mask).text((0, 0), word, 255, font)
    return mask


def _label(image: Image.Image, font: Any, text: str, line: int) -> None:
    words = [
        _glyphs(word, font) for word in " ".join(as_unicode(text[:200]).splitlines()).split(" ")
    ]
    pad, high = font.size // 3, words[0].height
    x, y = 2 * pad, 2 * pad + line * (high + pad)
    plate = Image.new("L", (sum(word.width for word in words) + 2 * pad, high + pad), 190)
    image.paste((255, 255, 255), (x - pad, y - pad // 2), plate)
    for word in words:
        image.paste(INK, (x, y), word)
        x += word.width

"""Draws a wire-frame animation as a GIF, with no need for a display or OpenGL."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from realward_hardware.channels import Array
from realward_hardware.tools.console import as_unicode
from realward_sim.interfaces import Animation

WIDTH, HEIGHT = 640, 400
OVERSAMPLE = 2  # drawn larger and then reduced, for smooth lines
AZIMUTH, ELEVATION = math.radians(25), math.radians(22)
_RIGHT = np.array([math.cos(AZIMUTH), math.sin(AZIMUTH), 0.0])
_AWAY = np.array([-math.sin(AZIMUTH), math.cos(AZIMUTH), 0.0])
_UP = math.sin(ELEVATION) * _AWAY + math.cos(ELEVATION) * np.array([0.0, 0.0, 1.0])


def to_gif(animation: Animation) -> bytes:
    """The animation as a looping GIF file."""
    frames = [_frame(animation, index) for index in range(len(animation.segments))]
    palette = frames[len(frames) // 2].quantize(48, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    file = io.BytesIO()
    milliseconds = round(1000 * animation.frame_seconds)
    first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return file.getvalue()


def _frame(animation: Animation, index: int) -> Image.Image:
    image = Image.new("RGB", (WIDTH * OVERSAMPLE, HEIGHT * OVERSAMPLE), "white")
    pen = ImageDraw.Draw(image)
    right, up = np.eye(3)[:2] if animation.from_above else (_RIGHT, _UP)

    def draw(points: Array, colour: str, width: int) -> None:
        offsets = (points - animation.focus[index]) * image.width / animation.view_width
        pixels = np.stack([offsets @ right, -offsets @ up], axis=1) + np.array(image.size) / 2
        if np.isfinite(pixels).all():
            pen.line(pixels.clip(-1e4, 1e4).ravel().tolist(), colour, width * OVERSAMPLE)

    for line in animation.scenery:
        draw(line, "#c4c9cf", 1)
    for segment, colour in zip(animation.segments[index], animation.colours, strict=True):
        draw(segment, colour, 2)
    image = image.reduce(OVERSAMPLE)
    caption = as_unicode(animation.captions[index]) if animation.captions else ""
    text = f"{index * animation.frame_seconds * animation.speed:5.1f} s   {caption}"
    ImageDraw.Draw(image).text((10, 8), text, "#222222", ImageFont.load_default(15))
    return image

"""What a model is asked about: one car's channels, or a ready image with a speed and a command."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots import car
from realward_hardware.vlm import birds_eye

_SHAPES = {channel.name: channel.shape for channel in car.INPUTS if channel.name != "yaw_rate"}
SCENE_CHANNELS = tuple(_SHAPES)
COMMANDS = ("turn left", "turn right", "go straight", "follow lane", "change left", "change right")
LEFT, RIGHT, STRAIGHT, FOLLOW, CHANGE_LEFT, CHANGE_RIGHT = range(len(COMMANDS))
NOTICE = 12.0  # m before a junction, from which its command holds
TURN = math.radians(35)  # through a junction; less is straight on
CHANGE = 0.3  # m between the route and the centre of its lane
IMAGE_SIZES, DEFAULT_SIZE = range(32, 2049), 384  # px; for a VLM that was not tuned here
_FAR = 1e5  # no channel of a scene comes near this, and Pillow's coordinates overflow far beyond


@dataclass(frozen=True)
class Situation:
    """What a model is shown and told about one scene."""

    image: Image.Image  # RGB, square
    speed: float  # m/s, never negative
    command: int  # in COMMANDS
    is_drawn: bool  # rather than a ready image


def from_image(image: Array, speed: float, command: int = FOLLOW) -> Values:
    """A question about a camera's RGB image, (height, width, 3) uint8, at `speed` in m/s."""
    return {"image": image, "speed": np.array([speed], np.float32), "command": np.array([command])}


def straight_road(speed: float) -> Values:
    """The channels of a car at `speed` in the middle of an empty lane."""
    scene = {channel.name: np.zeros(channel.shape, channel.dtype) for channel in car.INPUTS}
    scene["speed"][0] = speed
    scene["route"][:, 0] = car.ROUTE_SPACING * np.arange(car.ROUTE_POINTS)
    scene["route"][:, 3:5] = 3.5, 10.0  # m wide; m/s allowed
    return scene


def command_of(route: Array, lanes: Array | None = None) -> int:
    """The index in COMMANDS that the `route` and `lanes` channels imply."""
    in_junction = route[:, 5] > 0.5
    if in_junction[: round(NOTICE / car.ROUTE_SPACING) + 1].any():
        entry = int(in_junction.argmax())
        beyond = np.flatnonzero(~in_junction[entry:])
        end = entry + int(beyond[0]) if len(beyond) else len(route) - 1
        turn = math.remainder(route[end, 2] - route[entry, 2], math.tau)
        return STRAIGHT if abs(turn) < TURN else LEFT if turn > 0 else RIGHT
    if lanes is not None:
        x, y, heading, _ = lanes[1]
        aside = ((complex(*route[0, :2]) - complex(x, y)) * np.exp(-1j * heading)).imag
        slant = math.remainder(route[0, 2] - heading, math.tau)
        if abs(aside) > CHANGE and abs(slant) > 0.01:
            return CHANGE_LEFT if slant > 0 else CHANGE_RIGHT
    return FOLLOW


def check_size(size: int | None) -> None:
    """Raise InputError unless `size`, in pixels, is None or one of IMAGE_SIZES."""
    if size is not None and size not in IMAGE_SIZES:
        raise InputError(
            f"An image of {size} px is not possible. Choose from {IMAGE_SIZES[0]} to "
            f"{IMAGE_SIZES[-1]}."
        )


def situation(question: Mapping[str, Any], size: int) -> Situation:
    """Validate a question, and draw its scene or resize its image to `size` pixels a side."""
    if "image" not in question:
        scene = {name: _checked(question, name, shape) for name, shape in _SHAPES.items()}
        command = command_of(scene["route"], scene["lanes"] if scene["lanes_mask"][1] else None)
        drawn = Image.fromarray(birds_eye.draw(scene, size))
        return Situation(drawn, max(0.0, float(scene["speed"][0])), command, is_drawn=True)
    pixels = np.asarray(question["image"])
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(
            f"An image should be RGB, (height, width, 3) uint8, not {pixels.shape} {pixels.dtype}."
        )
    speed, command = (
        _checked({"command": FOLLOW, **question}, name, (1,))[0] for name in ("speed", "command")
    )
    if command not in range(len(COMMANDS)):
        raise InputError(f"There is no command {command}. They count from 0: {COMMANDS}.")
    image = Image.fromarray(pixels).resize((size, size), Image.Resampling.BOX)
    return Situation(image, max(0.0, float(speed)), int(command), is_drawn=False)


def _checked(question: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Array:
    value = np.atleast_1d(np.asarray(question.get(name)))
    if value.shape != shape or value.dtype.kind not in "biuf":
        raise InputError(f"A question about a scene needs {name!r}: numbers, of shape {shape}.")
    if not (np.abs(value.astype(float)) < _FAR).all():
        raise InputError(f"The scene's {name!r} holds NaN, or a number past {_FAR:g}.")
    return value

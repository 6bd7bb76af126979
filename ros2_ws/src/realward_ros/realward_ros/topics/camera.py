"""A camera's topic as an input. Only the frames that are used are decoded."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from sensor_msgs.msg import CompressedImage, Image

from realward_hardware.channels import Array, Channel
from realward_hardware.errors import InputError
from realward_hardware.perception.images import central_square
from realward_ros.node import Program
from realward_ros.topics import images, messages
from realward_ros.topics.topic_input import Input, InputContext

MAX_IMAGE_AGE = 0.3  # s: at 15 Hz, three frames may be lost


def options_of(program: Program) -> tuple[bool, float, bool]:
    """Return the parameters `compressed`, `max_image_age` in s, and `check_image_stamps`."""
    return (
        program.parameter("compressed", False),
        program.positive("max_image_age", MAX_IMAGE_AGE, most=10.0),
        program.parameter("check_image_stamps", True),
    )


class Camera(Input):
    """A camera's newest frame. An exact repeat is ignored, since a real sensor has noise.

    With `pixels`, it is cropped as in training. `beside` is a sensor whose stamps share the
    camera's clock, which reveals frames that were held up on their way.
    """

    def __init__(
        self, program: Program, name: str, pixels: int | None, beside: Input | None = None
    ) -> None:
        compressed, max_age, check_stamps = options_of(program)
        topic, kind = name, Image
        self._decode: Callable[[Any], Array] = images.read_image
        if compressed:  # image_transport's name, after any remapping
            topic, kind = f"{program.node.resolve_topic_name(name)}/compressed", CompressedImage
            self._decode = images.read_compressed
        super().__init__(program, topic, kind, [], lambda _: {}, max_age)
        self.names, self._pixels = [name], pixels
        self._beside = beside if check_stamps else None
        self._message: Any = None
        self._image: Array | None = None
        self._refusal = ("", -math.inf)

    def values(self, now: float) -> dict[str, Array] | None:
        """Return the newest frame as RGB, or None if it is too old or cannot be decoded."""
        if self.silent(now):
            return None
        if self._image is None:
            try:
                image = self._decode(self._message)
            except InputError as error:
                self._problem = str(error)
                return None
            self._image = central_square(image, self._pixels) if self._pixels else image
            self._problem = ""
        return {self.names[0]: self._image}

    def problem(self, now: float) -> str:
        """Return why there is no frame, such as a frozen camera, or ""."""
        reason, when = self._refusal
        if self.silent(now) and when > self.arrived and now - when <= self._max_age:
            return f"{self.topic} is {reason}"
        return super().problem(now)

    def _receive(self, message: Any) -> None:
        now, lag = time.monotonic(), self._lag(message.header.stamp)
        if self._message is not None and message.data == self._message.data:
            self._refusal = "frozen: it repeats one frame exactly", now
        elif lag > self._max_age and self._beside:
            self._refusal = f"stale: its stamps are {lag:.2f} s behind {self._beside.topic}'s", now
        else:
            self._message, self._image = message, None
            self.arrived, self.stamp = now, message.header.stamp
            self.on_message()

    def _lag(self, stamp: Any) -> float:
        if self._beside is None or self._beside.stamp is None or not messages.seconds(stamp):
            return 0.0
        return messages.seconds(self._beside.stamp) - messages.seconds(stamp)


def subscribe(context: InputContext, channels: Sequence[Channel]) -> list[Input]:
    """Listen to one camera for each channel, on the topic of its name."""
    beside = context.sensors[-1] if context.sensors else None
    return [Camera(context.program, c.name, c.shape[0], beside) for c in channels]

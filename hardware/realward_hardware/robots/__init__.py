"""What each robot can sense and be commanded to do. One module per family."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.errors import InputError

ORIENTATION = Channel("orientation", (4,), "1", labels=("w", "x", "y", "z"))  # body to world
ANGULAR_VELOCITY = Channel("angular_velocity", (3,), "rad/s")  # body frame
INSTRUCTION = Channel("instruction", (384,), "1")  # the sentence as its encoder embeds it
INSTRUCTION_TEXT = Channel("instruction_text", (256,), "UTF-8", "uint8")  # padded with zeros
IMAGE_PREFIX = "image_"


def text_as_channel(text: str) -> Array:
    """Return a sentence as the zero-padded UTF-8 bytes of `instruction_text`."""
    encoded, size = text.encode(), INSTRUCTION_TEXT.size
    if len(encoded) > size:
        raise InputError(f"The instruction has {len(encoded)} bytes, over the limit of {size}.")
    return np.frombuffer(encoded.ljust(size, b"\0"), np.uint8).copy()


@dataclass(frozen=True)
class Robot:
    """A robot's channels. `inputs` is all that the real one supplies, and an export may read."""

    name: str
    family: str
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]

    def to_json(self) -> dict[str, Any]:
        """Return the robot as plain values, for JSON."""
        return {
            "name": self.name,
            "family": self.family,
            "inputs": [channel.to_json() for channel in self.inputs],
            "outputs": [channel.to_json() for channel in self.outputs],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Robot":
        """Rebuild a robot from the result of `to_json`."""
        inputs, outputs = (tuple(map(Channel.from_json, data[k])) for k in ("inputs", "outputs"))
        return cls(data["name"], data["family"], inputs, outputs)

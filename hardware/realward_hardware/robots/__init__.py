"""What each robot can sense and be commanded to do. One module per family."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from realward_hardware.channels import Channel

ORIENTATION = Channel("orientation", (4,), "1", labels=("w", "x", "y", "z"))  # body to world
ANGULAR_VELOCITY = Channel("angular_velocity", (3,), "rad/s")  # body frame


@dataclass(frozen=True)
class Robot:
    """`inputs` is all that the real machine can supply, and so all that an export may read."""

    name: str
    family: str
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "family": self.family,
            "inputs": [channel.to_json() for channel in self.inputs],
            "outputs": [channel.to_json() for channel in self.outputs],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Robot":
        inputs, outputs = (tuple(map(Channel.from_json, data[k])) for k in ("inputs", "outputs"))
        return cls(data["name"], data["family"], inputs, outputs)

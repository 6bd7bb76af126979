"""The messages between Realward and a server's worker: lines of JSON, in the map's frame."""

import dataclasses
import json
import socket
import time
from dataclasses import dataclass
from typing import Any

from realward_hardware.errors import CheckError
from realward_hardware.robots.car import Body

Command = tuple[float, float]  # acceleration and steering angle


class SimulatorError(CheckError):
    """The server or its client failed, through no fault of the policy."""


@dataclass(frozen=True)
class Setup:
    """What the worker needs to start one drive."""

    route: list[list[float]]  # x, y, z and heading, every metre
    seed: int
    vehicle: str  # the car's blueprint
    vehicles: int
    pedestrians: int
    crossing_chance: float
    radius: float  # m from the car, within which the others are kept
    weather: str | dict[str, float]
    video: str | None  # the file to write
    video_size: tuple[int, int]
    frame_timeout: float


@dataclass(frozen=True)
class Frame:
    """The world after one tick."""

    ego_id: int
    bodies: dict[int, Body]  # by actor id, the car's included
    lights: list[int]
    collisions: list[tuple[str, int]]  # the car's, since the last frame: kind and actor id

    @property
    def ego(self) -> Body:
        """The car's own body."""
        return self.bodies[self.ego_id]

    @property
    def others(self) -> list[Body]:
        """Every body but the car's."""
        return list(self.others_by_id.values())

    @property
    def others_by_id(self) -> dict[int, Body]:
        """Every body but the car's, by actor id."""
        return {actor: body for actor, body in self.bodies.items() if actor != self.ego_id}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Frame":
        """Rebuild a frame from a worker's reply."""
        bodies = {int(actor): Body(**body) for actor, body in data["bodies"].items()}
        hits = [(kind, actor) for kind, actor in data["collisions"]]
        return cls(data["ego_id"], bodies, data["lights"], hits)


def _plain(value: Any) -> Any:
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"{type(value).__name__} cannot be sent")
    return vars(value)


def encoded(message: Any) -> bytes:
    """Encode a message, which may hold dataclasses, as one line of JSON."""
    return json.dumps(message, default=_plain, allow_nan=False).encode() + b"\n"


def receive(link: socket.socket, deadline: float | None = None) -> Any:
    """Read one message; raise EOFError if the peer is gone, or TimeoutError at `deadline`."""
    content = bytearray()
    while not content.endswith(b"\n"):
        link.settimeout(None if deadline is None else max(deadline - time.monotonic(), 1e-3))
        if not (part := link.recv(1 << 20)):
            raise EOFError
        content += part
    return json.loads(content)

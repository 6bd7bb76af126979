"""The keys of configs/sim/carla.yaml."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, field_serializer, field_validator, model_validator
from typing_extensions import override

from realward_sim.interfaces import Command, IdleKeys, SimSettings

MAX_SERVERS = 256
Port = Annotated[int, Field(ge=1024, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Pixels = Annotated[int, Field(ge=16, le=4096)]


def host_and_port(address: str) -> tuple[str, int]:
    """Split HOST:PORT, or raise ValueError."""
    found = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError(f"{address!r} is not HOST:PORT, such as localhost:2000")
    return found[1], int(found[2])


class CarlaSettings(SimSettings):
    """The settings of `sim=carla`: which servers to use, and how to run them."""

    one_process: ClassVar[str] = "which drives all of sim.servers"
    servers: Annotated[list[str], Field(max_length=MAX_SERVERS)]
    start: Annotated[int, Field(ge=1, le=MAX_SERVERS)]
    port: Port
    gpus: list[NonNegativeInt]
    quality: Literal["Low", "Epic"]
    traffic_manager_port: Port | None
    check_version: bool
    tick_hz: Annotated[float, Field(ge=10, le=200)]  # CARLA's physics needs 10
    vehicle: str
    weather: str | None
    crossing_chance: Annotated[float, Field(ge=0, le=1)]
    video: bool
    video_size: tuple[Pixels, Pixels]
    timeout: Seconds
    load_timeout: Seconds
    start_timeout: Seconds
    frame_timeout: Seconds
    retries: Annotated[int, Field(ge=0, le=100)]
    resume: str | None

    @field_validator("servers", mode="before")
    @classmethod
    def _one_needs_no_brackets(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("servers")
    @classmethod
    def _are_addresses(cls, addresses: list[str]) -> list[str]:
        if len({host_and_port(address.lower()) for address in addresses}) < len(addresses):
            raise ValueError("a server is named twice, but can run only one world")
        return addresses

    @model_validator(mode="after")
    def _fit_together(self) -> "CarlaSettings":
        if self.video and not self.servers and not self.gpus:
            raise ValueError("video needs a renderer, so name a GPU in sim.gpus")
        if self.video and self.frame_timeout >= self.timeout:
            raise ValueError("frame_timeout should be shorter than timeout")
        if max(self.port + 3 * self.start, (self.traffic_manager_port or 0) + self.count) > 65536:
            raise ValueError("the servers' ports would pass 65535")
        return self

    @field_serializer("servers", "resume")
    def _not_stored(self, value: object) -> list[str] | None:
        """Evaluating a shared bundle must not take over the servers that it was trained on."""
        return [] if isinstance(value, list) else None

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if self.servers:
            yield ["start", "port", "gpus", "quality"], "sim.servers names servers that already run"
        if not self.video:
            yield ["video_size", "frame_timeout"], "only sim.video=true reads it"
        if command.verb == "train":
            yield ["resume"], "it goes on with an evaluation; a run goes on with resume="

    @property
    def count(self) -> int:
        """The number of servers, and so of worlds."""
        return len(self.servers) or self.start

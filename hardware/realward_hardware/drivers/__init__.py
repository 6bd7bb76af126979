"""Drivers: each owns one robot's link and its supervisor, and knows nothing of ROS 2."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.safety.supervisor import Fault, Mode


@dataclass(frozen=True)
class Status:
    mode: Mode
    phase: str  # the mode's name, or a finer one such as "lying down"
    faults: list[Fault]  # of the latest safe stop, its cause first
    blockers: list[Fault]  # while passive: why arming would be refused now
    details: dict[str, str] = field(default_factory=dict)
    heard: bool = True  # whether the robot's readings are arriving


class Driver(ABC):
    """One thread calls every method, and none of them waits for the robot."""

    rate_hz: float
    """How often `step` must be called at least. More often is fine."""
    sensors: tuple[Channel, ...]
    """What `step` may return."""
    wants: tuple[Channel, ...]
    """What `receive` takes."""

    @abstractmethod
    def step(self) -> dict[str, Array]:
        """Read the link, supervise, and send. Returns the readings that are new, if any."""

    @abstractmethod
    def receive(self, values: Values) -> None:
        """Take commands or targets. They are not trusted."""

    @abstractmethod
    def arm(self) -> list[Fault]:
        """Begin to stand up or take off. Returns the reasons for refusing, or nothing."""

    @abstractmethod
    def disarm(self) -> None:
        """Lie down or land if need be, and then go passive. This also ends a safe stop."""

    @abstractmethod
    def estop(self) -> None:
        """Damp or cut the motors now."""

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def close(self) -> None:
        """Let go of the link. To end gently, first `disarm`, and `step` until passive."""

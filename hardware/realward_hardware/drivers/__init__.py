"""Drivers: each owns one robot's link and its supervisor, and knows nothing of ROS 2."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError, suggest
from realward_hardware.plugins import load_plugin, plugin_names
from realward_hardware.safety.supervisor import Fault, Mode, Supervisor

GROUP = "realward.drivers"
"""Each entry point is named after a robot or a family, and is called with the `Parameters`, the
bundle and `dry_run` to give a `Driver`."""


@dataclass(frozen=True)
class Status:
    """A driver's mode and problems at one moment, as its diagnostics show them."""

    mode: Mode
    phase: str  # the mode's name, or a finer one such as "lying down"
    faults: list[Fault]  # of the latest safe stop, its cause first
    blockers: list[Fault]  # while passive: why arming would be refused now
    details: dict[str, str] = field(default_factory=dict)
    heard: bool = True  # whether the robot's readings are arriving
    warnings: list[str] = field(default_factory=list)  # what is wrong, but is being ridden out


class Driver(ABC):
    """One robot's link and supervisor. One thread calls every method, and none of them waits."""

    rate_hz: float
    """How often `step` must be called at least. More often is fine."""
    sensors: tuple[Channel, ...]
    """What `step` may return."""
    wants: tuple[Channel, ...]
    """What `receive` takes."""
    machine: str
    """The robot's kind and address, such as `go2 eth0`. Its emergency stop is stored by it."""
    vetoes: Callable[[], list[Fault]] = list
    """The program's own reasons not to arm, which a button on the robot must respect too."""
    _supervisor: Supervisor

    @property
    def estopped(self) -> bool:
        """Whether the emergency stop is latched, by `estop` or by a button on the robot."""
        return self._supervisor.estopped

    @abstractmethod
    def step(self) -> dict[str, Array]:
        """Read the link, supervise, and send. Returns the readings that are new, if any."""

    @abstractmethod
    def receive(self, values: Values) -> None:
        """Take commands or targets. They are not trusted."""

    def sent(self) -> dict[str, Array]:
        """Return what last went to the motors, if the supervisor may change it, for a recording."""
        return {}

    @abstractmethod
    def arm(self) -> list[Fault]:
        """Begin to stand up or take off. Returns the reasons for refusing, or nothing."""

    @abstractmethod
    def disarm(self) -> None:
        """Lie down or land if need be, and then go passive.

        This also ends a safe stop, but not an emergency stop, during which it moves nothing.
        """

    @abstractmethod
    def estop(self) -> None:
        """Damp, cut, brake or hold the motors now, and latch until `reset_estop`."""

    def unconfirmed_stop(self) -> str:
        """Return why the motors may not have obeyed `estop`, or "" once the robot shows it."""
        return "" if self.status().heard else "the robot is not answering"

    def reset_estop(self) -> list[Fault]:
        """Release the emergency stop and go passive, moving nothing. Returns any refusals."""
        self._supervisor.reset_estop()
        return []

    def report(self, fault: Fault) -> None:
        """Stop, as mildly as is safe, for a fault that was found elsewhere."""
        self._supervisor.report(fault)

    def services(self) -> dict[str, Callable[[], list[Fault]]]:
        """Return any further actions to offer the user, by name. Each returns its refusals."""
        return {}

    @abstractmethod
    def status(self) -> Status:
        """Return the mode, and what is wrong. It changes nothing."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the link. To end gently, first `disarm`, and `step` until passive."""


def find_driver(*names: str) -> Callable[..., Driver]:
    """Load the entry point of the first of `names` that has one: a robot's, then its family's."""
    installed = plugin_names(GROUP)
    for name in names:
        if name in installed:
            return load_plugin(GROUP, name)
    advice = suggest(names[0], installed) if installed else f"No package offers any of {GROUP}."
    raise InputError(f"There is no driver for {names[0]!r}. {advice}")

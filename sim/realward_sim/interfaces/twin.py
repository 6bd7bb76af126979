"""A twin is one simulated robot that takes the place of the real one."""

from abc import abstractmethod
from typing import Protocol

from realward_hardware.channels import Array, Values
from realward_hardware.robots import Robot
from realward_sim.interfaces.settings import Component


class Twin(Protocol):
    """One simulated robot, with the sensors and actuators of the real one.

    It may also have `scene()`, which gives a `Scene` that poses the values of `truth()`.
    """

    @property
    def robot(self) -> Robot:
        """The channels that it senses and takes."""

    @property
    def time(self) -> float:
        """Simulated seconds since the start: the robot's monotonic clock."""

    def sense(self) -> dict[str, Array]:
        """Return what the robot's sensors read now, noise included."""

    def advance(self, commands: Values, seconds: float) -> None:
        """Send the commands to the actuators, and let time pass."""

    def truth(self) -> dict[str, Array]:
        """Return the true state, for scoring only."""


class TwinSettings(Component):
    """The settings of the config group `twin`."""

    @abstractmethod
    def build(self, robot: Component, seed: int) -> Twin:
        """Make the twin of `robot`, the config of the robot that the policy was trained for."""


class WiredTwin(Protocol):
    """A twin behind its maker's wire protocol, on loopback, for a real driver to talk to."""

    @property
    def period(self) -> float:
        """The simulated seconds in one `step`. The caller paces the steps to the wall clock."""

    def step(self) -> None:
        """Read the wire, let one period pass, and write to the wire. It never waits."""

    def inject(self, fault: str) -> None:
        """Begin the fault `stale_sensor`, `nan_sensor` or `link_lost`."""

    def recover(self) -> None:
        """End every fault."""

    def truth(self) -> dict[str, Array]:
        """As for a `Twin`, with `safe`: whether the motors are damped, cut or landing.

        A twin that can be safe in mid-air also gives `on_floor`.
        """

    def close(self) -> None:
        """Release its sockets or its port."""

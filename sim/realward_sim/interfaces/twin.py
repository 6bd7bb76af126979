"""A twin is one simulated robot that takes the place of the real one."""

from abc import abstractmethod
from typing import Protocol

from realward_hardware.channels import Array, Values
from realward_hardware.robots import Robot
from realward_sim.interfaces.settings import Component


class Twin(Protocol):
    @property
    def robot(self) -> Robot: ...

    @property
    def time(self) -> float:
        """Simulated seconds since the start: the robot's monotonic clock."""

    def sense(self) -> dict[str, Array]:
        """What the robot's sensors read now, noise included."""

    def advance(self, commands: Values, seconds: float) -> None:
        """Send the commands to the actuators, and let time pass."""

    def truth(self) -> dict[str, Array]:
        """The real state, for scoring only."""


class TwinSettings(Component):
    @abstractmethod
    def build(self, robot: Component, seed: int) -> Twin:
        """`robot` is the config of the robot that the policy was trained for."""

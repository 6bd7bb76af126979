"""What the viewer shows: a simulated world or a recording, one step at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from realward_hardware.channels import Array, Channel
from realward_sim.interfaces import Frame, Scene

WINDOW_SECONDS = 10.0  # of the plots


@dataclass(frozen=True)
class History:
    """Named values over the last `WINDOW_SECONDS`."""

    times: Array  # (steps,) s
    curves: Mapping[str, Array]  # each (steps,)


class Player(ABC):
    """A source of frames. One thread calls every method."""

    scene: Scene | None  # None if there is nothing to draw; a new object when its looks change
    cuts: int = 0  # counts the jumps, such as resets, across which frames must not be blended

    @property
    @abstractmethod
    def period(self) -> float:
        """The seconds that the next step takes."""

    @abstractmethod
    def step(self) -> None:
        """Move on by one step."""

    @abstractmethod
    def reset(self) -> None:
        """Begin again."""

    @abstractmethod
    def frame(self) -> Frame | None:
        """Return the poses now, if there is a scene."""

    @abstractmethod
    def images(self) -> dict[str, Array]:
        """Return the image channels now, as the policy gets them."""

    @abstractmethod
    def plots(self) -> dict[str, History]:
        """Return what to plot, by title."""

    @abstractmethod
    def status(self) -> dict[str, str]:
        """Return lines of plain text, by heading."""

    def poll(self) -> None:  # noqa: B027
        """Take in any news from outside. This is called on every frame, also while paused."""


def image_channels(channels: Iterable[Channel]) -> list[str]:
    """Return the names of the channels that are images."""
    return [c.name for c in channels if c.dtype == "uint8" and len(c.shape) == 3]

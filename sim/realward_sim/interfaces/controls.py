"""What a user may change in a running world. `realward view` builds its panel from these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Slider:
    """A number from `low` to `high`. One that `drives` commands the robot, and others vary it."""

    name: str
    low: float
    high: float
    unit: str = ""
    drives: bool = False


@dataclass(frozen=True)
class Point:
    """A target that the user drags. Its value is x, y and z in the world, in metres."""

    name: str


@dataclass(frozen=True)
class Text:
    """An instruction that the user types. `hint` says what it may hold."""

    name: str
    hint: str = ""


@dataclass(frozen=True)
class Push:
    """A sudden change, of `size` by default. Its value has one number for each of the `axes`.

    An axis is the labels of its positive and its negative direction.
    """

    name: str
    size: float
    unit: str = ""
    axes: tuple[tuple[str, str], ...] = (("+", "-"),)


@dataclass(frozen=True)
class Trigger:
    """Events that the user can set off. Its value is one of the `options`."""

    name: str
    options: tuple[str, ...]


Control = Slider | Point | Text | Push | Trigger


@dataclass(frozen=True)
class Hook:
    """A control, bound to one world. Call its functions between steps only.

    A push or a trigger is written once. Any other value is written before every step for as long
    as the user holds it, so it outlasts a reset. `write` may return the channels that it changes,
    with a row for each world: these replace the observation's, or the policy's commands.
    """

    control: Control
    write: Callable[[Any], Any]
    read: Callable[[], Any] | None = None  # the present value; a push or a trigger has none

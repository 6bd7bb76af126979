"""Holds a user's twin to the `Twin` protocol, so that a mistake in it is named."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_sim.interfaces import Scene, Twin
from realward_sim.interfaces.scene import find_scene

# A twin that takes whole physics steps cannot match every period exactly.
SLACK_SECONDS, SLACK_SHARE = 0.1, 0.25


def require_clock(twin: object, passed: float, asked: float) -> None:
    """Raises InputError unless the seconds that `passed` in a twin are about those `asked` for."""
    if not abs(passed - asked) <= SLACK_SECONDS + SLACK_SHARE * asked:
        raise InputError(
            f"{type(twin).__name__}.time moved by {passed:.3g} s, when the twin was advanced by "
            f"{asked:.3g} s. advance(commands, seconds) must add `seconds` to `time`."
        )


class CheckedTwin:
    """A `Twin` around another, whose `sense()` must give the channels `needed`.

    Its time starts at 0. It gives copies, since a twin may change its arrays in place.
    """

    def __init__(self, twin: Twin, needed: Sequence[Channel] = ()) -> None:
        self._twin, self._name, self._needed = twin, type(twin).__name__, needed
        parts = ("robot", "time", "sense", "advance", "truth")
        if lacking := [part for part in parts if not hasattr(twin, part)]:
            raise InputError(
                f"The twin {self._name} lacks {', '.join(lacking)}. A twin has robot, time, "
                "sense(), advance(commands, seconds) and truth()."
            )
        for part, kind, wanted in (("robot", Robot, "a Robot"), ("time", Real, "a number")):
            if not isinstance(value := getattr(twin, part), kind):
                raise InputError(f"{self._name}.{part} is a {type(value).__name__}, not {wanted}.")
        self.robot, self._start, self._asked = twin.robot, twin.time, 0.0
        self._true_shapes: dict[str, tuple[int, ...]] | None = None

    @property
    def time(self) -> float:
        """Simulated seconds since this wrapper was made."""
        return self._twin.time - self._start

    def sense(self) -> dict[str, Array]:
        """The twin's readings, each with the shape of the robot's channel."""
        readings = self._arrays("sense")
        if lacking := [channel.name for channel in self._needed if channel.name not in readings]:
            raise InputError(
                f"{self._name}.sense() lacks {', '.join(lacking)}. It must give all of the "
                f"policy's inputs, targets included. It gives: {', '.join(readings) or 'nothing'}."
            )
        for channel in self.robot.inputs:
            if channel.name in readings and readings[channel.name].shape != channel.shape:
                raise InputError(
                    f"{self._name}.sense() gave {channel.name!r} with shape "
                    f"{readings[channel.name].shape}. It must have shape {channel.shape}."
                )
        return readings

    def advance(self, commands: Values, seconds: float) -> None:
        """Advance the twin, whose clock must keep up."""
        self._twin.advance({name: np.array(value) for name, value in commands.items()}, seconds)
        self._asked += seconds
        require_clock(self._twin, self.time, self._asked)

    def truth(self) -> dict[str, Array]:
        """The twin's true state, which must keep the names and shapes that it first had."""
        truth = self._arrays("truth")
        shapes = {name: value.shape for name, value in truth.items()}
        if self._true_shapes not in (None, shapes):
            raise InputError(
                f"{self._name}.truth() gave {shapes} at {self.time:.3g} s, but "
                f"{self._true_shapes} before. It must keep its names and shapes."
            )
        self._true_shapes = shapes
        return truth

    def scene(self) -> Scene | None:
        """The twin's scene, if it has one."""
        return find_scene(self._twin)

    def _arrays(self, method: str) -> dict[str, Array]:
        given, gave = getattr(self._twin, method)(), f"{self._name}.{method}() gave"
        if not isinstance(given, Mapping):
            raise InputError(f"{gave} a {type(given).__name__}. It must give a dict of arrays.")
        arrays = {}
        for name, value in given.items():
            try:
                arrays[name] = np.asarray(value).copy()
            except (TypeError, ValueError, RuntimeError) as error:
                raise InputError(f"{gave} {name!r}, which is not an array: {error}") from None
        return arrays

"""A user's settings for a driver or a node, each checked against its default."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from realward_hardware.errors import InputError


class Parameters:
    """Settings by name. A ROS 2 node is one of these; without ROS 2, give them as keywords."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def parameter(self, name: str, default: Any) -> Any:
        """Return a value of the default's type. A whole number will do for a float."""
        value = self._given(name, default)
        if isinstance(default, tuple | list):
            numbers = isinstance(value, Sequence) and all(type(x) in (int, float) for x in value)
            if numbers and len(value) == len(default):
                return [float(x) for x in value]
        elif type(value) is type(default) or (type(value), type(default)) == (int, float):
            return type(default)(value)
        raise InputError(f"The parameter {name} is {value!r}; it should be like {default!r}.")

    def positive(self, name: str, default: float, most: float = math.inf) -> float:
        """Return a finite number above 0. `most` refuses a limit that is in the wrong unit."""
        if not 0 < (value := self.parameter(name, default)) < math.inf or value > most:
            bound = "finite" if most == math.inf else f"at most {most:g}"
            raise InputError(f"The parameter {name} is {value}; it should be above 0 and {bound}.")
        return float(value)

    def limits(self, defaults: Any, *names: str) -> Any:
        """Return a dataclass of positive numbers whose named fields, or all, are parameters."""
        values = {
            name: self.positive(name, getattr(defaults, name)) for name in names or vars(defaults)
        }
        return dataclasses.replace(defaults, **values)

    def _given(self, name: str, default: Any) -> Any:
        return self._values.get(name, default)

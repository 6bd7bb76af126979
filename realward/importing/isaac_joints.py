"""Resolves the patterns by which an Isaac Lab config names joints."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from realward.importing.parts import picked
from realward_hardware.errors import InputError

Value = TypeVar("Value")


def matching(pattern: str, names: Sequence[str], where: str) -> list[str]:
    """Returns the joint names that a regular expression matches, of which there must be one."""
    try:
        found = [name for name in names if re.fullmatch(pattern, name)]
    except re.error as error:
        raise InputError(f"{where}: {pattern!r} is not a regular expression: {error}.") from None
    if not found:
        raise InputError(f"{where}: {pattern!r} matches none of the joints {', '.join(names)}.")
    return found


def by_joint(
    given: Value | Mapping[str, Value] | None, names: Sequence[str], default: Value, where: str
) -> dict[str, Value]:
    """Maps joint names to values, from one value for all or from values by pattern."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, default if given is None else given)
    values: dict[str, Value] = {}
    for pattern, value in given.items():
        for name in matching(pattern, names, where):
            if name in values:
                raise InputError(f"{where}: two patterns match {name}.")
            values[name] = value
    return dict.fromkeys(names, default) | values


def numbered(names: tuple[str, ...], ids: Any, where: str) -> tuple[str, ...]:
    """Returns the joints that `joint_ids` chooses: all of them, or those in a list."""
    if ids is None or ids == slice(None):
        return names
    if not (isinstance(ids, list | tuple) and all(type(number) is int for number in ids)):
        raise InputError(f"{where}: joint_ids should be a list of numbers.")
    return picked(names, tuple(ids), f"{where}: joint_ids")


@dataclass(frozen=True)
class Articulation:
    """The joints of a simulated robot, from which its terms select."""

    names: tuple[str, ...]
    ordered: bool  # whether `names` are in the simulator's order

    def select(
        self, patterns: Sequence[str] | None, preserve_order: bool, where: str, ids: Any = None
    ) -> tuple[str, ...]:
        """Returns the joints that a term's patterns or `ids` choose, in that term's order."""
        groups = [matching(pattern, self.names, where) for pattern in patterns or [".*"]]
        listed = [name for group in groups for name in group]
        if twice := [name for name in listed if listed.count(name) > 1]:
            raise InputError(f"{where}: two patterns match {twice[0]}.")
        if len(listed) == 1 or (preserve_order and len(listed) == len(groups)):
            return tuple(listed)
        if not self.ordered:
            raise InputError(
                f"{where} takes joints in the simulator's order, which env.yaml does not hold. "
                "Give joint_order=physx, joint_order=newton or joint_order=[NAME,...], or keep "
                "the run's io_descriptors folder beside its params folder."
            )
        if not patterns:
            return numbered(self.names, ids, where)
        return tuple(listed if preserve_order else (n for n in self.names if n in listed))

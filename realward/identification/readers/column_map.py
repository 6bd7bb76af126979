"""Which columns of a file make which signal, and in what unit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from realward.identification.log import Signal
from realward.identification.signals import SECONDS, kinds
from realward_hardware.channels import Array
from realward_hardware.errors import InputError, suggest
from realward_hardware.user_files import decode, require_file_size

MAX_BYTES = 2**20
TIME = "time"


def key_of(column: str) -> str:
    """A column's name without letter case and surrounding space, which do not count."""
    return column.strip().casefold()


@dataclass(frozen=True)
class Entry:
    """The columns that make one signal."""

    columns: tuple[str, ...]
    factors: tuple[float, ...]  # to our unit and sign
    labels: tuple[str, ...] = ()

    def signal(self, name: str, time: Array, columns: Mapping[str, Array]) -> Signal:
        """The signal in SI units, from columns by their `key_of`."""
        values = np.column_stack([columns[key_of(column)] for column in self.columns])
        return Signal.tidy(name, time, values * self.factors, self.labels)


ColumnMap = dict[str, Entry]


def read_map(path: Path) -> ColumnMap:
    """Read a column map from a YAML file."""
    if not path.is_file():
        raise InputError(f"There is no column map at {path}.")
    require_file_size(path, MAX_BYTES)
    try:
        # Every value stays text, so that a column may be called `on` or `1.10`.
        return parse(yaml.load(decode(path.read_bytes()), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse(entries: Any) -> ColumnMap:
    """Check a column map that is given as plain values."""
    if not isinstance(entries, Mapping) or not entries:
        raise InputError("a column map has lines such as speed: {columns: v, unit: km/h}.")
    return {name: _entry(name, entry) for name, entry in entries.items()}


def _entry(name: str, entry: Any) -> Entry:
    known = kinds()
    if name != TIME and name not in known:
        raise InputError(f"there is no signal {name!r}. {suggest(name, [TIME, *known])}")
    size, units = (1, SECONDS) if name == TIME else (known[name].size, known[name].units)
    if not isinstance(entry, Mapping) or entry.keys() - {"unit"} != {"columns"}:
        raise InputError(f"{name} should have the keys columns and unit, and no others.")
    unit = str(entry.get("unit", "1" if len(units) == 1 else "")).strip().replace("²", "^2")
    if unit not in units:
        problem = f"cannot be in {unit!r}" if unit else "needs a unit"
        raise InputError(f"{name} {problem}. Choose from: {', '.join(units)}.")
    given = [entry["columns"]] if isinstance(entry["columns"], str) else entry["columns"]
    if size is None and not (isinstance(given, Mapping) and given):
        raise InputError(f"{name} takes its columns by joint, as in {{FL_hip_joint: q0, ...}}.")
    if size is not None and not (isinstance(given, list) and len(given) == size):
        raise InputError(f"{name} needs a list of {size} columns.")
    texts = list(given.values()) if isinstance(given, Mapping) else given
    if not all(isinstance(text, str) and text.strip("- ") for text in texts):
        raise InputError(f"{name} has a column that is not a name.")
    return Entry(
        tuple(text.removeprefix("-") for text in texts),
        tuple(-units[unit] if text.startswith("-") else units[unit] for text in texts),
        tuple(given) if size is None else (),
    )


def layout(**signals: tuple[str, str]) -> ColumnMap:
    """A built-in map, from each signal's space-separated columns and its unit."""
    return parse({k: {"columns": text.split(), "unit": u} for k, (text, u) in signals.items()})


def require_columns(entries: ColumnMap, present: list[str], noun: str = "column") -> None:
    """Raises InputError if the map names a column that is not `present`."""
    keys = set(map(key_of, present))
    for name, entry in entries.items():
        for column in entry.columns:
            if key_of(column) not in keys:
                raise InputError(
                    f"it has no {noun} {column!r}, for {name}. It has: "
                    + ", ".join(repr(text[:40]) for text in present[:80])
                )

"""CSV files, as loggers and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from realward.identification.log import Log
from realward.identification.readers import column_map
from realward.identification.readers.column_map import TIME, ColumnMap, key_of
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

DELIMITERS, HEADER_LINES = ",;\t|", 100
NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({}\d{{3}})+"
_IN_NUMBERS = str.maketrans({"\u2212": "-"} | dict.fromkeys(" '\u00a0\u202f\u2019"))
# Upstream gives the gyro in rad/s, and Vicon's own rates in the world frame, so those are unused.
NANOBENCH = column_map.layout(
    time=("t", "s"),
    position=("px py pz", "m"),
    orientation=("qw qx qy qz", "1"),
    linear_velocity=("vx vy vz", "m/s"),
    linear_acceleration=("imu_acc_x imu_acc_y imu_acc_z", "g"),
    angular_velocity=("imu_gyro_x imu_gyro_y imu_gyro_z", "rad/s"),
    motor_pwm=("motor_motor_m1 motor_motor_m2 motor_motor_m3 motor_motor_m4", "uint16"),
    battery_voltage=("pwr_pm_vbat", "V"),
)


def read(path: Path, columns: ColumnMap | None) -> Log:
    entries = columns or NANOBENCH
    if TIME not in entries:
        raise InputError("a table's column map needs a line such as time: {columns: t, unit: s}")
    wanted = list(dict.fromkeys(key_of(c) for entry in entries.values() for c in entry.columns))
    text = decode(path.read_bytes())
    try:
        found, line, delimiter, header = _header(text, wanted)
        if columns is None and found <= len(wanted) / 2:
            raise InputError(
                "its columns are not NanoBench's. Say what they are, with columns=FILE. They are: "
                + ", ".join(repr(name[:40]) for name in header[:80])
            )
        column_map.require_columns(entries, header)
        lines, cells, notes = _cells(text, line, delimiter, header, wanted)
    except csv.Error as error:
        raise InputError(f"it cannot be read as CSV: {error}") from None
    numbers = _numbers(cells, lines)
    time = numbers[key_of(entries[TIME].columns[0])] * entries[TIME].factors[0]
    signals = {name: e.signal(name, time, numbers) for name, e in entries.items() if name != TIME}
    return Log(str(path), signals, notes=notes)


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline=None)


def _split(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _header(text: str, wanted: list[str]) -> tuple[int, int, str, list[str]]:
    """The line with most of the wanted names: how many, its number, its delimiter, its cells."""
    options = []
    for number, line in enumerate(itertools.islice(_lines(text[: 2**20]), HEADER_LINES), 1):
        for delimiter in DELIMITERS:
            cells = next(_split(iter([line.removeprefix("#")]), delimiter), [])
            found = len(set(map(key_of, cells)).intersection(wanted))
            options.append((found, number, delimiter, [cell.strip() for cell in cells]))
    if not text.strip():
        raise InputError("it is empty")
    return max(options, key=lambda option: (option[0], sum(map(bool, option[3])), -option[1]))


def _cells(
    text: str, header_line: int, delimiter: str, header: list[str], wanted: list[str]
) -> tuple[list[int], dict[str, tuple[str, ...]], list[str]]:
    """The line number of each row of data, the wanted columns as text, and notes."""
    keys = list(map(key_of, header))
    if twice := [key for key in wanted if keys.count(key) > 1]:
        raise InputError(f"it has two columns called {twice[0]!r}")
    places, width = [keys.index(key) for key in wanted], max(i for i, k in enumerate(keys) if k) + 1
    lines, rows, short = [], [], []
    after_header = itertools.islice(_lines(text), header_line, None)
    for number, row in enumerate(_split(after_header, delimiter), header_line + 1):
        if not any(map(str.strip, row)) or row[0].startswith("#"):
            continue
        if any(map(str.strip, row[width:])):
            raise InputError(f"line {number} has {len(row)} cells, but the header has {width}")
        if len(row) <= max(places):
            short.append(number)
        elif short:
            raise InputError(f"line {short[0]} has too few cells for the header's {width}")
        elif (chosen := [row[place] for place in places])[0].strip().casefold() != wanted[0]:
            lines.append(number)
            rows.append(chosen)
    if len(rows) < 2:
        raise InputError("it has no rows of data under its header")
    if not short and not text.endswith(("\n", "\r")):  # its last cell may have lost digits
        last = places.index(max(places))
        if len(rows[-1][last]) < min(len(row[last]) for row in rows[-50:-1]):
            short, rows = [lines.pop()], rows[:-1]
    notes = [f"Line {number} is incomplete, and was left out." for number in short[:1]]
    return lines, dict(zip(wanted, zip(*rows, strict=True), strict=True)), notes


def _numbers(cells: dict[str, tuple[str, ...]], lines: list[int]) -> dict[str, Array]:
    """An empty cell is NaN, as in a table of signals with different rates."""
    comma = _has_decimal_commas([cell for column in cells.values() for cell in column[:5000]])
    decimal, grouping = (",", ".") if comma else (".", ",")
    grouped = re.compile(_GROUPED.format(re.escape(grouping)) + rf"({re.escape(decimal)}\d*)?")

    def number(cell: str, name: str, line: int) -> float:
        plain = cell.strip().translate(_IN_NUMBERS)
        if plain.casefold() in NO_VALUE:
            return np.nan
        try:
            if grouping in plain and not grouped.fullmatch(plain):
                raise ValueError
            return float(plain.replace(grouping, "").replace(decimal, "."))
        except ValueError:
            raise InputError(
                f"line {line} has {cell[:40]!r} for {name}, which is no number with the "
                f"decimal {'comma' if comma else 'point'} of the others"
            ) from None

    numbers = {}
    for name, column in cells.items():
        try:
            if comma:
                raise ValueError
            numbers[name] = np.array(column, float)  # the usual case, and far quicker
        except ValueError:
            numbers[name] = np.array(list(map(number, column, itertools.repeat(name), lines)))
    return numbers


def _has_decimal_commas(cells: list[str]) -> bool:
    """The last mark in a number is its decimal one, unless it may be grouping thousands."""
    votes = dict.fromkeys(".,", 0)
    grouped = re.compile(_GROUPED.format("[.,]"))
    for cell in cells:
        place = max(cell.rfind("."), cell.rfind(","))
        if place >= 0 and not grouped.fullmatch(cell.strip()):
            votes[cell[place]] += 1
    return votes[","] > votes["."]

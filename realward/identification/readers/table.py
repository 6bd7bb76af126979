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
from realward.identification.signals import from_families
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

DELIMITERS, HEADER_LINES = ",;\t|", 100
NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_GROUPS = r"[-+]?[1-9]\d{{0,2}}(?:{}\d{{3}})+"  # of thousands, between a mark
_IN_NUMBERS = str.maketrans({"\u2212": "-"} | dict.fromkeys(" '\u00a0\u202f\u2019"))


def read(path: Path, columns: ColumnMap | None) -> Log:
    """Read a CSV file by a column map, or else by a layout that some robot family knows."""
    if columns and TIME not in columns:
        raise InputError("a table's column map needs a line such as time: {columns: t, unit: s}")
    text = decode(path.read_bytes())
    try:
        entries = columns or _recognised(text)
        line, delimiter, header = _header(text, wanted := _columns_of(entries))
        column_map.require_columns(entries, header)
        lines, cells, notes = _cells(text, line, delimiter, header, wanted)
    except csv.Error as error:
        raise InputError(f"it cannot be read as CSV: {error}") from None
    numbers = _numbers(cells, lines)
    time = numbers[key_of(entries[TIME].columns[0])] * entries[TIME].factors[0]
    signals = {name: e.signal(name, time, numbers) for name, e in entries.items() if name != TIME}
    return Log(str(path), signals, notes=notes)


def _columns_of(entries: ColumnMap) -> list[str]:
    return list(dict.fromkeys(key_of(c) for entry in entries.values() for c in entry.columns))


def _recognised(text: str) -> ColumnMap:
    """The first known layout of which the table has most columns."""
    layouts, header = from_families("tables"), list[str]()
    for layout in layouts.values():
        wanted = _columns_of(entries := column_map.layout(**layout))
        header = _header(text, wanted)[2]
        if len(set(map(key_of, header)) & set(wanted)) > len(wanted) / 2:
            return entries
    known = " or ".join(f"{name}'s" for name in layouts)
    raise InputError(
        f"its columns are not {known}. Say what they are, with columns=FILE. They are: "
        + ", ".join(repr(name[:40]) for name in header[:80])
    )


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline=None)


def _split(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _header(text: str, wanted: list[str]) -> tuple[int, str, list[str]]:
    """The line that names most of the wanted columns: its number, its delimiter, its cells."""

    def merit(line: str) -> tuple[int, int]:
        cells = [key_of(cell).strip('"') for cell in re.split(f"[{DELIMITERS}]", line)]
        return len(set(cells).intersection(wanted)), sum(map(bool, cells))

    if not text.strip():
        raise InputError("it is empty")
    lines = [line.removeprefix("#") for line in itertools.islice(_lines(text), HEADER_LINES)]
    line = max(lines, key=merit)
    try:
        delimiter = csv.Sniffer().sniff(line, DELIMITERS).delimiter
    except csv.Error:
        raise InputError(
            "it is no table: save it as CSV, with commas, semicolons or tabs between the columns"
        ) from None
    header = [cell.strip() for cell in next(_split(iter([line]), delimiter))]
    return lines.index(line) + 1, delimiter, header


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
    try:
        return {name: np.array(column, float) for name, column in cells.items()}  # far quicker
    except ValueError:
        plain = {k: [cell.strip().translate(_IN_NUMBERS) for cell in v] for k, v in cells.items()}
    # A file is read with a decimal point and with a decimal comma, and may make sense in only one.
    point, comma = (
        np.array([[_number(cell, *marks) for cell in column] for column in plain.values()], object)
        for marks in (".,", ",.")
    )
    unread = [np.equal(reading, np.array(None)) for reading in (point, comma)]

    def first(chosen: Array) -> str:
        row, column = np.argwhere(chosen.T)[0]
        name = list(cells)[column]
        return f"line {lines[row]} has {cells[name][row][:40]!r} for {name}"

    if unread[0].any() and unread[1].any():
        where = first(min(unread, key=np.count_nonzero))
        raise InputError(f"{where}, which is no number, or not written as the others are")
    if not (unread[0].any() or unread[1].any()):
        unclear = np.char.count(list(plain.values()), ",") > 0
        if unclear.any():
            raise InputError(
                f"{first(unclear)}, where the comma may mark decimals or thousands. Save it with "
                "decimal points, and no thousands separators"
            )
    return dict(zip(cells, (comma if unread[0].any() else point).astype(float), strict=True))


def _number(cell: str, decimal: str, grouping: str) -> float | None:
    if cell.casefold() in NO_VALUE:
        return np.nan
    whole, _, fraction = cell.partition(decimal)
    grouped = grouping not in whole or re.fullmatch(_GROUPS.format(re.escape(grouping)), whole)
    if not grouped or grouping in fraction:
        return None
    try:
        return float(cell.replace(grouping, "").replace(decimal, "."))
    except ValueError:
        return None

"""A dataset's JSON and Parquet files, within size limits. Every failure names the file."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode, require_file_size

MAX_TEXT_BYTES = 256 * 2**20
MAX_TABLE_BYTES = 2**31  # of the wanted columns of one file, decompressed
_LFS_POINTER = b"version https://git-lfs"


def require_file(path: Path) -> None:
    """Raise InputError if the file is missing, or is only a Git LFS pointer."""
    if not path.is_file():
        raise InputError(f"The dataset is incomplete: {path} is missing.")
    with reading(path), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path} is only a Git LFS pointer. Fetch it with: git lfs pull")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the errors that a malformed file causes into an InputError that names `path`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path} is malformed: it lacks {error}.") from None
    except (
        *(ArithmeticError, AttributeError, IndexError, OSError, RecursionError),
        *(TypeError, ValueError, pa.ArrowException),
    ) as error:
        raise InputError(f"{path} is truncated, malformed or unreadable: {error}") from None


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file."""
    with reading(path):
        return _json_object(_read_text(path))


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The objects in a JSON Lines file. `splitlines` would also split inside strings."""
    rows: list[dict[str, Any]] = []
    for line in _read_text(path).replace("\r", "\n").split("\n"):
        if line.strip():
            with reading(path.with_name(f"{path.name}, row {len(rows) + 1},")):
                rows.append(_json_object(line))
    return rows


def write_object(path: Path, values: dict[str, Any]) -> None:
    """Write a JSON object to a file."""
    path.write_text(json.dumps(values, indent=4) + "\n", encoding="utf-8")


def read_table(path: Path, columns: Collection[str] | None = None) -> pa.Table:
    """Read a Parquet file: those of `columns` that it has, or by default all."""
    require_file(path)
    with reading(path), pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if columns is None or name in columns]
        prefixes, size = tuple(f"{name}." for name in names), 0
        for group in map(file.metadata.row_group, range(file.metadata.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                if f"{column.path_in_schema}.".startswith(prefixes):
                    size += max(column.total_uncompressed_size, 8 * column.num_values)
        if size > MAX_TABLE_BYTES:
            raise InputError(f"{path} unpacks to over the limit of {MAX_TABLE_BYTES >> 30} GiB.")
        return file.read(names, use_threads=False).select(names)


def _read_text(path: Path) -> str:
    require_file(path)
    require_file_size(path, MAX_TEXT_BYTES)
    return decode(path.read_bytes())


def _json_object(text: str) -> dict[str, Any]:
    if not isinstance(values := json.loads(text), dict):
        raise ValueError("it should hold a JSON object")
    return values

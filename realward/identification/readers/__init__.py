"""Opens a log by its content, whatever its name."""

from collections.abc import Collection
from pathlib import Path

from realward.identification.log import MAX_BYTES, Log, Signal
from realward.identification.readers import recording, table, usd
from realward.identification.readers.column_map import ColumnMap
from realward.identification.signals import KINDS, require_plausible
from realward_hardware.errors import InputError
from realward_hardware.rotations import rotated

MCAP, SQLITE = b"\x89MCAP", b"SQLite format 3"
_NO_LOGS = {b"PK\x03\x04": "a spreadsheet or a zip archive", b"\x1f\x8b": "compressed with gzip"}
_NO_LOGS |= {b"#ROSBAG": "a ROS 1 bag", b"\xd0\xcf\x11\xe0": "a spreadsheet"}


def read_log(path: Path, columns: ColumnMap | None = None, used: Collection[str] = KINDS) -> Log:
    """Only the signals that will be `used` are checked."""
    if not path.exists():
        raise InputError(f"There is no log at {path}.")
    files = [file for file in path.iterdir() if file.is_file()] if path.is_dir() else [path]
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        log = _read(path, columns, used)
    except InputError as error:
        text = str(error).rstrip(".")
        raise InputError(f"{text}." if str(path) in text else f"{path}: {text}.") from None
    require_plausible(log, used)
    if "body_velocity" in used and (local := log.signals.pop("body_velocity", None)):
        turned = rotated(log.need("orientation").at(local.time), local.values)
        log.signals.setdefault("linear_velocity", Signal(local.time, turned))
    return log


def _read(path: Path, columns: ColumnMap | None, used: Collection[str]) -> Log:
    start = b""
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(4096)
    if start.startswith(MCAP) and recording.MARK in start:
        log = recording.read(path)
        if columns:
            log.notes.append(f"columns= was not used for {path}, which names its own signals.")
        return log
    if path.is_dir() or start.startswith((MCAP, SQLITE)):
        from realward.identification.readers import bag  # it needs an extra

        return bag.read(path, columns, used)
    if start.startswith(usd.MAGIC):
        return usd.read(path, columns)
    for magic, kind in _NO_LOGS.items():
        if start.startswith(magic):
            raise InputError(f"it is {kind}. A log is CSV, MCAP, rosbag2 or a uSD deck's")
    return table.read(path, columns)

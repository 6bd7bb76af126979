"""Opens a log by its content, whatever its name."""

from collections.abc import Collection
from pathlib import Path

from realward.identification.log import MAX_BYTES, Log, Signal
from realward.identification.readers import bag_storage, recording, table
from realward.identification.readers.column_map import ColumnMap
from realward.identification.signals import from_families, kinds, require_plausible
from realward_hardware.errors import InputError
from realward_hardware.recording.mcap_file import MCAP, ZSTD, content_of
from realward_hardware.rotations import rotated

_NO_LOGS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed with gzip",
    b"#ROSBAG": "a ROS 1 bag of a version before 2.0",
    b"\x37\x7f\x06": "a database's write-ahead log, so name the .db3 file beside it",
    b"rosbag2_bagfile_information": "a bag's metadata, so name its folder",
}


def read_log(path: Path, columns: ColumnMap | None = None, used: Collection[str] = ()) -> Log:
    """Read a log of any format, and check the signals that will be `used`: by default, all."""
    used = used or kinds()
    if not path.exists():
        raise InputError(f"There is no log at {path}.")
    try:
        files = bag_storage.files_in(path) if path.is_dir() else [path]
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
        log = _read(path, files, columns, used)
    except InputError as error:
        text = str(error).rstrip(".")
        raise InputError(f"{text}." if str(path) in text else f"{path}: {text}.") from None
    require_plausible(log, used)
    if "body_velocity" in used and (local := log.signals.pop("body_velocity", None)):
        turned = rotated(log.need("orientation").at(local.time), local.values)
        log.signals.setdefault("linear_velocity", Signal(local.time, turned))
    return log


def _read(path: Path, files: list[Path], columns: ColumnMap | None, used: Collection[str]) -> Log:
    start = content_of(files[0], 4096)
    if start.startswith(MCAP) and recording.MARK in start and len(files) == 1:
        return recording.read(files[0])
    with files[0].open("rb") as file:
        packed = file.read(len(ZSTD)) == ZSTD
    if path.is_dir() or packed or start.startswith(bag_storage.MAGICS):
        from realward.identification.readers import bag  # it needs an extra

        return bag.read(str(path), files, columns, used)
    for magic, reader in from_families("readers").items():
        if start.startswith(magic):
            log: Log = reader(path, columns)
            return log
    for magic, kind in _NO_LOGS.items():
        if start.startswith(magic):
            raise InputError(f"it is {kind}. A log is CSV, MCAP, a ROS bag or a uSD deck's")
    return table.read(path, columns)

"""The messages in a ROS bag's files, also where the recorder was killed.

Such a bag has no index and no metadata.yaml, so neither is needed. Nothing beside it is written.
"""

import bz2
import contextlib
import re
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import lz4.frame
import zstandard
from mcap import records

from realward_hardware.errors import InputError
from realward_hardware.recording.mcap_file import MCAP, ZSTD, ExactReader, records_of

SQLITE, ROS1 = b"SQLite format 3\0", b"#ROSBAG V2.0\n"
MAGICS = (MCAP, SQLITE, ROS1)
_NAME = re.compile(r"(.*?)[-_\d]*\.(mcap|db3|bag)(\.active|\.zstd?)?", re.IGNORECASE)
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"  # ROS 1's kinds of record
_UNPACK = {b"none": bytes, b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}


@dataclass(frozen=True)
class Topic:
    """A topic of a bag, with what it takes to decode its messages."""

    name: str
    kind: str  # the type of its messages
    encoding: str  # cdr, or ros1
    definition: str  # empty in a bag from before ROS 2 Iron


Message = tuple[Topic, int, bytes]
"""With the time of its arrival, in ns."""


def files_in(folder: Path) -> list[Path]:
    """The parts of the one bag in a folder, in the order in which they were recorded."""
    named = {file: _NAME.fullmatch(file.name) for file in folder.iterdir() if file.is_file()}
    series = {file: name[1] for file, name in named.items() if name and file.name[0] != "."}
    if not series:
        raise InputError("it is a folder with no .mcap, .db3 or .bag file in it. Name a file")
    # A part that was being compressed is there twice, and only the plain one is whole.
    files = [file for file in series if file.with_suffix("") not in series]
    if (metadata := folder / "metadata.yaml").is_file():  # it may lag behind, but names the bag
        text = metadata.read_text(errors="replace")
        own = {series[file] for file in files if file.name in text}
        files = [file for file in files if series[file] in own] or files
    if len({series[file] for file in files}) > 1:
        listed = ", ".join(sorted(file.name for file in files)[:8])
        raise InputError(f"it holds more than one bag: {listed}. Name one file")
    return sorted(files, key=lambda file: [int(n) for n in re.findall(r"\d+", file.name)])


def messages_of(path: Path, content: bytes) -> Iterator[Message]:
    """Each message of one file. If that was cut short, EOFError follows the last whole one."""
    if content.startswith(ROS1):
        yield from _ros1(content)
    elif content.startswith((MCAP, SQLITE)):
        found = _mcap(content) if content.startswith(MCAP) else _sqlite(path, content)
        for topic, time, data in found:
            if topic.encoding == "cdr" and data.startswith(ZSTD):  # --compression-mode message
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
            yield topic, time, data
    elif content.strip(b"\0"):
        raise InputError(f"{path.name} is neither MCAP, SQLite nor a ROS 1 bag")
    else:
        raise EOFError  # the recorder had only just opened it


def _mcap(content: bytes) -> Iterator[Message]:
    schemas, topics = {0: ("", "")}, {}
    for record in records_of(content):
        if isinstance(record, records.Schema):
            schemas[record.id] = record.name, record.data.decode(errors="replace")
        elif isinstance(record, records.Channel):
            kind, definition = schemas[record.schema_id]
            topics[record.id] = Topic(record.topic, kind, record.message_encoding, definition)
        elif isinstance(record, records.Message):
            yield topics[record.channel_id], record.log_time, record.data


def _sqlite(path: Path, content: bytes) -> Iterator[Message]:
    """From a copy, since SQLite writes to a database to take in its journal or write-ahead log."""
    page = int.from_bytes(content[16:18], "big") or 1
    page = 2**16 if page == 1 else page
    with tempfile.TemporaryDirectory(prefix="realward-bag-") as folder:
        copy = Path(folder, "bag")
        copy.write_bytes(memoryview(content)[: len(content) // page * page])
        for suffix in ("-wal", "-journal"):
            if (journal := Path(f"{path}{suffix}")).is_file():
                shutil.copyfile(journal, f"{copy}{suffix}")
        with contextlib.closing(sqlite3.connect(copy)) as database:
            database.execute("PRAGMA writable_schema=ON")  # or a file that is cut off won't open
            topics = _sqlite_topics(database)
            try:
                rows = database.execute("SELECT topic_id, timestamp, data FROM messages")
                yield from ((topics[number], time, data) for number, time, data in rows)
            except sqlite3.DatabaseError as error:
                if "malformed" not in str(error):
                    raise
                raise EOFError from None


def _sqlite_topics(database: sqlite3.Connection) -> dict[int, Topic]:
    definitions = {}
    if database.execute("PRAGMA table_info(message_definitions)").fetchall():
        query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
        definitions = dict(database.execute(query).fetchall())
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {n: Topic(name, kind, form, definitions.get(kind, "")) for n, name, kind, form in rows}


def _ros1(content: bytes) -> Iterator[Message]:
    topics, active = {}, b"index_pos=" + bytes(8) in content[:256]
    body = content[len(ROS1) :]
    for header, data in _ros1_records(body.rstrip(b"\0") if active else body):
        if header[b"op"] == _CONNECTION:
            about = {key: text.decode(errors="replace") for key, text in _fields(data).items()}
            name, kind = header[b"topic"].decode(), about[b"type"]
            topics[header[b"conn"]] = Topic(name, kind, "ros1", about[b"message_definition"])
        elif header[b"op"] == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield topics[header[b"conn"]], seconds * 10**9 + nanoseconds, data
    if active:
        raise EOFError


def _ros1_records(content: bytes) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """The chunk that was open claims to be empty, and its records follow it."""
    stream = ExactReader(content)
    while stream.tell() < len(content):
        header, data = _fields(_sized(stream)), _sized(stream)
        if header[b"op"] != _CHUNK:
            yield header, data
        elif data:
            yield from _ros1_records(_UNPACK[header[b"compression"]](data))
        elif header[b"compression"] != b"none":
            raise EOFError


def _fields(content: bytes) -> dict[bytes, bytes]:
    stream, fields = ExactReader(content), {}
    while stream.tell() < len(content):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields


def _sized(stream: ExactReader) -> bytes:
    return stream.read(int.from_bytes(stream.read(4), "little"))

"""Bags as a recorder leaves them when it is killed. Each holds a speed that counts its messages."""

import contextlib
import shutil
import sqlite3
import struct
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from realward.identification.readers import column_map, read_log
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.recording.reader import Recording
from realward_hardware.robots import arm

STORE, KIND, COUNT = get_typestore(Stores.ROS2_JAZZY), "std_msgs/msg/Float64", 2000
COLUMNS = column_map.parse({"speed": {"columns": "/v:data", "unit": "m/s"}})


def messages(first=0, last=COUNT):
    return [
        (10**18 + n * 10**7, b"\0\1\0\0" + struct.pack("<d", 1 + n / 100))
        for n in range(first, last)
    ]


def write_mcap(path, *span, **options):
    with Path(path).open("wb") as file:
        writer = McapWriter(file, chunk_size=4096, **options)
        writer.start("ros2")
        schema = writer.register_schema(KIND, "ros2msg", b"float64 data")
        channel = writer.register_channel("/v", "cdr", schema)
        for time, content in messages(*span):
            writer.add_message(channel, time, content, time)
        writer.finish()
    return Path(path)


def write_sqlite(folder, *span, mode=None):
    writer = rosbag2.Writer(Path(folder), version=9)
    if mode:
        writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        topic = writer.add_connection("/v", KIND, typestore=STORE)
        for time, content in messages(*span):
            writer.write(topic, time, content)
    Path(folder, "metadata.yaml").unlink()
    return next(Path(folder).iterdir())


def write_ros1(path, compression=None):
    writer = rosbag1.Writer(Path(path))
    writer.chunk_threshold = 8192
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        topic = writer.add_connection("/v", KIND, typestore=get_typestore(Stores.ROS1_NOETIC))
        for time, content in messages():
            writer.write(topic, time, content[4:])
    return Path(path)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def count_in(path):
    """How many messages were read, all of them right; and whether a note says that it was cut."""
    before = files()
    log = read_log(Path(path), COLUMNS)
    assert files() == before
    speed = log.signals["speed"]
    np.testing.assert_allclose(speed.values[:, 0], 1 + np.arange(len(speed.time)) / 100)
    np.testing.assert_allclose(speed.time, np.arange(len(speed.time)) / 100)
    return len(speed.time), "cut short" in log.notes[-1]


WRITERS = {
    "mcap": lambda: write_mcap("bag"),
    "plain mcap": lambda: write_mcap("bag", compression=CompressionType.NONE),
    "unchunked mcap": lambda: write_mcap("bag", use_chunking=False),
    "ros1": lambda: write_ros1("bag"),
    "ros1 in lz4": lambda: write_ros1("bag", "LZ4"),
    "ros1 in bz2": lambda: write_ros1("bag", "BZ2"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_anywhere_gives_its_whole_messages(kind):
    content = WRITERS[kind]().read_bytes()
    assert count_in("bag") == (COUNT, False)
    if "ros1" in kind:  # the index's place is filled in on closing
        place = content.index(b"index_pos=") + 10
        content = content[:place] + bytes(8) + content[place + 8 :]

    @settings(max_examples=12)
    @given(st.floats(0.5, 0.999), st.sampled_from([0, 5000]))
    def check(share, zeros):
        Path("bag").write_bytes(content[: int(share * len(content))] + bytes(zeros))
        count, noted = count_in("bag")
        assert noted
        assert count > (share - 0.2) * COUNT

    check()


def test_the_open_chunk_of_an_active_ros1_bag_is_read():
    content = write_ros1("bag").read_bytes()
    size = content.index(b"size=", 4096) + 5
    start = content.index(b"conn=", size)
    (length,) = struct.unpack_from("<I", content, size)
    opened = content[:start].replace(struct.pack("<I", length), bytes(4))
    Path("run.bag.active").write_bytes(opened + content[start : start + 4000])
    count, noted = count_in("run.bag.active")
    assert noted
    assert 60 < count < 80


@pytest.mark.parametrize("mode", [None, "FILE", "MESSAGE"])
def test_a_database_needs_no_metadata(mode):
    file = write_sqlite("my bag", mode=mode)
    assert count_in(file) == count_in(file.parent) == (COUNT, False)


def test_a_database_that_is_cut_gives_its_whole_pages():
    file = write_sqlite("bag")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    count, noted = count_in(file)
    assert noted
    assert count > COUNT / 3


def test_messages_that_are_still_in_the_write_ahead_log_are_read():
    with contextlib.closing(sqlite3.connect(write_sqlite("live", 0, 100))) as database:
        database.execute("PRAGMA journal_mode=WAL")
        insert = "INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)"
        database.executemany(insert, messages(100))
        database.commit()
        shutil.copytree("live", "killed")
    assert count_in("killed") == (COUNT, False)


def test_a_split_bag_is_read_in_order_whatever_state_its_parts_are_in():
    Path("bag").mkdir()
    for number in range(12):
        part = write_mcap(f"bag/run_{number}.mcap", 100 * number, 100 * number + 100)
        packed = zstandard.compress(part.read_bytes())
        Path(f"{part}.zstd").write_bytes(packed[:50] if number == 11 else packed)
        if number < 11:
            part.unlink()
    Path("bag/run_12.mcap").touch()
    Path("bag/metadata.yaml").write_text("rosbag2_bagfile_information:\n  vers")
    assert count_in("bag") == (1200, True)
    write_mcap("bag/other.mcap")
    with pytest.raises(InputError, match="more than one bag"):
        count_in("bag")
    Path("bag/metadata.yaml").write_text("relative_file_paths: [run_0.mcap.zstd]")
    assert count_in("bag") == (1200, True)


def test_a_bag_that_is_damaged_or_holds_nothing_is_refused_with_the_cause():
    content = write_mcap("bag").read_bytes()
    for broken, cause in (
        (content[:200], "before it had saved any"),
        (content[:400] + b"oops" + content[404:], "damaged"),
        (zstandard.compress(b"t,v\n1,2\n"), "neither MCAP"),
    ):
        Path("bag").write_bytes(broken)
        with pytest.raises(InputError, match=cause):
            count_in("bag")


def test_a_recording_is_read_when_compressed_or_after_a_loss_of_power():
    about = Manifest("so101", None, 30, (arm.JOINT_POSITION,), (arm.JOINT_TARGET,), 0)
    with contextlib.closing(open_recorder("run.mcap", about, about.inputs, "driver")) as file:
        for step in range(50):
            file.write(step / 30, {"joint_position": np.full(6, step / 100)})
    content = Path("run.mcap").read_bytes()
    for saved, cut in ((zstandard.compress(content), False), (content[:-300] + bytes(4096), True)):
        Path("saved").write_bytes(saved)
        recording = Recording.read(Path("saved"))
        assert (len(recording.tracks["joint_position"].time), recording.cut_short) == (50, cut)

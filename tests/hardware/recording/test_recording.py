import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from helpers import pretrained
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording import reader, writer
from realward_hardware.recording.reader import Recording
from realward_hardware.recording.writer import Recorder

MANIFEST = Manifest.read(pretrained("go2"))


def record(path, steps=40):
    recorder = Recorder(Path(path), MANIFEST, MANIFEST.inputs, "policy")
    for step in range(steps):
        recorder.note_mode(step / 50, "active" if step >= 10 else "ramp")
        recorder.write(step / 50, {"angular_velocity": np.array([step, 0.5, -2])})
    recorder.close()
    return recorder


def test_another_reader_of_ros_2_bags_decodes_it():
    record("run é.mcap")
    with AnyReader([Path("run é.mcap")]) as bag:
        found = [(c.topic, t, bag.deserialize(raw, c.msgtype).data) for c, t, raw in bag.messages()]
    assert [data for topic, _, data in found if topic == "/realward/mode"] == ["ramp", "active"]
    assert found[-1][2].tolist() == [39, 0.5, -2]
    assert found[-1][1] - found[0][1] == 780_000_000


def test_it_reads_back():
    record("run.mcap")
    recording = Recording.read(Path("run.mcap"))
    track = recording.tracks["angular_velocity"]
    assert (recording.about["robot"], track.channel.unit) == ("go2", "rad/s")
    assert track.values[:, 0].tolist() == list(range(40))
    assert track.in_control.tolist() == [False] * 10 + [True] * 30
    assert not recording.cut_short


def test_a_killed_run_leaves_a_valid_file_with_all_but_its_last_second():
    script = f"""
import time, numpy, pathlib
from realward_hardware.manifest import Manifest
from realward_hardware.recording.writer import Recorder
manifest = Manifest.read(pathlib.Path({str(pretrained("go2"))!r}))
recorder = Recorder(pathlib.Path("run.mcap"), manifest, manifest.inputs, "policy")
for step in range(10**6):
    recorder.write(time.monotonic(), {{"angular_velocity": numpy.full(3, step)}})
    print(step, flush=True)
    time.sleep(0.02)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        while int(process.stdout.readline()) < 100:
            pass
        process.send_signal(signal.SIGKILL)
    recording = Recording.read(Path("run.mcap"))
    count = len(recording.tracks["angular_velocity"].time)
    assert count > 50
    assert not recording.cut_short
    with Path("run.mcap").open("rb") as file:
        assert len(list(make_reader(file).iter_messages())) == count


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "run.mcap"
    record(path)
    return path.read_bytes()


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_damage_gives_true_values_or_a_clear_error(whole, place, cut):
    at = int(place * len(whole))
    damaged = whole[:at] if cut else whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
    Path("damaged.mcap").write_bytes(damaged)
    try:
        recording = Recording.read(Path("damaged.mcap"))
    except InputError as error:
        assert "damaged.mcap" in str(error)
    else:
        assert recording.tracks["angular_velocity"].values[:, 0].tolist() == list(range(40))
        assert recording.cut_short or not cut


def test_a_file_that_ends_in_mid_chunk_keeps_the_chunks_before(monkeypatch):
    monkeypatch.setattr(writer, "FLUSH_SECONDS", 0.001)
    path = Path("run.mcap")
    recorder = Recorder(path, MANIFEST, MANIFEST.inputs, "policy")
    for step in range(2):
        time.sleep(0.05)
        size = path.stat().st_size
        recorder.write(step, {"angular_velocity": np.full(3, step)})
        while path.stat().st_size == size:
            time.sleep(0.001)
    recorder.close()
    path.write_bytes(path.read_bytes()[: size + 20])
    recording = Recording.read(path)
    assert recording.cut_short
    assert recording.tracks["angular_velocity"].values.tolist() == [[0, 0, 0]]


def test_a_file_is_never_overwritten():
    Path("run.mcap").write_text("precious")
    with pytest.raises(InputError, match="Choose a new name"):
        record("run.mcap")
    assert Path("run.mcap").read_text() == "precious"


def test_a_full_disk_stops_the_recording_and_not_the_caller(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer.os, "fsync", full)
    assert "No space left" in record("run.mcap").problem


def test_a_newer_or_a_huge_file_is_refused(monkeypatch):
    monkeypatch.setattr(writer, "FORMAT_VERSION", 2)
    record("run.mcap")
    with pytest.raises(InputError, match="format version 2"):
        Recording.read(Path("run.mcap"))
    monkeypatch.setattr(reader, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        Recording.read(Path("run.mcap"))

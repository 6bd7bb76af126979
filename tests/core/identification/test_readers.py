"""Logs as people save them."""

import contextlib
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import shared
from realward.identification import readers
from realward.identification.log import Signal
from realward.identification.readers import column_map, read_log
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.robots import arm
from realward_hardware.user_files import decode

COLUMNS = column_map.parse(
    {
        "time": {"columns": "Time", "unit": "ms"},
        "speed": {"columns": "v", "unit": "km/h"},
        "yaw_rate": {"columns": "-r", "unit": "deg/s"},
    }
)
ROWS = [f"{1000 + 20 * i}.0,{36 + 0.36 * i:.3f},{-9.0 * (i % 3):.3f}" for i in range(40)]
CLEAN = "\n".join(["Time,v,r", *ROWS, ""])
HABITS = {
    "title": lambda text: "Run 3, after the tyre change\n\n" + text,
    "case": str.upper,
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n", 9),
    "repeated stamps": lambda text: text.replace(ROWS[5], f"{ROWS[5]}\n{ROWS[5]}"),
    "out of order": lambda text: text.replace(f"{ROWS[20]}\n{ROWS[21]}", f"{ROWS[21]}\n{ROWS[20]}"),
    "cut off": lambda text: text + "1800.0,50",
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "windows": lambda text: text.replace("\n", "\r\n"),
}


def table(text, encoding="utf-8", columns=COLUMNS):
    Path("log.csv").write_bytes(text.encode(encoding))
    return read_log(Path("log.csv"), columns)


@given(st.sets(st.sampled_from(list(HABITS))), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_mix_of_habits_reads_as_the_same_numbers_in_si_units(habits, encoding):
    text = CLEAN
    for name, change in HABITS.items():
        text = change(text) if name in habits else text
    log, count = table(text, encoding), np.arange(40)
    np.testing.assert_allclose(log.signals["speed"].time, 0.02 * count, atol=1e-12)
    np.testing.assert_allclose(log.signals["speed"].values[:, 0], 10 + 0.1 * count)
    np.testing.assert_allclose(log.signals["yaw_rate"].values[:, 0], np.pi / 20 * (count % 3))
    assert bool(log.notes) == ("cut off" in habits)


@given(st.integers(len(CLEAN) // 2, len(CLEAN)))
def test_a_table_cut_anywhere_gives_no_wrong_number(size):
    speed = table(CLEAN[:size]).signals["speed"].values[:, 0]
    yaw_rate = table(CLEAN[:size]).signals["yaw_rate"].values[:, 0]
    np.testing.assert_allclose(speed, 10 + 0.1 * np.arange(len(speed)))
    np.testing.assert_allclose(yaw_rate, np.pi / 20 * (np.arange(len(yaw_rate)) % 3))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("Time,v,r", "Time,v,yaw"), "no column 'r', for yaw_rate"),
        (CLEAN.replace("Time,v,r", "Time,v,r,V"), "two columns called 'v'"),
        (CLEAN.replace("36.720", "fast"), "line 4 has 'fast' for v"),
        (CLEAN.replace(ROWS[3], "1060.0"), "line 5 has too few cells"),
        (CLEAN + CLEAN.replace("\n1", "\n-1"), "goes back from"),
        (CLEAN.replace(".0,", "000.0,"), "a sample every 20 s.*unit of the time"),
        (CLEAN.replace(",-18.000", ",-1800"), r"yaw_rate reaches 31.42.*deg/s\?"),
        ("Time;v;r\n1,000;36;0\n1,020;37;0\n", "line 2 has '1,000'.*decimals or thousands. Save"),
        (CLEAN.replace(",", ";").replace("36.720", "36,72"), "line 4 has '36,72' for v"),
        ("Time v r\n1 2 3\n", "save it as CSV"),
        ("Time,v,r\n", "no rows"),
        ("", "empty"),
        ("PK\x03\x04", "spreadsheet"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        table(text)


@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_is_decoded_as_it_was_saved(text, encoding):
    assert decode(f"a: {text}".encode(encoding)) == f"a: {text}"


@pytest.mark.parametrize("text", ["é", "t,v (m/s²)", "# Größe ± 5 °C, 3 € … “so”\nmass: 3"])
def test_text_from_windows_is_decoded_however_short(text):
    assert decode(text.encode("cp1252")) == text
    assert decode(b"\x81" + text.encode("cp1252")).endswith(text[-1])


def test_an_unknown_layout_lists_its_columns_and_a_huge_file_is_not_read(monkeypatch):
    with pytest.raises(InputError, match=r"columns=FILE\. They are: 'Time', 'v', 'r'"):
        table(CLEAN, columns=None)
    monkeypatch.setattr(readers, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        table(CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sped: {columns: v, unit: m/s}", "no signal 'sped'.*speed"),
        ("speed: {columns: v}", "needs a unit"),
        ("speed: {columns: v, unit: knots}", "cannot be in 'knots'"),
        ("position: {columns: [x, y], unit: m}", "list of 3"),
        ("joint_position: {columns: [a], unit: rad}", "by joint"),
        ("speed: [", "not valid YAML"),
    ],
)
def test_a_bad_column_map_is_refused_with_its_cause(text, cause):
    Path("map.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        column_map.read_map(Path("map.yaml"))


def test_a_command_holds_until_the_next():
    signal = Signal(np.array([0.0, 1.0, 3.0]), np.array([[2.0], [4.0], [10.0]]))
    assert signal.held_between(np.array([0.5, 1.5, 2.0, 4.0]))[:, 0].tolist() == [3, 4, 7]
    assert signal.at(np.array([0.5, 2.0, 9.0]))[:, 0].tolist() == [3, 7, 10]


def usd_log():
    names = b"".join(f"{sensor}.{x}(f)\0".encode() for sensor in ("acc", "gyro") for x in "xyz")
    header = b"\xbc" + struct.pack("<HHH", 2, 1, 7) + b"fixed\0" + struct.pack("<H", 6) + names
    body = header + b"".join(
        struct.pack("<HQ6f", 7, 5_000_000 + 1000 * i, 0, 0, 1, i, 0, -90) for i in range(20)
    )
    return body + struct.pack("<I", zlib.crc32(body))


def usd(content):
    Path("log00").write_bytes(content)
    return read_log(Path("log00"))


def test_a_usd_log_is_read_by_its_own_header_even_after_a_loss_of_power():
    log, cut = usd(usd_log()), usd(usd_log()[:-20])
    assert log.signals["linear_acceleration"].values[3] == pytest.approx([0, 0, 9.81], abs=0.01)
    assert log.signals["angular_velocity"].values[18] == pytest.approx([np.pi / 10, 0, -np.pi / 2])
    assert log.signals["angular_velocity"].time[-1] == pytest.approx(0.019)
    assert cut.signals["angular_velocity"].time[-1] == pytest.approx(0.018)
    assert (len(log.notes), len(cut.notes)) == (0, 1)


@given(st.integers(100, len(usd_log()) - 1), st.integers(0, 7))
def test_a_flipped_bit_in_a_usd_log_is_noticed(place, bit):
    content = bytearray(usd_log())
    content[place] ^= 1 << bit
    with pytest.raises(InputError, match="damaged"):
        usd(content)


def test_the_real_usd_log_has_the_records_that_its_source_states():
    motors = read_log(shared("flight/crazyflie_usd_log10.bin")).signals["motor_pwm"]
    assert len(motors.time) == 50_496
    running = motors.time[motors.values.any(axis=1)]
    assert (running[0], running[-1]) == pytest.approx((31.4 - 26.3, 69.1 - 26.3), abs=0.1)


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_rosbag_gives_joints_by_name_and_takes_a_column_map(storage):
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_JAZZY), "sensor_msgs/msg/JointState"
    header = store.types["std_msgs/msg/Header"](
        store.types["builtin_interfaces/msg/Time"](0, 0), ""
    )
    with Writer(Path("bag"), version=9, storage_plugin=StoragePlugin[storage]) as bag:
        topic = bag.add_connection("/left/joint_states", kind, typestore=store)
        for i in range(10):
            turn = 1 if i % 2 == 0 else -1  # a publisher may change the order of its joints
            angles = np.array([0.1 * i, -1.0])[::turn].copy()
            message = store.types[kind](header, ["hip", "knee"][::turn], angles, angles, angles)
            bag.write(topic, 10**18 + i * 10**7, store.serialize_cdr(message, kind))
    joints = read_log(Path("bag")).of_joints("joint_position", ("knee", "hip"))
    np.testing.assert_allclose(joints.values, [[-1, 0.1 * i] for i in range(10)])
    np.testing.assert_allclose(joints.time, 0.01 * np.arange(10))

    def speed_from(column):
        columns = column_map.parse({"speed": {"columns": column, "unit": "m/s"}})
        return read_log(Path("bag"), columns).signals["speed"].values[:, 0].tolist()

    assert speed_from("-/left/joint_states:velocity.knee") == [1] * 10
    with pytest.raises(InputError, match="no topic /joint_states"):
        speed_from("/joint_states:velocity.0")
    with pytest.raises(InputError, match="no number at"):
        speed_from("/left/joint_states:velocity.ankle")


def test_a_recording_that_is_damaged_or_never_active_is_refused_with_the_cause():
    pytest.importorskip("mcap")
    channels = (arm.JOINT_POSITION, arm.JOINT_TARGET)
    about = Manifest("so101", None, 30, channels[:1], channels[1:], 0)
    for mode in ("active", "passive"):
        with contextlib.closing(open_recorder(f"{mode}.mcap", about, channels, "driver")) as file:
            file.note_mode(0, mode)
            for step in range(50):
                file.write(step / 30, {"joint_position": np.full(6, step / 100)})
    assert read_log(Path("active.mcap")).robot == "so101"
    with pytest.raises(InputError, match="never active"):
        read_log(Path("passive.mcap"))
    content = Path("active.mcap").read_bytes()
    Path("bad.mcap").write_bytes(content.replace(struct.pack("<f", 0.25), b"oops"))
    with pytest.raises(InputError, match="damaged"):
        read_log(Path("bad.mcap"))

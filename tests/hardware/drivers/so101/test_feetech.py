"""The servos' protocol, and LeRobot's calibration."""

import json
import math
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import shared
from realward_hardware.drivers.so101 import protocol
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import NOMINAL, TWIN, UNITS, Calibration
from realward_hardware.drivers.so101.protocol import Packet, Parser
from realward_hardware.errors import InputError
from realward_hardware.robots.arm import HIGH, JOINTS, LOW

fields = st.tuples(st.integers(0, 254), st.integers(0, 255), st.binary(max_size=40))
packets = fields.map(lambda values: Packet(*values))


@pytest.mark.parametrize(
    ("made", "vector"),
    [
        (Packet(1, protocol.PING).encode(), "FF FF 01 02 01 FB"),
        (Packet(1, protocol.READ, bytes([56, 2])).encode(), "FF FF 01 04 02 38 02 BE"),
        (
            Packet(1, protocol.WRITE, b"\x2a" + protocol.GOAL.encode(2048)).encode(),
            "FF FF 01 05 03 2A 00 08 C4",
        ),
        (protocol.sync_read(56, 2, range(1, 7)), "FF FF FE 0A 82 38 02 01 02 03 04 05 06 26"),
        (
            protocol.sync_write(protocol.GOAL, {1: 2048, 2: 4095}),
            "FF FF FE 0A 83 2A 02 01 00 08 02 FF 0F 2F",
        ),
        (protocol.HOMING_OFFSET.encode(-1733), "C5 0E"),
    ],
)
def test_the_makers_vectors(made, vector):
    assert made == bytes.fromhex(vector)


def test_the_makers_reply_and_signed_values():
    (reply,) = Parser().feed(bytes.fromhex("FF FF 01 04 00 18 05 DD"))
    assert (reply.id, reply.code, reply.intact) == (1, 0, True)
    assert protocol.POSITION.decode(reply.parameters, start=56) == 1304
    assert protocol.HOMING_OFFSET.decode(b"\xc5\x0e", start=31) == -1733
    assert protocol.LOAD.decode(b"\x64\x04", start=60) == -100
    assert protocol.MODEL.decode(b"\xff\xff", start=3) == 65535
    for register, value in ((protocol.HOMING_OFFSET, 2048), (protocol.P_GAIN, -1)):
        with pytest.raises(ValueError, match="cannot hold"):
            register.encode(value)


@given(st.lists(st.tuples(st.binary(max_size=9), packets), max_size=5), st.integers(1, 30))
def test_packets_survive_noise_between_them_and_any_cutting_up(items, cut):
    stream = b"".join(noise.replace(b"\xff", b"") + b"\xff" + p.encode() for noise, p in items)
    parser = Parser()
    found = [p for at in range(0, len(stream), cut) for p in parser.feed(stream[at : at + cut])]
    assert found == [packet for _, packet in items]


@given(packets, st.data())
def test_a_flipped_bit_never_passes_and_the_stream_recovers(packet, data):
    wire = bytearray(packet.encode())
    wire[data.draw(st.integers(0, len(wire) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    after = Packet(3, 0, b"\1\2")
    found = [p for p in Parser(64).feed(bytes(wire) + after.encode() * 12) if p.intact]
    assert found[-3:] == [after] * 3
    assert not any(len(p.parameters) == len(packet.parameters) and p != after for p in found)


@given(st.lists(st.sampled_from([b"\xff", b"\xff\xff", b"\1", b"\4", b"\0", b"\xfe", b"\xfa"])))
def test_whatever_is_found_in_noise_was_there(pieces):
    noise = b"".join(pieces)
    assert all(p.encode() in noise for p in Parser().feed(noise) if p.intact)


def entries(**changes):
    entry = {"drive_mode": 0, "homing_offset": -5, "range_min": 1000, "range_max": 3000}
    data = {joint: entry | {"id": number} for number, joint in enumerate(JOINTS, 1)}
    return {joint: data[joint] | changes.get(joint, {}) for joint in data}


def read(data, encoding="utf-8"):
    Path("arm.json").write_text(data if isinstance(data, str) else json.dumps(data), encoding)
    return Calibration.read(Path("arm.json"))


def test_units_against_numbers_worked_by_hand():
    flipped = {"drive_mode": 1}
    calibration = read(dict(reversed(entries(elbow_flex=flipped).items())), "utf-16")
    counts = np.array([2512, 900, 2500, 3000, 2000, 1500])
    radians = calibration.radians(counts)
    assert radians[[0, 4, 5]] == pytest.approx([math.pi / 4, 0.04868, 0.76699 - 0.17453], abs=1e-5)
    assert calibration.to_lerobot(radians, "range") == pytest.approx([51.2, -100, -50, 100, 0, 25])
    degrees = [45.011, -96.703, 43.956, 87.912, 0, 25]
    assert calibration.to_lerobot(radians, "degrees") == pytest.approx(degrees, abs=1e-3)
    assert calibration.from_lerobot(np.array(degrees), "degrees") == pytest.approx(
        radians, abs=1e-4
    )
    assert calibration.counts(radians).tolist() == [2512, 1000, 2500, 3000, 2000, 1500]
    assert not calibration.checked
    reversed_jaw = read(entries(gripper=flipped))
    assert reversed_jaw.to_lerobot(reversed_jaw.radians(counts), "range")[5] == pytest.approx(75)
    assert reversed_jaw.radians(np.full(6, 3000))[5] == pytest.approx(LOW[5])


def test_the_nominal_ranges_are_the_models():
    ends = np.array([[-100] * 5 + [0], [100] * 6])
    assert NOMINAL.from_lerobot(ends, "range") == pytest.approx(np.array([LOW, HIGH]), abs=2e-3)
    with pytest.raises(InputError, match="degrees"):
        NOMINAL.to_lerobot(ends, "degree")


@pytest.mark.parametrize("name", ["follower", "leader"])
def test_a_real_arms_ranges_are_close_to_the_models(name):
    calibration = Calibration.read(shared(f"arm/calibration/so101_{name}.json"))
    assert calibration.reach == pytest.approx(np.array([LOW, HIGH]), abs=0.27)
    for units in UNITS:
        values = calibration.to_lerobot(calibration.reach, units)
        assert calibration.from_lerobot(values, units) == pytest.approx(calibration.reach)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "not JSON"),
        ("[]", "JSON object"),
        ('{"gripper": {}, "gripper": {}}', "twice"),
        (" " * 70_000, "64 KiB"),
        ({"motor_names": []}, "former layout"),
        (entries() | {"elbow_flex": 3}, "lacks elbow_flex"),
        (entries() | {"wheel": {}}, "'wheel'"),
        (entries(gripper={"id": 5}), "same id"),
        (entries(gripper={"range_max": 1000}), "gripper has the empty range"),
        (entries(wrist_roll={"homing_offset": 2048}), "wrist_roll has homing_offset 2048"),
        (entries(wrist_roll={"range_min": math.nan}), "range_min nan"),
        (entries(wrist_roll={"drive_mode": True}), "drive_mode True"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_calibration_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def test_a_check_is_kept_beside_the_calibration_and_lapses_with_it():
    path, check = Path("arm.json"), Path("arm.realward.json")
    TWIN.write(path)
    assert Calibration.read(path) == TWIN
    with pytest.raises(InputError, match="exists"):
        NOMINAL.write(path)
    with pytest.raises(InputError, match="result of a check"):
        Calibration.read(check)
    stored = json.loads(check.read_text())
    stored["zeros"]["gripper"] = math.nan
    check.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="valid zero"):
        Calibration.read(path)
    with pytest.raises(InputError, match="has changed"):
        read(entries())
    assert not Calibration.read(path, with_check=False).checked


def test_an_arm_keeps_its_address_when_it_is_plugged_in_again(tmp_path, monkeypatch):
    """Its stored emergency stop goes by that. Plain files stand in for the devices."""
    numbers = {"ttyACM0": "58FA083324", "ttyACM1": "58FA083324", "ttyACM2": "5A46", "ttyS0": None}
    ports = [
        types.SimpleNamespace(device=str(tmp_path.resolve() / name), serial_number=number)
        for name, number in numbers.items()
    ]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
    monkeypatch.setattr("serial.Serial.open", lambda _: None)
    for name in numbers:
        Path(name).touch()
    Path("follower").symlink_to("ttyACM1")
    addresses = [Bus(name).address for name in ("follower", *numbers)]
    assert addresses == [*["usb-58FA083324"] * 3, "usb-5A46", ports[-1].device]

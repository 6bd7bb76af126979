"""The CRCs, offsets and type hashes are those of Unitree's Python SDK, on Cyclone DDS 0.10.2."""

import dataclasses
import struct

import numpy as np
import pytest

pytest.importorskip("cyclonedds")
from hypothesis import given
from hypothesis import strategies as st

from realward_hardware.drivers.go2 import messages, wire
from realward_hardware.drivers.go2.messages import LOW_CMD, LOW_STATE
from realward_hardware.drivers.go2.remote import Remote

STANDING = np.tile([0, 0.8, -1.5], 4)


def test_the_crc_of_the_makers_vectors():
    assert messages.crc32(struct.pack("<I", 0x12345678)) == 0xDF8A8A2B
    assert messages.crc_of(np.zeros((), LOW_CMD)) == 0x4B5A4880
    command = messages.idle_command()
    assert messages.crc_of(command) == 0x06E577CD

    motors, i = command["motor_cmd"][:12], np.arange(12)
    motors["q"], motors["dq"], motors["kp"], motors["kd"] = STANDING, 0, 25, 0.5
    assert messages.crc_of(command) == 0xFC65764D
    motors["q"], motors["dq"], motors["tau"], motors["kp"] = i / 8, -(i + 1) / 4, i / 2, 20 + i
    command["bandwidth"], command["led"], command["fan"] = 258, i + 1, (3, 4)
    command["gpio"], command["reserve"] = 5, 7
    assert messages.crc_of(command) == 0x6BC34B0F

    state = np.zeros((), LOW_STATE)
    state["head"], state["tick"], state["power_v"] = (0xFE, 0xEF), 1000, 28.5
    state["imu_state"]["quaternion"], state["motor_state"]["q"][:12] = (1, 0, 0, 0), STANDING
    assert messages.crc_of(state) == 0xB7A827CA


def test_the_structs_have_the_makers_layout():
    assert (LOW_CMD.itemsize, LOW_STATE.itemsize) == (812, 1180)
    names = ("motor_state", "bms_state", "tick", "wireless_remote", "power_v", "crc")
    assert [LOW_STATE.fields[name][1] for name in names] == [80, 1040, 1100, 1104, 1156, 1176]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (wire.LowCmd, "52cc8eb0d427d692aa2b20a90540"),
        (wire.LowState, "08f239c471d3a27e67e7c7723184"),
        (wire.Request, "c47a4429fcbf539486498753c48f"),
        (wire.Response, "d1c32cc02214901a464a6c51325d"),
    ],
)
def test_dds_sees_the_makers_types(kind, expected):
    assert kind.__idl__.get_type_info().complete.typeid_with_size.type_id.value.hex() == expected


def flat(value):
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, np.ndarray | np.void):
        value = value.tolist()
    return [x for item in value for x in flat(item)] if hasattr(value, "__len__") else [value]


@pytest.mark.parametrize("dtype", [LOW_CMD, LOW_STATE])
def test_the_codec_agrees_with_cyclones_own_serialiser(dtype):
    codec, plain = wire.Codec(dtype), wire.idl_type(dtype)
    noise = np.random.default_rng(0).integers(1, 120, dtype.itemsize, np.uint8)  # never NaN
    message = noise.view(dtype).reshape(())
    theirs = plain.deserialize(codec.pack(message))
    assert flat(theirs) == flat(message)
    assert theirs.serialize(use_version_2=False) == codec.pack(message)
    assert flat(codec.unpack(codec.pack(message))) == flat(message)


@given(st.binary(max_size=1300))
def test_any_bytes_give_a_message_or_none(content):
    for wired in (content, wire.CDR_LITTLE_ENDIAN + content.ljust(1176, b"\1")):
        message = wire.Codec(LOW_STATE).unpack(wired)
        assert (message is None) == (len(wired) < 1176 or wired[:2] != b"\0\1")


def remote_bytes(bits=0, lx=0.0, rx=0.0, ly=0.0):
    content = bytearray(40)
    struct.pack_into("<Hff", content, 2, bits, lx, rx)
    struct.pack_into("<f", content, 20, ly)
    return bytes(content)


def test_the_remote_arms_only_on_a_new_press():
    remote, arm = Remote(), 0b111
    actions = [remote.read(remote_bytes(bits), 0)[0] for bits in (arm, 0, arm, arm, 0b11, arm)]
    assert actions == [None, None, "arm", None, None, "arm"]
    assert remote.read(remote_bytes(1 << 3), 0)[0] == "damp"
    assert remote.read(remote_bytes(1 << 5 | 1 << 8), 0)[0] == "disarm"
    assert remote.read(remote_bytes(0xFFFF), 0)[0] == "estop"


def test_the_sticks_are_capped_and_then_hand_back():
    remote = Remote()
    assert remote.read(remote_bytes(ly=0.05), 0)[1] is None
    assert remote.read(remote_bytes(lx=0.5, rx=-1.2, ly=1), 0)[1] == pytest.approx([0.6, -0.2, 0.8])
    assert remote.read(remote_bytes(ly=float("nan")), 0.5)[1].tolist() == [0, 0, 0]
    assert remote.read(remote_bytes(), 1.1)[1] is None

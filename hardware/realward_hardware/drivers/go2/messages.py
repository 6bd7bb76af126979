"""Unitree's low-level messages, as NumPy records laid out like the C structs, and their CRC."""

import zlib
from typing import Any

import numpy as np

from realward_hardware.channels import Array


def _struct(name: str, **fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True, metadata={"name": name})


U8, I16, U16, I32, U32, F32 = "u1", "<i2", "<u2", "<i4", "<u4", "<f4"
# Unitree's Python SDK declares int8 fields as uint8, and so do we.
_LEADING = {
    "head": (U8, 2),
    "level_flag": U8,
    "frame_reserve": U8,
    "sn": (U32, 2),
    "version": (U32, 2),
    "bandwidth": U16,
}
# fmt: off
MOTOR_CMD = _struct("MotorCmd", mode=U8, q=F32, dq=F32, tau=F32, kp=F32, kd=F32, reserve=(U32, 3))
LOW_CMD = _struct(
    "LowCmd", **_LEADING, motor_cmd=(MOTOR_CMD, 20),
    bms_cmd=_struct("BmsCmd", off=U8, reserve=(U8, 3)),
    wireless_remote=(U8, 40), led=(U8, 12), fan=(U8, 2), gpio=U8, reserve=U32, crc=U32,
)
IMU_STATE = _struct(
    "IMUState", quaternion=(F32, 4), gyroscope=(F32, 3), accelerometer=(F32, 3), rpy=(F32, 3),
    temperature=U8,
)
MOTOR_STATE = _struct(
    "MotorState", mode=U8, q=F32, dq=F32, ddq=F32, tau_est=F32, q_raw=F32, dq_raw=F32, ddq_raw=F32,
    temperature=U8, lost=U32, reserve=(U32, 2),
)
BMS_STATE = _struct(
    "BmsState", version_high=U8, version_low=U8, status=U8, soc=U8, current=I32, cycle=U16,
    bq_ntc=(U8, 2), mcu_ntc=(U8, 2), cell_vol=(U16, 15),
)
LOW_STATE = _struct(
    "LowState", **_LEADING, imu_state=IMU_STATE, motor_state=(MOTOR_STATE, 20),
    bms_state=BMS_STATE, foot_force=(I16, 4), foot_force_est=(I16, 4), tick=U32,
    wireless_remote=(U8, 40), bit_flag=U8, adc_reel=F32, temperature_ntc1=U8, temperature_ntc2=U8,
    power_v=F32, power_a=F32, fan_frequency=(U16, 4), reserve=U32, crc=U32,
)
# fmt: on

HEAD, LOW_LEVEL, SERVO = (0xFE, 0xEF), 0xFF, 1
NO_POSITION, NO_SPEED = 2.146e9, 16000.0  # "no target", sent with zero gains
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def crc32(content: bytes) -> int:
    """CRC-32/MPEG-2 of little-endian words, each fed from its top bit.

    zlib's CRC is the same with every bit mirrored and the result inverted.
    """
    words = np.frombuffer(content, "<u4").astype(">u4").tobytes()
    mirrored = zlib.crc32(words.translate(_BITS_REVERSED)) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_BITS_REVERSED), "big")


def crc_of(message: Array) -> int:
    """Return the CRC of a struct as it lies in memory, which is padded unlike the wire form."""
    return crc32(raw_bytes(message)[:-4].tobytes())


def raw_bytes(message: Array) -> Array:
    """Return a writable view of a record's bytes, as they lie in memory."""
    return message.reshape(1).view(np.uint8)


def idle_command() -> Array:
    """A LowCmd in which no motor has a target."""
    command = np.zeros((), LOW_CMD)
    command["head"], command["level_flag"] = HEAD, LOW_LEVEL
    motors = command["motor_cmd"]
    motors["mode"], motors["q"], motors["dq"] = SERVO, NO_POSITION, NO_SPEED
    return command

"""The registers of six STS3215 servos, and how they answer Feetech's packets.

Where the firmware's behaviour is not documented it assumes the worst: a goal is 0 until one is
written, and writing one switches the torque on. Addresses and encodings are spelt out here, so
that a wrong one in the driver's table would show.
"""

import struct

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.calibration import Calibration
from realward_hardware.drivers.so101.protocol import Packet
from realward_sim.arm.twin.motors import COUNT, Motors

BROADCAST, MEMORY = 0xFE, 128
READ_ONLY = {*range(5), *range(56, 71)}
# Reply delay, P, D, overload torque, lock and temperature; then model, torque and current limits.
FACTORY_BYTES = {7: 250, 21: 32, 22: 32, 36: 80, 55: 1, 63: 30}
FACTORY_WORDS = {3: 777, 16: 1000, 48: 1000, 28: 500}
OVERLOAD = 32


def _word(memory: bytearray, address: int, sign_bit: int = 16) -> int:
    word = memory[address] | memory[address + 1] << 8
    return (word & (1 << sign_bit) - 1) * (-1 if word >> sign_bit & 1 else 1)


def _signed(value: float, sign_bit: int) -> int:
    return min(abs(round(value)), (1 << sign_bit) - 1) | (value < 0) << sign_bit


class Firmware:
    """The servos' registers; `calibration` gives their contents and the true mounting."""

    def __init__(self, motors: Motors, calibration: Calibration) -> None:
        self._motors, self._signs = motors, np.array(calibration.signs)
        offsets = [servo.homing_offset for servo in calibration.servos]
        self._raw_zeros = np.add(calibration.zeros, offsets)  # before any homing offset
        self._calibration = calibration
        self.memory = [bytearray(MEMORY) for _ in calibration.servos]
        self.errors = [0] * len(self.memory)
        self.goal_engages = True
        self.writes = 0  # packets that wrote to any servo
        self._deferred: dict[int, bytes] = {}
        for joint in range(len(self.memory)):
            self.restart(joint)

    def restart(self, joint: int) -> None:
        """Reset a servo as at power-on: limp, with the factory's settings and the calibration."""
        servo = self._calibration.servos[joint]
        memory = self.memory[joint] = bytearray(MEMORY)
        for address, value in (FACTORY_BYTES | {5: servo.id}).items():
            memory[address] = value
        words = {9: servo.range_min, 11: servo.range_max, 31: _signed(servo.homing_offset, 11)}
        for address, value in (FACTORY_WORDS | words).items():
            struct.pack_into("<H", memory, address, value)
        self.apply(joint)

    def sense(self, angles: Array, speeds: Array) -> None:
        """Write the shafts' angles (rad) and speeds (rad/s), loads and errors to the registers."""
        signs, motors = self._signs, self._motors
        raw = np.rint(self._raw_zeros + signs * angles / COUNT).astype(int).tolist()
        rates, loads = (signs * speeds / COUNT).tolist(), (signs * motors.duty * 1000).tolist()
        for joint, overloaded in enumerate(motors.overloaded.tolist()):
            memory = self.memory[joint]
            position = (raw[joint] - _word(memory, 31, 11)) % 4096
            words = position, _signed(rates[joint], 15), _signed(loads[joint], 10)
            struct.pack_into("<3HB", memory, 56, *words, round(10 * motors.voltage))
            memory[65] = self.errors[joint] | OVERLOAD * overloaded

    def answer(self, packet: Packet, deaf: set[int]) -> list[tuple[int, Packet]]:
        """Handle a packet, and return each reply with its joint; `deaf` joints ignore it."""
        joints = {m[5]: joint for joint, m in enumerate(self.memory) if joint not in deaf}
        code, data = packet.code, packet.parameters
        if not packet.intact:
            return []
        self.writes += code in (3, 4, 0x83)
        if code == 0x82 and packet.id == BROADCAST:
            return [self._read(joints[n], *data[:2]) for n in data[2:] if n in joints]
        if code == 0x83 and packet.id == BROADCAST and len(data) > 2:
            for start in range(2, len(data) - data[1], data[1] + 1):
                if data[start] in joints:
                    self._write(joints[data[start]], data[0], data[start + 1 :][: data[1]])
            return []
        for joint in (j for servo, j in joints.items() if packet.id in (servo, BROADCAST)):
            if code == 3 and data:
                self._write(joint, data[0], data[1:])
            elif code == 4:
                self._deferred[joint] = data
            elif code == 5 and (order := self._deferred.pop(joint, b"")):
                self._write(joint, order[0], order[1:])
            if packet.id != BROADCAST:
                return [self._read(joint, *(data if code == 2 and len(data) == 2 else (0, 0)))]
        return []

    def apply(self, joint: int) -> None:
        """Copy a servo's goal, gains and limits from its registers to its motor."""
        memory, motors = self.memory[joint], self._motors
        goal = min(max(_word(memory, 42, 15), _word(memory, 9)), _word(memory, 11))
        counts = goal + _word(memory, 31, 11) - self._raw_zeros[joint]
        motors.goal[joint], motors.on[joint] = counts * COUNT * self._signs[joint], memory[40] == 1
        motors.p_gain[joint], motors.max_duty[joint] = memory[21], _word(memory, 48) / 1000
        motors.overload_duty[joint] = memory[36] / 100

    def _read(self, joint: int, address: int, size: int) -> tuple[int, Packet]:
        memory = self.memory[joint]
        return joint, Packet(memory[5], memory[65], bytes(memory[address : address + size]))

    def _write(self, joint: int, start: int, data: bytes) -> None:
        memory = self.memory[joint]
        for address, value in enumerate(data, start):
            if address < MEMORY and address not in READ_ONLY:
                memory[address] = value
        if self.goal_engages and start <= 42 < start + len(data):
            memory[40] = 1
        self.apply(joint)

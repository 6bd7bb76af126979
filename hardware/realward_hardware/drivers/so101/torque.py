"""Switches the servos' torque on and off. No servo acknowledges these writes, so each is read back.

Each procedure yields the packets to send next, and raises CheckError if a servo does not comply.
"""

from collections.abc import Generator, Iterator, Mapping

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101 import protocol
from realward_hardware.drivers.so101.calibration import GRIPPER
from realward_hardware.drivers.so101.protocol import Register
from realward_hardware.drivers.so101.servos import Servos
from realward_hardware.errors import CheckError
from realward_hardware.safety.arm import holding

ATTEMPTS, ROUNDS = 5, 3  # in three rounds, both blocks of registers have been read afresh
MULTI_TURN = 0x10  # a bit of the phase register, which lets the position pass 4095
EVERY_SERVO = {  # LeRobot's set-up, and no limit on speed left over from another program
    protocol.REPLY_DELAY: 0,
    protocol.P_GAIN: 16,
    protocol.D_GAIN: 32,
    protocol.I_GAIN: 0,
    protocol.ACCELERATION: 254,
    protocol.GOAL_TIME: 0,
    protocol.GOAL_SPEED: 0,
}
GRIPPER_PROTECTION = {  # LeRobot's. The live limit copies the stored one only at power-on
    protocol.MAX_TORQUE: 500,
    protocol.TORQUE_LIMIT: 500,
    protocol.PROTECTION_CURRENT: 250,
    protocol.OVERLOAD_TORQUE: 25,
}


def engage(servos: Servos) -> Generator[bytes, None, Array]:
    """Set the servos up, make each one's goal its position, and only then enable its torque.

    Returns those goals in rad. A servo that is holding already keeps its goal, and so cannot sag.
    """
    # Locked, the stored registers take what follows only until the power goes.
    yield from _set(servos, {protocol.LOCK: np.ones(6)})
    settings: dict[Register, Array] = {r: np.full(6, value) for r, value in EVERY_SERVO.items()}
    settings[protocol.PHASE] = servos.value(protocol.PHASE) & ~MULTI_TURN
    for register, value in GRIPPER_PROTECTION.items():
        settings[register] = servos.value(register)
        settings[register][GRIPPER] = value
    yield servos.write(protocol.MAX_ACCELERATION, np.full(6, 254))  # outside what is read back
    yield from _set(servos, settings)

    calibration, position = servos.calibration, servos.angles()
    held = holding(calibration.radians(servos.value(protocol.GOAL)), position)
    goal = calibration.counts(np.where(servos.value(protocol.TORQUE_ENABLE), held, position))
    yield from _set(servos, {protocol.GOAL: goal})
    yield from _set(servos, {protocol.TORQUE_ENABLE: np.ones(6)})
    return calibration.radians(goal)


def lapsed(servos: Servos) -> Array:
    """A mask of the servos that have gone limp or restarted since `engage`.

    A goal can switch a restarted servo on again, but without its gains and protection. Its
    acceleration register shows that.
    """
    marked = servos.value(protocol.ACCELERATION) == EVERY_SERVO[protocol.ACCELERATION]
    return ~marked | (servos.value(protocol.TORQUE_ENABLE) == 0)


def release(servos: Servos) -> Iterator[bytes]:
    """Switch every servo's torque off."""
    yield from _set(servos, {protocol.TORQUE_ENABLE: np.zeros(6)})


def _set(servos: Servos, wanted: Mapping[Register, Array]) -> Iterator[bytes]:
    def wrong(register: Register) -> Array:
        return np.flatnonzero(servos.value(register) != wanted[register])

    for _ in range(ATTEMPTS):
        for register, values in wanted.items():  # one to a round: a servo's buffer is small
            if len(wrong(register)) or len(wanted) == 1:
                yield servos.write(register, values)
        yield from [b""] * ROUNDS
        if not (refused := [register for register in wanted if len(wrong(register))]):
            return
    register, joint = refused[0], wrong(refused[0])[0]
    raise CheckError(
        f"{servos.calibration.name(joint)} keeps {servos.value(register)[joint]} in its register "
        f"{register.address}, in place of {wanted[register][joint]:.0f}"
    )

"""Steps that the tests of the arm's driver share. Each takes an `ArmLockstep`."""

import numpy as np

from realward_hardware.robots.arm import HOME
from realward_hardware.safety.supervisor import Mode

RAISED = np.array([0.0, -0.3, -0.2, 0.8, 0.0, 0.6])
AWAY = np.array([1.8, -0.3, -0.2, 0.8, 2.5, 0.6])


def place(rig, pose):
    """Holds it there until the servos take over, which saves most of the time for homing."""
    rig.twin.move_by_hand(pose)
    rig.run(0.25)


def armed(rig):
    place(rig, HOME)
    assert not rig.driver.arm()
    rig.run(1, lambda: rig.driver.status().phase != "engaging")
    rig.twin.move_by_hand(None)
    rig.run(2, lambda: rig.driver.status().mode is not Mode.RAMP)
    rig.run(0.05)
    assert rig.driver.status().mode is Mode.ACTIVE
    return rig


def moving(rig):
    armed(rig).target = AWAY
    rig.run(0.2)
    return rig


def logged(rig, seconds, until=lambda: False):
    rows = []
    rig.run(seconds, lambda: rows.append(rig.twin.truth()) or until())
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def speeds(rig, angles):
    return np.abs(np.diff(angles, axis=0)) * rig.driver.rate_hz


def said(faults):
    return "; ".join(fault.message for fault in faults)


def passive(rig):
    return rig.driver.status().mode is Mode.PASSIVE

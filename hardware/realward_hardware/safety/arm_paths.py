"""An SO-101's way home, over a table that is level with its base. It knows of nothing else."""

import itertools

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.robots.arm import HOME

PITCHING, JAW = [1, 2, 3], 5  # the joints that move it in its own plane, and the gripper
# Each link in the one before, in m: forwards, and up as the imaginary part. From the maker's model.
SHOULDER, UPPER_ARM, FOREARM, WRIST = 0.1166j, 0.028 + 0.1126j, 0.1349 + 0.0052j, 0.0611
JOINT_RADIUS, ROLL_OFFSET = 0.025, 0.0487  # m around the elbow and the wrist, and rad
# In the hand's frame, as x, y, z: the corners of its palm, and the tip of its fixed finger.
HAND = np.array([*itertools.product([0.045], [-0.026, 0.022], [-0.032, 0.028]), (0.105, 0, -0.012)])
JAW_HINGE, JAW_TIP = 0.0234 + 0.0202j, 0.082 - 0.008j
CLEAR = 0.04  # m: above the things that lie on the table
TOUCHING = 0.005  # m by which a hand that is on the table may go lower
FLEX, CURLED = 3, 1.65  # the wrist's joint, and its angle in rad just short of its stop
TRIED = {1: (-0.9, -0.2), 2: (-1.0, -0.2), 3: (0.6, CURLED)}  # rad, by joint, for a pose on the way
SAMPLES = np.linspace(0, 1, 16)[:, None]  # along each leg
DIP_COST, LOW_COST = 2000.0, 50.0  # as rad of travel: for a metre of depth, and one moved low


def outline(poses: Array) -> Array:
    """(..., points) of (..., 6) poses: what can touch the table, in the plane of the arm."""
    pitch = np.exp(-1j * np.cumsum(poses[..., PITCHING], axis=-1))
    elbow = SHOULDER + UPPER_ARM * pitch[..., :1]
    wrist = elbow + FOREARM * pitch[..., 1:2]
    roll, jaw = ROLL_OFFSET - poses[..., 4:5], JAW_HINGE + JAW_TIP * np.exp(1j * poses[..., JAW:])
    hand = HAND[:, 0] + 1j * (HAND[:, 1] * np.sin(roll) + HAND[:, 2] * np.cos(roll))
    hand = np.concatenate([hand, jaw.real + 1j * jaw.imag * np.cos(roll)], axis=-1)
    joints = np.concatenate([elbow, wrist], axis=-1) - 1j * JOINT_RADIUS
    return np.concatenate([joints, wrist + (WRIST + hand) * pitch[..., 2:]], axis=-1)


def way_home(start: Array) -> list[Array] | None:
    """The poses to pass in straight lines, the last of which is HOME with the jaw as it is.

    The hand stays off the table, and rises before it swings or rolls. None if no such way is found.
    """
    home = np.append(HOME[:JAW], start[JAW])
    if outline(start + SAMPLES * (home - start)).imag.min() >= CLEAR:
        return [home]
    risen, curled = start.copy(), start.copy()
    risen[PITCHING], curled[FLEX] = home[PITCHING], CURLED
    # A hand that points back under the forearm must curl up, before it can pass over the table.
    choices = [(start[joint], home[joint], *TRIED[joint]) for joint in PITCHING]
    pairs = list(itertools.product((start, curled), itertools.product(*choices)))
    ways = np.tile([start, start, start, risen], (len(pairs), 1, 1))
    ways[:, 1], ways[:, 2, PITCHING] = zip(*pairs, strict=True)
    costs = _costs(ways)
    return [*ways[costs.argmin(), 1:], home] if costs.min() < np.inf else None


def _costs(ways: Array) -> Array:
    """Of (n, poses, 6) ways from one start. One that goes into the table costs infinity."""
    legs = np.diff(ways, axis=1)
    points = outline((ways[:, :-1, None] + SAMPLES * legs[:, :, None]).reshape(len(ways), -1, 6))
    height, lowest = points[0, 0].imag.min(), points.imag.min(axis=(1, 2))
    dip = (min(height, CLEAR) - lowest).clip(min=0)
    dip[lowest < min(height - TOUCHING, TOUCHING)] = np.inf
    dragged = (np.abs(np.diff(points.real, axis=1)) * (points.imag[:, 1:] < CLEAR)).sum(1).max(1)
    return DIP_COST * dip + LOW_COST * dragged + np.abs(legs).max(axis=2).sum(axis=1)

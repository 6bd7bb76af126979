"""Infers an SO-101 recording's joint unit from its values, since LeRobot does not store it.

A servo reports whole counts. So measured angles lie on a grid, whose step is fixed in degrees, and
in "range" (-100 to 100) is set by the joint's calibrated span. The grid thus gives that span too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.calibration import (
    DEGREES_PER_COUNT,
    GRIPPER,
    NOMINAL,
    TURN,
    Calibration,
)
from realward_hardware.errors import InputError

FULL_RANGE = 100.0
MIN_LEVELS, MAX_LEVELS = 8, 64  # distinct values of a joint that are compared with a grid
MIN_JOINTS = 2  # that must have moved, and then all must agree
ON_GRID = 3e-4  # counts; float32 is good to 1e-4
_SPANS = np.arange(500, TURN)  # counts


def unit_by_grid(states: Array) -> str | None:
    """The unit whose grid (frames, 6) `states` lie on. None if no servo measured them."""
    joints = [levels for j in range(GRIPPER) if (levels := _levels(states[:, j])) is not None]
    if len(joints) < MIN_JOINTS:
        return None
    # The middle of a range, from which degrees are counted, may be half a count.
    if all(_on_grid(levels / DEGREES_PER_COUNT, 0.5) for levels in joints):
        return "degrees"
    return "range" if all(_spans(_fractions(levels, 0)).size for levels in joints) else None


def unit_by_extremes(states: Array, actions: Array) -> str | None:
    """ "degrees" if a value exceeds 100, "range" if actions are clipped there, or else None."""
    if np.abs([states[:, :GRIPPER], actions[:, :GRIPPER]]).max() > FULL_RANGE + 1e-3:
        return "degrees"
    cut_off = (np.abs(actions[:, :GRIPPER]) == FULL_RANGE).sum() >= 3
    return "range" if cut_off else None


def infer_unit(states: Sequence[Array], actions: Sequence[Array], where: str) -> str:
    """The unit of all the episodes. Raises InputError if they disagree, or show none."""
    found = {
        unit_by_grid(state) or unit_by_extremes(state, action): episode
        for episode, (state, action) in enumerate(zip(states, actions, strict=True))
    }
    if "degrees" in found and "range" in found:
        raise InputError(
            f"{where} mixes joint units: the episode at place {found['degrees']} is in degrees, "
            f"and that at {found['range']} in the range -100 to 100. Split it by unit."
        )
    joined = np.concatenate(states)
    if unit := next(filter(None, found), None) or unit_by_grid(joined):
        return unit
    hint = " If they are the model's radians, give radians." if np.abs(joined).max() < 3.2 else ""
    raise InputError(
        f"The joint units of {where} cannot be told apart: its values stay within -100 to 100, "
        "and are not a servo's counts in either unit. Give the unit: range (LeRobot's default up "
        f"to 0.4.3) or degrees (from 0.4.4).{hint}"
    )


def recorded_spans(states: Array, unit: str) -> dict[int, int]:
    """By joint, the calibrated span in counts, where `unit` depends on it and the grid shows it."""
    spans, nominal = {}, np.diff(NOMINAL.ranges, axis=0)[0]
    for joint in spanned_joints(unit):
        levels = _levels(states[:, joint])
        if levels is not None and (fits := _spans(_fractions(levels, joint))).size:
            spans[joint] = int(fits[np.abs(fits - nominal[joint]).argmin()])
    return spans


def spanned_joints(unit: str) -> range:
    """The joints whose values in `unit` depend on their calibrated span."""
    return range(0 if unit == "range" else GRIPPER, GRIPPER + 1)


def with_spans(spans: dict[int, int]) -> Calibration:
    """The nominal calibration, with these spans in counts, by joint, in place of the model's."""
    servos = list(NOMINAL.servos)
    for joint, span in spans.items():
        least = (TURN - 1 - span) // 2
        servos[joint] = replace(servos[joint], range_min=least, range_max=least + span)
    return Calibration.assumed(tuple(servos))


def _levels(values: Array) -> Array | None:
    levels = np.unique(values).astype(np.float64)
    if len(levels) < MIN_LEVELS:
        return None
    levels = levels[np.linspace(0, len(levels) - 1, min(len(levels), MAX_LEVELS)).astype(int)]
    rounded = np.abs(levels - levels.round(2)).max() < 2e-5  # then the grid is only the decimals'
    return None if rounded else levels


def _fractions(levels: Array, joint: int) -> Array:
    """The levels as fractions of the joint's span, from 0 to 1."""
    return levels / FULL_RANGE if joint == GRIPPER else (levels / FULL_RANGE + 1) / 2


def _spans(fractions: Array) -> Array:
    likely = _SPANS[_on_grid(_SPANS[:, None] * fractions[1:4])]
    return likely[_on_grid(likely[:, None] * fractions)]


def _on_grid(counts: Array, step: float = 1.0) -> Array:
    return np.asarray(np.abs(counts - np.rint(counts / step) * step).max(axis=-1) < ON_GRID)

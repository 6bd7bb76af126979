"""Puts the limits of a map's speed signs on its strips."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads import sign_codes
from realward_hardware.roads.attributes import inside, number
from realward_hardware.roads.signal_records import governed_strips, records
from realward_hardware.roads.strips import HEADING, SPEED, Road, Strip

_STRAIGHT = math.radians(30)  # the most that a way through a junction turns, to keep a limit


def apply_speed_signs(roads: Mapping[str, Road]) -> int:
    """Apply the speed signs to the linked strips, and return the number that show no speed.

    A sign outranks the <speed> in force where it stands. It holds until the next sign or <speed>,
    or a turn at a junction. Where two limits merge, the lower holds.
    """
    signs: dict[Strip, dict[int, float]] = {}  # by sample; infinite where a limit ends
    blank = 0
    for road, record, signal in records(roads):
        with inside(road.element):
            if sign_codes.ends_speed_limit(signal):
                limit: float | None = math.inf
            elif sign_codes.is_speed_sign(signal):
                limit = sign_codes.speed_shown(signal)
            else:
                continue
            if limit is None:
                blank += 1
                continue
            s = number(record, "s")
            for strip in governed_strips(record, road, s):
                here, sample = signs.setdefault(strip, {}), int(np.abs(strip.s - s).argmin())
                here[sample] = min(limit, here.get(sample, math.inf))
    for strip, posted in _spread(signs).items():
        strip.samples[SPEED] = np.where(np.isfinite(posted), posted, strip.samples[SPEED])
    return blank


def _spread(signs: Mapping[Strip, Mapping[int, float]]) -> dict[Strip, Array]:
    posted: dict[Strip, Array] = {}
    # Each is a strip, a sample, a limit, and whether its sign is at that sample.
    pending = [(strip, *sign, True) for strip, own in signs.items() for sign in own.items()]
    pending.sort(key=lambda entry: entry[2], reverse=True)  # the lowest first saves second visits
    while pending:
        strip, start, limit, at_sign = pending.pop()
        limits = posted.setdefault(strip, np.full(len(strip.s), math.inf))
        if limit >= limits[start] or (not at_sign and start in signs.get(strip, ())):
            continue
        stated = np.nan_to_num(strip.samples[SPEED])
        changes = np.flatnonzero(stated[start:] != stated[start]) + start
        later = [sample for sample in signs.get(strip, ()) if sample > start]
        end = min([len(limits), *changes[:1], *later])
        limits[start:end] = limit
        if end == len(limits):
            pending += [(onward, 0, limit, False) for onward in _carried_to(strip)]
    return posted


def _carried_to(strip: Strip) -> Iterator[Strip]:
    for ahead in strip.successors:
        turn = math.remainder(ahead.samples[HEADING, -1] - ahead.samples[HEADING, 0], math.tau)
        if ahead.junction is not None and abs(turn) > _STRAIGHT:
            continue
        for each in (ahead, *_new_lanes_beside(ahead)):
            stated = each.samples[SPEED, 0]
            if math.isnan(stated) or (
                each.road == strip.road and stated == strip.samples[SPEED, -1]
            ):
                yield each


def _new_lanes_beside(strip: Strip) -> Iterator[Strip]:
    for side in ("left", "right"):
        other = getattr(strip, side)
        while other and other.forward == strip.forward and not other.predecessors:
            yield other
            other = getattr(other, side)

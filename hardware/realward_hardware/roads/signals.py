"""A map's signals: putting them on it, timing the lights, and what they show."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import GREEN, NONE, RED, STOP, YELLOW, RoadMap, Signal

GREEN_SECONDS, YELLOW_SECONDS, ALL_RED_SECONDS = 10.0, 3.0, 2.0  # CARLA's defaults
_REACTION, _BRAKING = 1.0, 3.5  # s and m/s^2, of the driver for whom yellow must be long enough

Placed = tuple[Signal, Sequence[int]]  # with the points of its stop line
Phase = Sequence[tuple[str, Sequence[int]]]  # names and stop points of lights green together


def with_signals(
    road_map: RoadMap, signals: Sequence[Signal], stop_points: Sequence[Sequence[int]]
) -> RoadMap:
    """The map with these signals in place of its own. A point named twice keeps the first."""
    marks = np.full_like(road_map.points.signal, NONE)
    for index, (_, points) in reversed(list(enumerate(zip(signals, stop_points, strict=True)))):
        marks[np.asarray(points, dtype=np.int64)] = index
    return dataclasses.replace(
        road_map,
        points=dataclasses.replace(road_map.points, signal=marks),
        signals=tuple(signals),
        synthesised_signals=False,
    )


def shown(road_map: RoadMap, seconds: float) -> Array:
    """The state of each signal, GREEN, YELLOW, RED or STOP, with every clock at `seconds`."""
    return np.array([_shows(signal, seconds) for signal in road_map.signals], dtype=np.int64)


def _shows(signal: Signal, seconds: float) -> int:
    if not signal.is_light:
        return STOP
    moment = seconds % signal.cycle if signal.cycle > 0 else 0.0
    if signal.green_from <= moment < signal.yellow_from:
        return GREEN
    return YELLOW if signal.yellow_from <= moment < signal.red_from else RED


def cycle_phases(phases: Sequence[Phase], group: int, speed_limit: Array) -> list[Placed]:
    """Time lights so that the phases are green in turn. A lone phase is red for half the cycle."""
    times, clock = [], 0.0
    for phase in phases:
        fastest = max(float(speed_limit[point]) for _, points in phase for point in points)
        yellow = max(YELLOW_SECONDS, round(_REACTION + fastest / (2 * _BRAKING), 1))
        times.append((clock, clock + GREEN_SECONDS, clock + GREEN_SECONDS + yellow))
        clock = times[-1][2] + ALL_RED_SECONDS
    cycle = clock if len(phases) > 1 else 2 * clock
    return [
        (Signal(name, True, group, cycle, *moments), points)
        for phase, moments in zip(phases, times, strict=True)
        for name, points in phase
    ]

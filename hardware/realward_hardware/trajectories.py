"""Targets for a quadrotor, as the values of its three `target_` channels."""

import math

import numpy as np

from realward_hardware.channels import Array

FIGURE_EIGHT_RAMP = 2.0  # s


def _target(position: Array, velocity: Array, acceleration: Array) -> dict[str, Array]:
    return {
        "target_position": position,
        "target_velocity": velocity,
        "target_acceleration": acceleration,
    }


def hold(position: Array) -> dict[str, Array]:
    """The target that hovers at `position`."""
    return _target(position, np.zeros(3), np.zeros(3))


def move(start: Array, end: Array, duration: float, seconds: float) -> dict[str, Array]:
    """The target `seconds` into a minimum-jerk line from `start` to `end`, from rest to rest."""
    u, line = min(max(seconds / duration, 0.0), 1.0), end - start
    return _target(
        start + line * u**3 * (10 - 15 * u + 6 * u**2),
        line * 30 * u**2 * (1 - u) ** 2 / duration,
        line * 60 * u * (1 - u) * (1 - 2 * u) / duration**2,
    )


def figure_eight(centre: Array, period: float, laps: int, seconds: float) -> dict[str, Array]:
    """The target `seconds` into a level figure of eight, 2 m by 1 m, around `centre`.

    It goes from rest to rest in `laps * period + FIGURE_EIGHT_RAMP` seconds.
    """
    ramp, cruise_end = FIGURE_EIGHT_RAMP, laps * period
    rising, falling = (min(max(t, 0.0), ramp) for t in (seconds, seconds - cruise_end))
    # The path's own clock speeds up evenly over the first ramp and slows down over the last.
    elapsed = min(max(seconds - ramp, 0.0), cruise_end)
    clock = (rising**2 - falling**2) / (2 * ramp) + elapsed
    pace = (rising - falling) / ramp
    pace_rate = (int(0 <= seconds < ramp) - int(0 <= seconds - cruise_end < ramp)) / ramp

    frequency = 2 * math.pi / period * np.array([1.0, 2.0, 0.0])
    amplitude = np.array([-1.0, -0.5, 0.0])
    offset = amplitude * np.sin(frequency * clock)
    tangent = amplitude * frequency * np.cos(frequency * clock)
    return _target(
        centre + offset, tangent * pace, tangent * pace_rate - frequency**2 * offset * pace**2
    )

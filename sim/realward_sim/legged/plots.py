"""Turns a recorded walk into a report's plots."""

from collections.abc import Callable, Mapping

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Plot, Series
from realward_sim.legged.skeleton import Skeleton

GAIT_SECONDS = 2.0
HeightAt = Callable[[Array], Array]
"""The ground's height below (..., 2 or 3) points."""


def walk_plots(
    skeleton: Skeleton, log: Mapping[str, Array], rate_hz: float, height_at: HeightAt
) -> list[Plot]:
    """Return a walk's plots; `log` has each channel with a row per step."""
    time, command = np.arange(len(log["base_position"])) / rate_hz, log["velocity_command"]
    measured = np.column_stack([log["base_velocity"][:, :2], log["angular_velocity"][:, 2]])
    plots = [
        Plot(title, "time (s)", unit, [Series("measured", time, measured[:, i]),
                                       Series("command", time, command[:, i], dashed=True)])
        for i, (title, unit) in enumerate(
            (("Forward speed", "m/s"), ("Sideways speed", "m/s"), ("Yaw rate", "rad/s"))
        )
    ]  # fmt: skip
    plots.append(_gait_plot(skeleton, log, rate_hz, height_at))
    return plots


def _in_world(log: Mapping[str, Array], index: int, points: Array) -> Array:
    return np.asarray(
        points @ rotation_matrix(log["orientation"][index]).T + log["base_position"][index]
    )


def _gait_plot(
    skeleton: Skeleton, log: Mapping[str, Array], rate_hz: float, height_at: HeightAt
) -> Plot:
    """The two seconds in which the command was fastest."""
    speed = np.abs(log["velocity_command"]).sum(axis=1)
    window = min(len(speed), round(GAIT_SECONDS * rate_hz))
    sums = np.convolve(speed, np.ones(window), "valid").round(3)
    first = len(sums) - 1 - int(sums[::-1].argmax())
    window_steps = range(first, first + window)
    feet = np.array(
        [_in_world(log, i, skeleton.feet(log["joint_position"][i])) for i in window_steps]
    )
    heights = feet[..., 2] - height_at(feet) - skeleton.sole(skeleton.legs[0])[1]
    time = np.array(window_steps) / rate_hz
    names = ("FL", "FR", "RL", "RR") if len(skeleton.legs) == 4 else ("left", "right")
    series = [Series(name, time, heights[:, i]) for i, name in enumerate(names)]
    return Plot("Foot height", "time (s)", "m above the ground", series)

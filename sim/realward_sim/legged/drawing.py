"""Turns a recorded walk into a report's animation and plots."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Animation, Plot, Series
from realward_sim.legged.skeleton import Skeleton

FRAME_SECONDS, MAX_SECONDS = 0.04, 10.0
GAIT_SECONDS = 2.0
LEG_COLOURS = ("#d1495b", "#00798c", "#edae49", "#30638e")
HeightAt = Callable[[Array], Array]
"""The ground's height below (..., 2 or 3) points."""


def _outline(skeleton: Skeleton, angles: Array) -> tuple[Array, list[str]]:
    (origins, rotations), feet = skeleton.posed(angles), skeleton.feet(angles)
    hips = origins[[leg[0] for leg in skeleton.legs]]
    if len(hips) == 4:
        segments = [(hips[a], hips[b]) for a, b in ((0, 1), (1, 3), (3, 2), (2, 0))]
    else:
        head = origins[0] if skeleton.upper_body else 2.5 * skeleton.links[0].centre
        segments = [(hips[0], hips[1]), (hips[0], head), (hips[1], head)]
    for number in skeleton.upper_body:
        link = skeleton.links[number]
        centre = origins[number] + rotations[number] @ (link.centre - link.origin)
        segments += [(origins[link.parent], origins[number]), (origins[number], centre)]
    colours = ["#222222"] * len(segments)
    for leg, foot, colour in zip(skeleton.legs, feet, LEG_COLOURS, strict=False):
        last = skeleton.links[leg[-1]]
        soles = [shape.position - last.origin for shape in last.shapes if shape.is_foot]
        chain = [*origins[leg], foot]
        lines = list(itertools.pairwise(chain))
        lines += [(foot, origins[leg[-1]] + rotations[leg[-1]] @ sole) for sole in soles]
        segments, colours = segments + lines, colours + [colour] * len(lines)
    return np.array(segments), colours


def walk_plots(
    skeleton: Skeleton, log: Mapping[str, Array], rate_hz: float, height_at: HeightAt
) -> tuple[list[Plot], Animation]:
    """Return a walk's plots and animation; `log` has each channel with a row per step."""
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
    return plots, _animation(skeleton, log, rate_hz, height_at)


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


def _animation(
    skeleton: Skeleton, log: Mapping[str, Array], rate_hz: float, height_at: HeightAt
) -> Animation:
    every = max(1, round(FRAME_SECONDS * rate_hz))
    steps = range(0, min(len(log["base_position"]), round(MAX_SECONDS * rate_hz)), every)
    outlines = [_outline(skeleton, log["joint_position"][i]) for i in steps]
    frames = np.array(
        [_in_world(log, i, lines) for i, (lines, _) in zip(steps, outlines, strict=True)]
    )
    size = float(np.ptp(frames[0].reshape(-1, 3), axis=0).max())
    focus = log["base_position"][steps].copy()
    focus[:, 2] = np.convolve(np.pad(focus[:, 2], 12, "edge"), np.ones(25) / 25, "valid") - size / 4
    low, high = focus.min(axis=0) - 3 * size, focus.max(axis=0) + 3 * size
    scenery = []
    for axis in (0, 1):
        for across in np.arange(np.floor(low[axis]), high[axis], 0.5):
            line = np.zeros((round((high - low)[1 - axis] / 0.05), 3))
            line[:, axis], line[:, 1 - axis] = (
                across,
                np.linspace(low, high, len(line))[:, 1 - axis],
            )
            line[:, 2] = height_at(line)
            scenery.append(line if np.ptp(line[:, 2]) else line[[0, -1]])
    text = "command {:+.1f} m/s, {:+.1f} m/s, {:+.1f} rad/s"
    captions = [text.format(*log["velocity_command"][i]) for i in steps]
    return Animation(
        "The first episode",
        every / rate_hz,
        frames,
        outlines[0][1],
        focus,
        3.5 * size,
        scenery,
        captions,
    )

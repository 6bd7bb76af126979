"""Turns recorded attempts into a report's animation."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_sim.arm.kinematics import Pose
from realward_sim.arm.model import BOWL, BOWL_HEIGHT, BOWL_RADIUS, SHAPES, ZONE, ZONE_HALF_SIZE
from realward_sim.interfaces import Animation

EVERY = 2  # control steps per frame
SQUARE = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0], [1, 1, 0]])
_ANGLES = np.linspace(0, 2 * np.pi, 13)
CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], axis=1)
_UP = np.array([0, 0, 1])
OUTLINES = (
    0.0125
    * np.array([np.roll(SQUARE + side * _UP, turn, 1) for side in (1, -1) for turn in (0, 1)]),
    0.0135 * np.array([np.roll(CIRCLE, turn, axis=1) for turn in range(3)]),
    np.array([0.014 * CIRCLE + height * _UP for height in (-0.012, 0, 0.012)]),
)
NAMED_COLOUR, OTHER_COLOUR = "#d1495b", "#8d99ae"


@dataclass(frozen=True)
class Attempt:
    """One recorded trial."""

    instruction: str
    named: int
    success: bool
    qpos: Array  # a row per control step
    mocap_pos: Array
    mocap_quat: Array


def animation(attempts: Sequence[Attempt], rate_hz: float) -> Animation:
    """Animate the attempts one after another, with the named object in red."""
    frames, captions = [], []
    for attempt in attempts:
        for qpos in attempt.qpos[::EVERY]:
            frames.append(_parts(attempt, qpos))
            captions.append(f"{attempt.instruction} ({'done' if attempt.success else 'failed'})")
    shades = ("#222222", NAMED_COLOUR, OTHER_COLOUR, "#00798c")
    colours = [shade for shade, part in zip(shades, frames[0], strict=True) for _ in part]
    segments = np.array([np.concatenate(parts) for parts in frames])
    focus = np.tile([0.16, 0.0, 0.08], (len(frames), 1))
    return Animation("Attempts", EVERY / rate_hz, segments, colours, focus, 0.65, [], captions)


def _parts(attempt: Attempt, qpos: Array) -> list[Array]:
    pose = Pose.of(qpos[None, :6])
    palm = pose.point("gripper", np.array([0.045, 0, -0.016]))[0]
    tip = pose.point("jaw", np.array([0.0816, -0.0188, -0.0123]))[0]
    hinge = pose.point("gripper", np.array([0.0234, 0, 0.02]))[0]
    hand = [pose.tool[0], palm, pose.origins[0, 4], hinge, tip]
    links = _segments([[np.zeros(3), *pose.origins[0, :5]], hand])

    objects = []
    for index, free in enumerate(qpos[6:].reshape(len(SHAPES), 7)):
        lines = _segments(OUTLINES[index] @ rotation_matrix(free[3:]).T + free[:3])
        objects.append(np.resize(lines, (36, 2, 3)))  # every frame has as many of each colour
    named = objects.pop(attempt.named)

    mat = SQUARE * [*ZONE_HALF_SIZE, 0] @ rotation_matrix(attempt.mocap_quat[ZONE]).T
    rims = [BOWL_RADIUS * CIRCLE + attempt.mocap_pos[BOWL] + h * _UP for h in (0, BOWL_HEIGHT)]
    return [
        links,
        named,
        np.concatenate(objects),
        _segments([mat + attempt.mocap_pos[ZONE], *rims]),
    ]


def _segments(lines: Sequence[Sequence[Array] | Array] | Array) -> Array:
    return np.array([pair for line in lines for pair in itertools.pairwise(line)])

"""Where the camera is, and how it follows a body through a clip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array
from realward_sim.interfaces import Frame, Scene

FIELD_OF_VIEW = math.radians(38)  # from top to bottom
MOVE_SECONDS, TURN_SECONDS = 0.25, 0.7  # over which its place and its heading are smoothed
SLACK = 0.12  # of its distance, by which the smoothed target may be off the body


@dataclass(frozen=True)
class Viewpoint:
    """An upright camera that looks at `target` from `distance` metres. Angles are as in `View`."""

    target: Array
    distance: float
    azimuth: float
    elevation: float

    @property
    def axes(self) -> Array:
        """Its right, down and forward directions in the world, as rows."""
        around, down = math.radians(self.azimuth), math.radians(self.elevation)
        x, y, cos, sin = math.cos(around), math.sin(around), math.cos(down), math.sin(down)
        return np.array([[y, -x, 0], [-sin * x, -sin * y, -cos], [cos * x, cos * y, -sin]])

    @property
    def eye(self) -> Array:
        """Its position."""
        return np.asarray(self.target - self.distance * self.axes[2])


def focal_length(height: int) -> float:
    """The focal length in pixels, for an image that is `height` pixels high."""
    return height / 2 / math.tan(FIELD_OF_VIEW / 2)


def following(scene: Scene, frames: Sequence[Frame], rate_hz: float) -> list[Viewpoint]:
    """The viewpoint of each frame. It looks ahead in time, so it is smooth and does not lag."""
    view, places, turns = scene.view, np.zeros((len(frames), 3)), np.zeros(len(frames))
    if view.follow in scene.bodies:
        body = scene.bodies.index(view.follow)
        poses = _held(np.array([[*f.positions[body], *f.orientations[body]] for f in frames]))
        lag = _smoothed(poses[:, :3], MOVE_SECONDS * rate_hz) - poses[:, :3]
        places = poses[:, :3] + lag.clip(-SLACK * view.distance, SLACK * view.distance)
        if view.turns:
            w, x, y, z = poses[:, 3:].T
            heading = np.unwrap(np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z))
            turns = np.degrees(_smoothed(heading[:, None], TURN_SECONDS * rate_hz)[:, 0])
    return [
        Viewpoint(place + view.target, view.distance, view.azimuth + turn, view.elevation)
        for place, turn in zip(places, turns.tolist(), strict=True)
    ]


def _held(rows: Array) -> Array:
    """Each row that is not finite takes the last one that was."""
    known = np.where(np.isfinite(rows).all(axis=1), np.arange(len(rows)), 0)
    return np.nan_to_num(rows[np.maximum.accumulate(known)], posinf=0, neginf=0)


def _smoothed(rows: Array, sigma: float) -> Array:
    reach = math.ceil(2.5 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    padded = np.pad(rows, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return np.stack([np.convolve(c, weights / weights.sum(), "valid") for c in padded.T], axis=1)

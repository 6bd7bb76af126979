"""Turns a recorded flight into a report's animation."""

from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.robots.quadrotor import ROTOR_X, ROTOR_Y
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Animation

FRAME_SECONDS = 0.08
ARM, PROPELLER = 0.09, 0.06  # m: three times life size, to be visible beside a 2 m path


def _outline() -> tuple[Array, list[str]]:
    """Line segments in the body frame. The front rotors are red."""
    angles = np.linspace(0, 2 * np.pi, 9)
    circle = PROPELLER * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    segments, colours = [], []
    for x, y in zip(ROTOR_X, ROTOR_Y, strict=True):
        hub = ARM * np.array([x, y, 0.0])
        segments += [(0 * hub, hub), *zip(hub + circle[:-1], hub + circle[1:], strict=True)]
        colours += ["#222222", *["#d1495b" if x > 0 else "#00798c"] * 8]
    return np.array(segments), colours


def flight_animation(
    title: str,
    position: Array,
    orientation: Array,
    target: Array,
    rate_hz: float,
    captions: Sequence[str] = (),
    floor: bool = False,
) -> Animation:
    """Animate a flight beside its target. The arrays have one row for each control step."""
    every = max(1, round(FRAME_SECONDS * rate_hz))
    outline, colours = _outline()
    frames = [
        np.concatenate([outline @ rotation_matrix(q).T + p, goal + _CROSS])
        for p, q, goal in zip(position[::every], orientation[::every], target[::every], strict=True)
    ]
    scenery = [target]
    if floor:
        for line in np.linspace(-1.5, 1.5, 7):
            scenery.append(np.array([[line, -1.5, 0], [line, 1.5, 0]]))
            scenery.append(np.array([[-1.5, line, 0], [1.5, line, 0]]))
    centre = (target.min(axis=0) + target.max(axis=0)) / 2
    return Animation(
        f"{title} (the vehicle is drawn three times life size)",
        every / rate_hz,
        np.array(frames),
        colours + ["#edae49"] * 3,
        np.tile(centre, (len(frames), 1)),
        view_width=3.0,
        scenery=scenery,
        captions=list(captions[::every]),
    )


_CROSS = 0.04 * np.stack([np.eye(3), -np.eye(3)], axis=1)

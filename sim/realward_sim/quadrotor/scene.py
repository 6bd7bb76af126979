"""A quadrotor's scene: the vehicle at its true size, and its target."""

import functools

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.robots.quadrotor import ROTOR_X, ROTOR_Y
from realward_sim.interfaces import Floor, Frame, Marker, Scene, Shape, View

BODY = "quadrotor"
BACKDROP = -1.0  # m: training has no floor, and this one only shows the motion
BOARD, METAL, TARGET = (0.10, 0.12, 0.15), (0.72, 0.74, 0.78), (0.98, 0.66, 0.15)
FRONT, REAR = (0.86, 0.25, 0.28), (0.13, 0.47, 0.80)
_CROSS = np.stack([np.eye(3), -np.eye(3)], axis=1).reshape(-1, 3)


@functools.cache
def flight_scene(arm: float, floor: float = BACKDROP) -> Scene:
    """Return the scene of a vehicle whose rotors are `arm` metres out along both x and y."""

    def part(kind: str, size: tuple[float, ...], *place: float, **looks: object) -> Shape:
        return Shape(BODY, kind, arm * np.array(size), arm * np.array(place), **looks)  # type: ignore[arg-type]

    shapes = [
        part("box", (0.45, 0.45, 0.04), 0, 0, 0, colour=BOARD),
        part("box", (0.42, 0.26, 0.11), 0, 0, 0.15, colour=METAL),
    ]
    for x, y in zip(ROTOR_X, ROTOR_Y, strict=True):
        outward = (np.cos(np.pi / 8), 0, 0, x * y * np.sin(np.pi / 8))
        shapes += [
            part("box", (0.7, 0.07, 0.03), x / 2, y / 2, 0, orientation=outward, colour=BOARD),
            part("cylinder", (0.11, 0.2), x, y, 0.1, colour=METAL),
            part("cylinder", (0.04, 0.14), x, y, -0.22, colour=BOARD),
            part("cylinder", (0.68, 0.012), x, y, 0.33, colour=FRONT if x > 0 else REAR),
        ]

    def pose(values: Values) -> Frame:
        places = np.reshape(values.get("target_position", ()), (-1, 1, 3))
        target = Marker("target", "segments", places + 1.2 * arm * _CROSS, TARGET, 0.06 * arm)
        caption = str(values.get("phase", ""))
        return Frame(values["position"], values["orientation"], [target], caption)

    view = View(22 * arm, follow=BODY, elevation=24, trail=3.0)
    return Scene([BODY], shapes, pose, view, Floor(floor, tile=0.25))

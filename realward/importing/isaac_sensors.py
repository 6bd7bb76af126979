"""Places an Isaac Lab config's IMU and height scanner on our robot."""

from collections.abc import Collection

import numpy as np
from pydantic import FiniteFloat

from realward.importing.config_file import Foreign
from realward_hardware.errors import InputError
from realward_hardware.robots.legged import SCAN_POINTS

BASES = ("base", "base_link", "trunk", "pelvis")


class _Offset(Foreign):
    pos: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    rot: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Sensor(Foreign):
    """The config of a sensor that is fixed to one of the robot's bodies."""

    prim_path: str
    offset: _Offset

    def mount(self, term: str, bases: Collection[str] | None, w_last: bool) -> tuple[float, ...]:
        """Returns its rotation on the base, as w, x, y, z. With `bases`, it must be on one."""
        if bases and (body := self.prim_path.rpartition("/")[2]) not in bases:
            raise InputError(
                f"The term {term} reads a sensor on the body {body}, but the robot's sensors are "
                f"on its base. If that is the base, give base_body={body}."
            )
        if abs(np.linalg.norm(self.offset.rot) - 1) > 0.01:
            raise InputError(f"The term {term} reads a sensor whose rot is no unit quaternion.")
        return tuple(np.roll(self.offset.rot, 1 if w_last else 0).tolist())


class _Grid(Foreign):
    resolution: FiniteFloat
    size: tuple[FiniteFloat, FiniteFloat]
    direction: tuple[float, float, float] = (0.0, 0.0, -1.0)
    ordering: str = "xy"


class Scanner(Sensor):
    """The config of a grid of rays that measure the height of the ground."""

    pattern_cfg: _Grid
    ray_alignment: str = "base"
    attach_yaw_only: bool | None = None  # before 2.2

    def cells(self, term: str, bases: Collection[str] | None, w_last: bool) -> tuple[int, ...]:
        """Returns, for each ray, its index in our flattened `height_scan`."""
        grid, spacing = self.pattern_cfg, SCAN_POINTS[1, 1, 0] - SCAN_POINTS[0, 0, 0]
        level = self.ray_alignment == "yaw" or self.attach_yaw_only
        upright = abs(self.mount(term, bases, w_last)[0]) > 1 - 1e-9
        refusal = InputError(
            f"The term {term} has rays that the robot's height_scan lacks. Those point down, turn "
            "with yaw only, and lie 0.1 m apart within 0.8 m ahead or behind and 0.5 m aside."
        )
        fits = grid.resolution > spacing / 2 and 0 <= min(grid.size) <= max(grid.size) < 2
        if not (level and upright and fits and grid.direction == (0, 0, -1)):
            raise refusal
        x, y = (np.arange(-size / 2, size / 2 + 1e-9, grid.resolution) for size in grid.size)
        rays = np.stack(np.meshgrid(x, y, indexing="xy" if grid.ordering == "xy" else "ij"), -1)
        places = (rays.reshape(-1, 2) + self.offset.pos[:2] - SCAN_POINTS[0, 0]) / spacing
        whole, shape = np.rint(places).astype(int), SCAN_POINTS.shape[:2]
        if np.abs(places - whole).max() > 1e-3 or ((whole < 0) | (whole >= shape)).any():
            raise refusal
        return tuple((whole @ [shape[1], 1]).tolist())

"""Looks up terrain heights for a batch of robots, on their device."""

import torch
from torch import Tensor
from torch.nn import functional

from realward_hardware.robots.legged import SCAN_POINTS
from realward_sim.legged.terrain import Terrain

EDGE_CELLS = 2  # a swinging foot must clear what lies within this many cells


class Ground:
    """A terrain's heights and starting places, as tensors."""

    def __init__(self, terrain: Terrain, device: torch.device) -> None:
        self._flat, self._cell = terrain.is_flat, terrain.cell
        self.roam = terrain.roam  # m from its start, at which a robot is at the edge of its tile
        self._heights = torch.tensor(terrain.heights, device=device)
        window = 2 * EDGE_CELLS + 1
        self._ridges = functional.max_pool2d(self._heights[None], window, 1, EDGE_CELLS)[0]
        self._scan = torch.tensor(SCAN_POINTS, dtype=torch.float32, device=device)
        self.starts = torch.tensor(terrain.starts, dtype=torch.float32, device=device)

    def start(self, level: Tensor, share: Tensor) -> Tensor:
        """Return the x and y of a starting place on each level, picked by a `share` from 0 to 1."""
        if self.starts.shape[:2] == (1, 1):
            return self.starts[0].expand(len(level), -1)
        return self.starts[level.long(), (share * self.starts.shape[1]).long()]

    def below(self, points: Tensor) -> Tensor:
        """Return the height of the grid point nearest to each (..., 2 or 3) point, in metres."""
        return self._look_up(self._heights, points[..., 0], points[..., 1])

    def near(self, points: Tensor) -> Tensor:
        """Return the greatest height close to each point, in metres."""
        return self._look_up(self._ridges, points[..., 0], points[..., 1])

    def scan(self, position: Tensor, rotation: Tensor) -> Tensor:
        """The `height_scan` channel: the base's height above each point of a grid around it."""
        height = position[:, 2, None, None]
        if self._flat:
            return height.expand(-1, *self._scan.shape[:2])
        cos, sin = functional.normalize(rotation[:, :2, 0], dim=1)[..., None, None].unbind(1)
        ahead, left = self._scan[:, :1, 0], self._scan[:1, :, 1]
        x = position[:, 0, None, None] + cos * ahead - sin * left
        y = position[:, 1, None, None] + sin * ahead + cos * left
        return height - self._look_up(self._heights, x, y)

    def _look_up(self, grid: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if self._flat:
            return torch.zeros_like(x)
        rows, columns = grid.shape
        # Clamped as integers, because NaN survives a clamp of floats.
        i = (x / self._cell + 0.5).int().clamp_(0, rows - 1)
        j = (y / self._cell + 0.5).int().clamp_(0, columns - 1)
        return grid.flatten().index_select(0, (i * columns + j).flatten()).view(x.shape)

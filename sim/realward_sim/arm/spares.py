"""Layouts that are drawn ahead, so that a GPU can start episodes without waiting for the host."""

from collections.abc import Callable

import torch
from torch import Tensor

REFILLS_PER_EPISODE = 8


class Spares:
    """As many layouts as worlds, used in turn. `draw` gives the rows of so many new ones.

    Those that were used are replaced a few times within the time limit. A layout comes twice only
    if more episodes than there are worlds end between two such refills.
    """

    def __init__(
        self, draw: Callable[[int], dict[str, Tensor]], worlds: int, episode_steps: int
    ) -> None:
        self._draw, self._count, self._rows = draw, worlds, draw(worlds)
        self._period, self._steps = max(1, episode_steps // REFILLS_PER_EPISODE), 0
        self._used = torch.zeros((), dtype=torch.long, device=self._rows["qpos"].device)

    def take(self, worlds: Tensor) -> dict[str, Tensor]:
        """Return a row for every world, which is a new one where the mask is set. Once a step."""
        if self._steps == self._period:
            self._refill()
        self._steps += 1
        places = (self._used + worlds.cumsum(dim=0) - 1) % self._count
        self._used += worlds.sum()
        return {name: rows[places] for name, rows in self._rows.items()}

    def _refill(self) -> None:
        if used := min(int(self._used), self._count):
            for name, rows in self._draw(used).items():
                self._rows[name][:used] = rows
        self._used.zero_()
        self._steps = 0

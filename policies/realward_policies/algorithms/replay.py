"""A ring buffer of transitions, for off-policy learners."""

import torch
from torch import Tensor

from realward_hardware.errors import InputError
from realward_sim.interfaces import StateTree

MAX_BYTES = 16 * 2**30


class Replay:
    """Each row holds the named columns side by side, so that a batch takes one gather."""

    def __init__(self, capacity: int, widths: dict[str, int], device: torch.device) -> None:
        size = 4 * capacity * sum(widths.values())
        if size > MAX_BYTES:
            raise InputError(
                f"algo.replay_size={capacity} needs {size / 2**30:.0f} GiB; "
                f"the limit is {MAX_BYTES // 2**30} GiB."
            )
        self._widths = widths
        self._rows = torch.empty(capacity, sum(widths.values()), device=device)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self._rows))

    def add(self, columns: dict[str, Tensor], keep: Tensor) -> None:
        """Append the rows where `keep` is set, over the oldest if need be."""
        rows = torch.cat([columns[name].float() for name in self._widths], dim=1)[keep]
        slots = torch.arange(self.added, self.added + len(rows), device=rows.device)
        self._rows[slots % len(self._rows)] = rows
        self.added += len(rows)

    def sample(self, size: int, random: torch.Generator) -> dict[str, Tensor]:
        chosen = torch.randint(len(self), (size,), generator=random, device=self._rows.device)
        columns = self._rows.index_select(0, chosen).split(list(self._widths.values()), dim=1)
        return dict(zip(self._widths, columns, strict=True))

    def state_dict(self) -> StateTree:
        return {"rows": self._rows[: len(self)], "added": self.added}

    def load_state_dict(self, state: StateTree) -> None:
        self.added = state["added"]
        self._rows[: len(self)] = state["rows"]

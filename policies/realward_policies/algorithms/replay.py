"""A ring buffer of transitions, for off-policy learners."""

from collections.abc import Sequence

import torch
from torch import Tensor

from realward_hardware.errors import InputError
from realward_sim.interfaces import StateTree

MAX_BYTES = 16 * 2**30


def _require_room(capacity: int, row_bytes: int) -> None:
    if (size := capacity * row_bytes) > MAX_BYTES:
        raise InputError(
            f"algo.replay_size={capacity} needs {size / 2**30:.0f} GiB; "
            f"the limit is {MAX_BYTES // 2**30} GiB."
        )


class Replay:
    """Each row holds the named columns side by side, so that a batch takes one gather.

    The run's transition number n, counted from 0, goes into the slot n % capacity.
    """

    def __init__(self, capacity: int, widths: dict[str, int], device: torch.device) -> None:
        _require_room(capacity, 4 * sum(widths.values()))
        self.capacity, self._widths = capacity, widths
        self._rows = torch.empty(capacity, sum(widths.values()), device=device)
        self._columns = self._split(self._rows)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, columns: dict[str, Tensor], keep: Tensor) -> None:
        """Append the rows where `keep` is set, over the oldest if need be."""
        rows = torch.cat([columns[name].float() for name in self._widths], dim=1)[keep]
        self._rows[self._next_slots(len(rows))] = rows
        self.added += len(rows)

    def column(self, name: str) -> Tensor:
        """A live view, with a row for each slot in use."""
        return self._columns[name][: len(self)]

    def rows(self, slots: Tensor) -> dict[str, Tensor]:
        return self._split(self._rows.index_select(0, slots))

    def sample(self, size: int, random: torch.Generator) -> dict[str, Tensor]:
        device = self._rows.device
        return self.rows(torch.randint(len(self), (size,), generator=random, device=device))

    def state_dict(self) -> StateTree:
        return {"rows": self._rows[: len(self)], "added": self.added}

    def load_state_dict(self, state: StateTree) -> None:
        self.added = state["added"]
        self._rows[: len(self)] = state["rows"]

    def _split(self, rows: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._widths, rows.split(list(self._widths.values()), dim=1), strict=True))

    def _next_slots(self, count: int) -> Tensor:
        return (
            torch.arange(self.added, self.added + count, device=self._rows.device) % self.capacity
        )


class PictureReplay(Replay):
    """The columns of these `names` end in `pixels` values from 0 to 1, which are kept as bytes.

    A batch has them apart from the rest of the column, as NAME_picture.
    """

    def __init__(
        self,
        capacity: int,
        widths: dict[str, int],
        device: torch.device,
        names: Sequence[str],
        pixels: int,
    ) -> None:
        widths = widths | {name: widths[name] - pixels for name in names}
        _require_room(capacity, 4 * sum(widths.values()) + len(names) * pixels)
        super().__init__(capacity, widths, device)
        self._pictures = {
            name: torch.empty(capacity, pixels, dtype=torch.uint8, device=device) for name in names
        }

    def add(self, columns: dict[str, Tensor], keep: Tensor) -> None:
        slots, columns = self._next_slots(int(keep.sum())), dict(columns)
        for name, pictures in self._pictures.items():
            width = self._widths[name]
            shades = (255 * columns[name][keep, width:]).round_()
            if len(shades) and not (shades.amin() >= 0 and shades.amax() <= 255):
                raise InputError("The picture that ends features.actor must be scaled to 0..1.")
            pictures[slots], columns[name] = shades.byte(), columns[name][:, :width]
        super().add(columns, keep)

    def rows(self, slots: Tensor) -> dict[str, Tensor]:
        return super().rows(slots) | {
            f"{name}_picture": pictures.index_select(0, slots).float().div_(255)
            for name, pictures in self._pictures.items()
        }

    def state_dict(self) -> StateTree:
        return super().state_dict() | {k: v[: len(self)] for k, v in self._pictures.items()}

    def load_state_dict(self, state: StateTree) -> None:
        super().load_state_dict(state)
        for name, pictures in self._pictures.items():
            pictures[: len(self)] = state[name]

"""A ring buffer of named columns, and one that holds a policy's steps."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.data.batch import Batch, column_of, features_in
from realward_policies.data.context import TrainingContext
from realward_policies.features import VECTOR
from realward_policies.network import Network
from realward_sim.interfaces import StateTree
from realward_sim.interfaces.graphs import HOST

MAX_BYTES = 16 * 2**30
_UNSCALED = "An image in features.actor must be scaled to 0..1."
Columns = Mapping[str, int | tuple[int, ...]]
"""By name: the width of a column of floats, or the shape of an image with values from 0 to 1."""


class Replay:
    """Keeps the newest `capacity` rows. Row number n, counted from 0, is in slot n % capacity.

    Floats lie side by side, so that a batch takes one gather. Images are kept as bytes.
    On a GPU, a copy of a recent row stands in for each that is dropped, since counting those would
    make the host wait.
    """

    def __init__(self, capacity: int, columns: Columns, device: torch.device) -> None:
        self.capacity, self.device, self.added = capacity, device, 0
        self._widths = {name: size for name, size in columns.items() if isinstance(size, int)}
        shapes = {name: size for name, size in columns.items() if isinstance(size, tuple)}
        width = sum(self._widths.values())
        if (size := capacity * (4 * width + sum(map(math.prod, shapes.values())))) > MAX_BYTES:
            raise InputError(
                f"algo.replay_size={capacity} needs {size / 2**30:.0f} GiB; "
                f"the limit is {MAX_BYTES // 2**30} GiB."
            )
        self._rows = torch.empty(capacity, width, device=device)
        self._columns = self._split(self._rows)
        self._images = {
            name: torch.empty(capacity, *shape, dtype=torch.uint8, device=device)
            for name, shape in shapes.items()
        }
        self._in_range = torch.ones((), dtype=torch.bool, device=device)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, columns: Batch, keep: Tensor) -> None:
        """Append the rows where `keep` is set, over the oldest if need be."""
        rows = torch.cat([columns[name].float() for name in self._widths], dim=1)
        if self._uses_stand_ins():
            self._add_every_row(rows, columns, keep)
            return
        rows = rows[keep]
        slots = torch.arange(self.added, self.added + len(rows), device=self.device) % self.capacity
        for name, images in self._images.items():
            shades = (255 * columns[name][keep]).round_()
            if len(shades) and not (shades.amin() >= 0 and shades.amax() <= 255):
                raise InputError(_UNSCALED)
            images[slots] = shades.byte()
        self._rows[slots] = rows
        self.added += len(rows)

    def numbers_for(self, keep: Tensor) -> Tensor:
        """The number that `add` will give to each row that it is told to `keep`."""
        written = torch.ones_like(keep) if self._uses_stand_ins() else keep
        return self.added + written.cumsum(dim=0) - 1

    def check(self) -> None:
        """Raises any InputError that `add` put off so as not to wait for a GPU."""
        if self._images and not self._in_range:
            raise InputError(_UNSCALED)

    def column(self, name: str) -> Tensor:
        """A live view of a column of floats, with a row for each slot in use."""
        return self._columns[name][: len(self)]

    def rows(self, slots: Tensor) -> Batch:
        """A copy of the rows in these slots."""
        images = {k: v.index_select(0, slots).float().div_(255) for k, v in self._images.items()}
        return self._split(self._rows.index_select(0, slots)) | images

    def sample(self, size: int, random: torch.Generator) -> Batch:
        """Draw rows uniformly, with replacement."""
        return self.rows(torch.randint(len(self), (size,), generator=random, device=self.device))

    def state_dict(self) -> StateTree:
        """The slots in use, and the number of rows ever added."""
        stores = {"rows": self._rows, **self._images}
        return {name: store[: len(self)] for name, store in stores.items()} | {"added": self.added}

    def load_state_dict(self, state: StateTree) -> None:
        """Continue from what `state_dict` gave."""
        self.added = state["added"]
        for name, store in {"rows": self._rows, **self._images}.items():
            store[: len(self)] = state[name]

    def _uses_stand_ins(self) -> bool:
        return self.added > 0 and self.device != HOST

    def _add_every_row(self, rows: Tensor, columns: Batch, keep: Tensor) -> None:
        numbers = self.numbers_for(keep)
        earlier = (numbers - len(rows)).clamp(min=self.added - len(self))
        slots, sources = numbers % self.capacity, earlier % self.capacity
        for name, images in self._images.items():
            shades = (255 * columns[name]).round_()
            shades = shades.where(keep.view(-1, *[1] * (shades.ndim - 1)), images[sources])
            self._in_range &= (shades.amin() >= 0) & (shades.amax() <= 255)
            images[slots] = shades.byte()
        self._rows[slots] = rows.where(keep[:, None], self._moved(sources, numbers - earlier))
        self.added += len(rows)

    def _moved(self, slots: Tensor, distance: Tensor) -> Tensor:
        """The floats in these slots, as they should be stored `distance` rows later."""
        return self._rows[slots]

    def _split(self, rows: Tensor) -> Batch:
        return dict(
            zip(self._widths, rows.split_with_sizes(list(self._widths.values()), 1), strict=True)
        )


class PolicySteps(Replay):
    """Rows that hold a policy's features, from which `outputs` runs its network again.

    For a recurrent policy, each row also has `hidden`, the state before it, and `back`, the number
    of rows since the episode's previous step (0 at its start). A batch then comes with a `window/`
    of `memory_steps` observations, `stride` steps apart, that ends in each row's own.
    """

    prefixes: tuple[str, ...] = ("",)  # of the columns of this step's observation, and the next's

    def __init__(
        self,
        context: TrainingContext,
        capacity: int,
        columns: Columns,
        memory_steps: int,
        stride: int = 1,
    ) -> None:
        hidden_size = context.policy.network.hidden_size
        memory = {"hidden": hidden_size, "back": 1} if hidden_size else {}
        super().__init__(capacity, {**columns, **memory}, context.device)
        self.recurrent, self._memory_steps, self._stride = bool(hidden_size), memory_steps, stride
        self._observed = [name for name in columns if name.startswith(("actor_", "critic_"))]

    def outputs(self, network: Network, batch: Batch, prefix: str = "") -> Tensor:
        """The head's outputs for each row of a batch, or with `next_` for the state after it."""
        if self.recurrent:
            return network.head(self.code(network, batch, prefix))
        return network.outputs(network.normalised(features_in(batch, prefix)))

    def code(self, network: Network, batch: Batch, prefix: str = "") -> Tensor:
        """The head's input, from which `outputs` follow."""
        if not self.recurrent:
            return network.encode(features_in(batch, prefix), torch.empty(0))[0]
        window = f"{prefix}window/"
        features = network.normalised(features_in(batch, window))
        return network.unroll(features, batch[window + "hidden"], batch[window + "ended"])[-1]

    @override
    def rows(self, slots: Tensor) -> Batch:
        batch = super().rows(slots)
        if not self.recurrent:
            return batch
        earlier = self._earlier_numbers(slots)
        for offset, prefix in enumerate(self.prefixes):
            numbers = earlier[self._stride - offset :: self._stride][: self._memory_steps - 1]
            numbers = numbers.flip(0)
            # A step from before the episode is any row, after which the state is reset.
            ended = numbers < 0
            past = super().rows(torch.where(ended, slots, numbers % self.capacity).flatten())
            window = {
                name: torch.cat([past[name].unflatten(0, ended.shape), batch[prefix + name][None]])
                for name in self._observed
            }
            window["hidden"] = past["hidden"][: len(slots)]
            window["ended"] = torch.cat([ended, torch.zeros_like(ended[:1])])
            batch |= {f"{prefix}window/{name}": value for name, value in window.items()}
        return batch

    @override
    def _moved(self, slots: Tensor, distance: Tensor) -> Tensor:
        rows = super()._moved(slots, distance)
        if self.recurrent:
            back = self._split(rows)["back"]
            back += distance[:, None] * (back > 0)
        return rows

    def _earlier_numbers(self, slots: Tensor) -> Tensor:
        """Row k has the numbers of the rows k steps earlier, or -1 where there is none."""
        oldest = self.added - len(self)
        numbers = [oldest + (slots - oldest) % self.capacity]
        for _ in range((self._memory_steps - 1) * self._stride):
            back = self._columns["back"][numbers[-1].clamp(min=0) % self.capacity, 0].long()
            earlier = numbers[-1] - back
            numbers.append(torch.where((back > 0) & (earlier >= oldest), earlier, -1))
        return torch.stack(numbers)


def actor_columns(context: TrainingContext, prefix: str = "") -> dict[str, int | tuple[int, ...]]:
    """The columns that hold the features of the context's policy."""
    shapes = context.policy.features.shapes
    return {column_of(k, prefix): shape[0] if k == VECTOR else shape for k, shape in shapes.items()}

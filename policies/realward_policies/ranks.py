"""What a learner shares with the other processes of a distributed run."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, distributed

from realward_hardware.errors import CheckError


class LostRankError(CheckError):
    """Another process died, or did not answer in time."""


class Ranks:
    """Sums and broadcasts over the workers of a run. Without a group, there is one worker.

    Every worker must make the same calls in the same order. Only tensors cross the network, so
    a peer can send nothing that runs as code.
    """

    def __init__(self, group: "distributed.ProcessGroup | None" = None) -> None:
        self._group = group
        self.index, self.count = (0, 1) if group is None else (group.rank(), group.size())

    def leave(self) -> None:
        """Let go of the group. If its threads outlive the interpreter, the process aborts."""
        self._group = None

    def sum(self, values: Tensor) -> Tensor:
        """The elementwise sum of a tensor over all workers."""
        return self._reduced(values, "SUM")

    def max(self, values: Tensor) -> Tensor:
        """The elementwise maximum of a tensor over all workers."""
        return self._reduced(values, "MAX")

    def total(self, number: int) -> int:
        """The sum of an integer over all workers."""
        return int(self.sum(torch.tensor(number))) if self.count > 1 else number

    def mean(self, rows: Tensor) -> Tensor:
        """The mean over the rows of all workers."""
        if self.count == 1:
            return rows.mean(dim=0)
        return self.sum(rows.sum(dim=0)) / self.total(len(rows))

    def std_mean(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The standard deviation and the mean of the values of all workers."""
        if self.count == 1:
            return torch.std_mean(values)
        mean = self.mean(values)
        squares = self.sum((values - mean).square().sum())
        return (squares / (self.total(len(values)) - 1)).sqrt(), mean

    def average_gradients(self, weights: Sequence[Tensor], samples: Tensor | int) -> None:
        """Turn each worker's gradients, a mean over its own `samples`, into the mean over all."""
        if self.count == 1:
            return
        own = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        flat = torch.cat([*(gradient.flatten() for gradient in own), own[0].new_ones(1)])
        flat = self.sum(flat * samples)
        means = (flat[:-1] / flat[-1].clamp(min=1)).split([w.numel() for w in weights])
        for weight, mean in zip(weights, means, strict=True):
            weight.grad = mean.view_as(weight)

    def from_first(self, content: bytes) -> bytes:
        """The `content` that the first worker passed."""
        return self._sent_by(0, content) if self.count > 1 else content

    def from_each(self, content: bytes) -> list[bytes]:
        """The `content` that each worker passed, in order of rank."""
        if self.count == 1:
            return [content]
        return [self._sent_by(index, content) for index in range(self.count)]

    def _sent_by(self, index: int, content: bytes) -> bytes:
        own = content if index == self.index else b""
        if not (size := self.total(len(own))):
            return b""
        buffer = bytearray(own or size)
        with _answering():
            shared = torch.frombuffer(buffer, dtype=torch.uint8)
            distributed.broadcast(shared, group=self._group, group_src=index)
        return bytes(buffer)

    def _reduced(self, values: Tensor, operation: str) -> Tensor:
        if self.count == 1:
            return values
        result = values.detach().clone(memory_format=torch.contiguous_format)
        with _answering():
            distributed.all_reduce(result, getattr(distributed.ReduceOp, operation), self._group)
        return result


@contextlib.contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # all that Gloo raises
        cause = str(error).partition("\n")[0]
        raise LostRankError(f"Another worker of this run was lost ({cause}).") from None


ALONE = Ranks()

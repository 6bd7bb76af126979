"""Finds the replay slot of the transition that an answer is about."""

import secrets
from collections.abc import Sequence

import torch
from torch import Tensor

from realward_policies.data.replay import Replay
from realward_sim.interfaces import StateTree

COUNTS = ("answers", "masked", "late", "duplicates")


class AnswerIndex:
    """Matches one teacher's answers to replay, whose column `mask` is 1 where one was written.

    An id is the transition's number in the run, plus an offset that is drawn anew on resuming.
    So neither a reused slot, nor a number that a resumed run uses again, can take an old answer.
    """

    def __init__(self, replay: Replay, mask: str) -> None:
        self._replay, self._mask = replay, mask
        self.load_state_dict(dict.fromkeys(COUNTS, 0))

    def ids_of_newest(self, count: int) -> range:
        """The ids under which to ask about the last `count` transitions."""
        end = self._offset + self._replay.added
        return range(end - count, end)

    def accept(self, ids: Sequence[int], usable: Tensor) -> tuple[Tensor, Tensor]:
        """Mark the usable, timely and new answers in replay, and return their rows and slots."""
        replay, counts = self._replay, self.counts
        held = range(replay.added - len(replay), replay.added)
        first: dict[int, int] = {}  # by slot
        for row, (id, is_usable) in enumerate(zip(ids, usable.tolist(), strict=True)):
            number = id - self._offset
            if not is_usable:
                counts["masked"] += 1
            elif number not in held:
                counts["late"] += 1
            elif first.setdefault(number % replay.capacity, row) != row:
                counts["duplicates"] += 1
        rows, slots = torch.tensor([[*first.values()], [*first]], dtype=torch.long)
        mask = replay.column(self._mask)
        new = (mask[slots, 0] == 0).cpu()
        rows, slots = rows[new], slots[new]
        mask[slots] = 1.0
        counts["answers"] += len(rows)
        counts["duplicates"] += len(new) - len(rows)
        return rows, slots

    def state_dict(self) -> StateTree:
        """The counts of answers, by what became of them."""
        return dict(self.counts)

    def load_state_dict(self, state: StateTree) -> None:
        """Restore the counts, and make every earlier id stale."""
        self.counts: dict[str, int] = dict(state)
        # Not from the run's seed: two resumes of one checkpoint must differ.
        self._offset = secrets.randbits(62)

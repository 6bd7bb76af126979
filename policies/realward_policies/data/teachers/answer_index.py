"""Finds the replay slot of the transition that an answer is about."""

import secrets
from collections.abc import Sequence

import numpy as np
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
        """Mark the usable, timely and new answers in replay, and return their rows and slots.

        `usable` and the rows are on the CPU, and the slots on replay's device.
        """
        replay, counts = self._replay, self.counts
        held = range(replay.added - len(replay), replay.added)
        first: dict[int, int] = {}  # by slot
        for row, (id, is_usable) in enumerate(zip(ids, usable.tolist(), strict=True)):
            number = id - self._offset
            if not is_usable:
                counts["masked"] += 1
            elif number not in held:
                counts["late"] += 1
            elif self._accepted[slot := number % replay.capacity] == number:
                counts["duplicates"] += 1
            else:
                first[slot], self._accepted[slot] = row, number
        rows, slots = torch.tensor([[*first.values()], [*first]], dtype=torch.long)
        slots = slots.to(replay.device, non_blocking=True)
        replay.column(self._mask).index_fill_(0, slots, 1.0)
        counts["answers"] += len(rows)
        return rows, slots

    def state_dict(self) -> StateTree:
        """The counts of answers, by what became of them."""
        return dict(self.counts)

    def load_state_dict(self, state: StateTree) -> None:
        """Restore the counts, and make every earlier id stale."""
        self.counts: dict[str, int] = dict(state)
        # By slot, the number that was last answered. Reading the mask would wait for a GPU.
        self._accepted = np.full(self._replay.capacity, -1)
        # Not from the run's seed: two resumes of one checkpoint must differ.
        self._offset = secrets.randbits(62)

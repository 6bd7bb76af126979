"""A learner's `Teacher`, on an inference service."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from realward_hardware.inference import Answer, InferenceService, Limits
from realward_sim.interfaces import Answers, StateTree, Tensors

FAILED, MALFORMED = "failed", "malformed"
QUOTED = 300  # characters of a model's words that are kept
_COUNTS = ("submitted", "answered", "dropped", "lost", "restarts")


@dataclass(frozen=True)
class ModelSpec:
    """How to start a model's process, and what its requests and replies hold."""

    argv: list[str]
    limits: Limits
    reply: str  # the key of the numbers in a reply
    width: int  # how many they are
    pack: Callable[[Tensors], Tensors] = dict  # fewer arrays in a request cost less time


class ServedTeacher:
    """A teacher whose process runs between `start` and `close`. Its counts survive a resume."""

    service: InferenceService

    def __init__(self, model: ModelSpec) -> None:
        self._model = model
        self._totals: Counter[str] = Counter()  # without the running service's own counts
        self._oldest, self._running = 0.0, False
        self.problems: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # of each problem, in the model's words
        self.last_masked = ""  # the latest problem, with its example
        self._shuffle = np.random.default_rng(0).permutation

    def start(self) -> None:
        """Start the model's process, without waiting for it to load."""
        self.service, self._running = InferenceService(self._model.argv, self._model.limits), True

    def close(self) -> None:
        """End the model's process."""
        # First, as a batch that is under way when the run ends is not one that was lost.
        self._totals, self._oldest = self._counts()
        self._running = False
        self.service.close()

    def ask(self, ids: Sequence[int], scenes: Tensors) -> None:
        """Submit one request for each row of `scenes`, without waiting."""
        order = self._shuffle(len(ids))  # or a short queue would only ever keep the last worlds
        columns = self._model.pack(scenes)
        arrays = {name: column.cpu().numpy()[order] for name, column in columns.items()}
        self._totals.update(asks=1, queued=self.service.statistics().queue_depth)
        self.service.submit_many(np.array(ids, np.int64)[order], arrays)

    def collect(self) -> Answers:
        """The answers that have arrived since the last call."""
        return self.read(self.service.collect())

    def read(self, answers: Sequence[Answer]) -> Answers:
        """The numbers in these replies. An unusable reply is counted, and gives a row of NaN."""
        values = np.full((len(answers), self._model.width), math.nan, np.float32)
        for row, answer in zip(values, answers, strict=True):
            reply = answer.reply
            if reply is None:
                self._note(FAILED, answer.error)
            elif "problem" in reply:
                self._note(str(reply["problem"]), reply.get("text"))
            else:
                try:
                    row[:] = np.reshape(reply[self._model.reply], len(row))
                except (KeyError, OverflowError, TypeError, ValueError):
                    row[:] = math.nan
                    self._note(MALFORMED, reply)
        return Answers([answer.id for answer in answers], torch.from_numpy(values))

    def metrics(self) -> dict[str, float]:
        """Counts of requests over the whole run, and the age of answers in seconds."""
        totals, oldest = self._counts()
        return {
            "requests": totals["submitted"],
            **{name: totals[name] for name in ("dropped", "lost", "restarts")},
            "queue_depth": totals["queued"] / max(totals["asks"], 1),
            "answer_age": totals["age"] / max(totals["answered"], 1),
            "max_answer_age": oldest,
        }

    def state_dict(self) -> StateTree:
        """The counts, for a checkpoint."""
        totals, oldest = self._counts()
        masked = {"problems": self.problems, "examples": self.examples}
        return {"totals": totals, "oldest": oldest, **masked}

    def load_state_dict(self, state: StateTree) -> None:
        """Go on counting from a checkpoint."""
        self._totals, self._oldest = Counter(state["totals"]), state["oldest"]
        self.problems, self.examples = Counter(state["problems"]), state["examples"]

    def _counts(self) -> tuple[Counter[str], float]:
        if not self._running:
            return self._totals, self._oldest
        now, totals = self.service.statistics(), self._totals.copy()
        totals.update({name: getattr(now, name) for name in _COUNTS})
        totals.update(age=now.mean_answer_age * now.answered)  # type: ignore[call-overload]
        return totals, max(self._oldest, now.max_answer_age)

    def _note(self, problem: str, words: object) -> None:
        self.problems[problem] += 1
        self.examples[problem] = str(words)[:QUOTED]
        self.last_masked = f"{problem}: {self.examples[problem]!r}"

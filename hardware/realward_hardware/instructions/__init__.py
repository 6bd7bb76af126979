"""Which sentences an arm's policy may act on. For any other, the arm holds still."""

import functools
import re
from dataclasses import dataclass

from realward_hardware.instructions import vocabulary
from realward_hardware.instructions.grammar import (
    clauses_of,
    is_bare_stop,
    skill_asked,
    without_courtesy,
)
from realward_hardware.manifest import Manifest
from realward_hardware.robots.arm import INSTRUCTION_TEXT

__all__ = ["Repertoire", "skill_asked"]

EXAMPLES = {
    "lift": "lift the red cube",
    "push": "push the blue ball onto the mat",
    "place": "put the green cylinder in the bowl",
}


@dataclass(frozen=True)
class Repertoire:
    """What a policy was trained to do: some of the simulator's skills, and sentences of its own.

    `requests` is None if the policy has sentences of its own that were not noted. Then only stops,
    negations and questions can be told from them, by their words.
    """

    skills: tuple[str, ...]
    requests: tuple[str, ...] | None = ()

    @classmethod
    def of(cls, manifest: Manifest) -> "Repertoire":
        """The repertoire that the training config in a manifest's provenance implies."""
        config = manifest.provenance.get("config", {})
        task, algo = config.get("task", {}), config.get("algo", {})
        if task.get("kind") != "arm" or (task.get("requests") is None and algo.get("dataset")):
            return cls(tuple(EXAMPLES), None)
        requests = tuple(task.get("requests") or ())
        trained = task["skills"] if algo.get("demonstrations") != 0 else ()
        known = {*trained, *map(skill_asked, requests)}
        return cls(tuple(skill for skill in EXAMPLES if skill in known), requests)

    def refusal(self, text: str) -> str:
        """Why the arm must hold still for this sentence, or "" if the policy may act on it."""
        return _refusal(self, text.strip())

    @functools.cached_property
    def _own(self) -> frozenset[str]:
        return frozenset(map(_normalised, self.requests or ()))


@functools.lru_cache(4096)  # control loops ask on every step
def _refusal(repertoire: Repertoire, text: str) -> str:
    if len(text) > INSTRUCTION_TEXT.size:
        return f"The instruction is over the limit of {INSTRUCTION_TEXT.size} characters."
    if not (words := " ".join(clauses_of(text))):
        return f"{text!r} has no words."
    skill = skill_asked(text)
    if skill in repertoire.skills or _normalised(text) in repertoire._own:
        return ""
    if skill:
        return f"{text!r} asks for the skill {skill!r}, which the policy was not trained on."
    if re.search(rf"\b{vocabulary.STOP}\b", words) or is_bare_stop(text):
        return f"{text!r} says to stop."
    if re.search(rf"\b{vocabulary.NEGATION}\b", words):
        return f"{text!r} says what not to do."
    if re.match(rf"{vocabulary.QUESTION}\b", without_courtesy(text)):
        return f"{text!r} is a question, and not a request."
    if repertoire.requests is None:
        return ""
    examples = [*repertoire.requests[:3], *(EXAMPLES[skill] for skill in repertoire.skills)]
    advice = f"Say it like this: {'; '.join(map(repr, examples))}."
    if repertoire.skills:
        advice += " It knows one object at a time, by its colour."
    return f"{text!r} is not a request that the policy knows. {advice}"


def _normalised(text: str) -> str:
    return " ".join(w for w in without_courtesy(text).split() if w not in ("a", "an", "the"))

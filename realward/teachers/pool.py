"""The teachers of one run: which there are, their lifetime, and what the run reports of them."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, Self

from realward import registry
from realward.experiment.settings import Experiment
from realward.teachers.served import ModelSpec, ServedTeacher
from realward.teachers.settings import ServedSettings
from realward_hardware.errors import CheckError, InputError
from realward_hardware.inference import ModelError
from realward_hardware.vlm import anchors
from realward_policies.data.teachers.answer_index import AnswerIndex
from realward_policies.data.teachers.guide import Guide
from realward_policies.data.teachers.settings import GuidanceSettings
from realward_sim.interfaces import StateTree

TEACHER, CLIP = "teacher", "clip"
ACTION_SIZE = 2  # a teacher answers with an acceleration and a steering angle
_KEYS = {TEACHER: "teacher", CLIP: "teacher.clip"}
# In a row. A model that is usable one time in ten has such a spell once in 700,000 answers.
MOST_UNUSABLE = 128
MOST_RESTARTS = 3  # of each of its processes, with no usable answer between


class Unguided(CheckError):
    """A model has stopped giving usable answers, or never gave one."""


class _Tally(NamedTuple):
    usable: int  # a late answer counts: its model is only slow
    masked: int
    lost: int
    restarts: int


def models_for(experiment: Experiment) -> dict[str, ModelSpec]:
    """The experiment's models by name, not yet started. It refuses any that cannot be used."""
    teacher, algo, models = experiment.teacher, experiment.algo, {}
    if isinstance(teacher, ServedSettings):
        argv, limits = teacher.command(experiment.robot), teacher.service.limits()
        pack = registry.resolve(teacher.packer or dict)
        models[TEACHER] = ModelSpec(argv, limits, "action", ACTION_SIZE, pack)
    if teacher.clip.model:
        argv, limits = teacher.clip.command(), teacher.clip.service.limits()
        models[CLIP] = ModelSpec(argv, limits, "probabilities", anchors.COUNT)
    is_taught = experiment.task.kind in registry.family(experiment.robot.kind).taught_tasks
    if models and not (isinstance(algo, GuidanceSettings) and is_taught):
        raise InputError(
            f"algo={algo.kind} on task={experiment.task.kind} takes no teacher. Use "
            "experiment=found_rl or found_rl_drq, or leave teacher=none."
        )
    if isinstance(algo, GuidanceSettings):
        if not algo.clip_bonus.enabled:
            models.pop(CLIP, None)
        elif CLIP not in models:
            raise InputError(
                "algo.clip_bonus.enabled=true needs teacher.clip.model: a folder from "
                "`realward tune`, or the name of a CLIP-style model."
            )
    return models


class TeacherPool:
    """A run's teachers. Within `with`, their processes run and the learner's `guide` asks them."""

    def __init__(self, models: dict[str, ModelSpec], guide: Guide | None) -> None:
        self.members = {name: ServedTeacher(model) for name, model in models.items()}
        self._guide, self._running = guide, contextlib.ExitStack()
        self._when_usable: dict[str, _Tally] = {}  # each model's tally at its last usable answer

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as running:
            for member in self.members.values():
                member.start()
                running.callback(member.close)
            for name, member in self.members.items():
                try:
                    member.service.wait_ready()
                except ModelError as error:
                    raise InputError(f"{_KEYS[name]}: {error}") from None
            self._running = running.pop_all()
        if guide := self._guide:
            guide.teacher, guide.judge = self.members.get(TEACHER), self.members.get(CLIP)
        self._when_usable = self._tallies()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def require_answers(self, finished: bool) -> None:
        """Raises Unguided if a model keeps failing. A model that is only slow is left alone."""
        for name, now in self._tallies().items():
            member, then = self.members[name], self._when_usable.setdefault(name, now)
            if now.usable > then.usable:
                self._when_usable[name] = now
                continue
            masked, lost = now.masked - then.masked, now.lost - then.lost
            limits = member.service.limits
            if (
                masked >= max(MOST_UNUSABLE, 2 * limits.batch_size)
                or (lost and now.restarts - then.restarts >= MOST_RESTARTS * limits.workers)
                or (finished and not now.usable and masked + lost)
            ):
                cause = member.last_masked or "its numbers were not finite, or out of range"
                raise Unguided(
                    f"The {name} model gave no usable answer to its last {masked + lost:,} "
                    f"requests ({cause if masked else member.service.last_problem})."
                )

    def metrics(self) -> dict[str, float]:
        """Each model's counts. A learner that could have a teacher always has `teacher_answers`."""
        found: dict[str, float] = {"teacher_answers": 0} if self._guide else {}
        for name, member, index in self._each():
            found |= {f"{name}_{k}": v for k, v in (index.counts | member.metrics()).items()}
        return found

    def notes(self) -> list[str]:
        """Notes on unusable replies. They quote with `repr`, to keep out control characters."""
        notes = []
        for name, member, index in self._each():
            if not index.counts["answers"]:
                notes.append(f"The {name} model gave no usable answer, and so guided nothing.")
            notes += [
                f"{count:,} of the {name} model's replies were masked as {problem!r}. "
                f"The last: {member.examples[problem]!r}"
                for problem, count in member.problems.most_common()
            ]
        return notes

    def state_dict(self) -> StateTree:
        """Each model's counts, for a checkpoint."""
        return {name: member.state_dict() for name, member in self.members.items()}

    def load_state_dict(self, state: StateTree) -> None:
        """Go on counting from a checkpoint."""
        for name, member in self.members.items():
            member.load_state_dict(state[name])
        self._when_usable = self._tallies()

    def _tallies(self) -> dict[str, _Tally]:
        tallies = {}
        for name, member, index in self._each():
            counts, served = index.counts, member.metrics()
            usable, lost = counts["answers"] + counts["late"], int(served["lost"])
            tallies[name] = _Tally(usable, counts["masked"], lost, int(served["restarts"]))
        return tallies

    def _each(self) -> Iterator[tuple[str, ServedTeacher, AnswerIndex]]:
        for name, member in self.members.items():
            assert self._guide
            yield name, member, self._guide.taught if name == TEACHER else self._guide.judged

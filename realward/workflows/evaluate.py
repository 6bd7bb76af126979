"""`realward eval`: scores a policy in closed loop, by default on the task that it trained on."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, SerializeAsAny, field_validator

from realward.artifacts import folders, results, sources
from realward.evaluation import frequency_score
from realward.experiment import composition, idle_keys
from realward.experiment.settings import Episodes, Seed, Threads, seed_for, typed, use_machine
from realward.identification import fit_file
from realward_hardware.bundle import Bundle
from realward_policies.sequence import MAX_STEPS
from realward_sim.interfaces import (
    Command,
    Component,
    Controller,
    IdleKeys,
    Settings,
    SimSettings,
    TaskSettings,
    offer_folder,
)


class EvalSettings(Settings):
    policy: str
    out: str | None
    seed: Seed
    episodes: Episodes | None
    sequence_length: Annotated[int, Field(ge=1, le=MAX_STEPS, strict=True)] | None
    fas: bool
    fas_range: tuple[float, float] | None
    device: str
    threads: Threads
    plugins: list[str]
    fit: str | None = None
    moved: str | None = None
    task: SerializeAsAny[TaskSettings]
    robot: SerializeAsAny[Component]
    sim: SerializeAsAny[SimSettings]

    @field_validator("fas_range")
    @classmethod
    def _has_a_span(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("it should be [worst, best], with worst < best")
        return bounds

    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.fas:
            yield ["fas_range"], "it scales the score of fas=true"


def run(overrides: Sequence[str]) -> None:
    source = sources.open_any(overrides)
    words = list(overrides)
    if fit := fit_file.Fit.named_in(overrides):
        fit.require_robot(source.experiment.robot.model_dump())
        words[:0] = fit_file.overrides_of(fit.training)
    settings = typed(EvalSettings, composition.compose("eval", words))
    idle_keys.refuse("eval", overrides, settings)
    if isinstance(source, sources.Source):
        source.inputs.require(settings.model_dump())
    device = use_machine(settings.device, settings.threads)
    task = settings.task.build(settings.robot, settings.sim, device)

    def controller_for(length: int | None) -> Controller:
        if isinstance(source, sources.Source):
            return source.controller(task.spec, device, length)
        return source.controller(settings.robot, device, length)

    controller = controller_for(settings.sequence_length)
    episodes = (
        settings.episodes
        or getattr(task, "default_episodes", None)
        or source.experiment.eval_episodes
    )
    with folders.new_folder(settings.out, f"eval-{source.experiment.name}") as folder:
        seed = seed_for("evaluation", settings.seed)
        offer_folder(task, folder)
        evaluation = task.evaluate(controller, episodes, seed)
        if settings.fas:
            curve = frequency_score.evaluate(
                task,
                controller_for,
                episodes,
                seed,
                settings.fas_range,
            )
            evaluation = dataclasses.replace(
                evaluation,
                metrics=evaluation.metrics | curve.metrics,
                plots=curve.plots + evaluation.plots,
                notes=evaluation.notes + curve.notes,
            )
        bundle = getattr(source, "content", None)
        manifest = bundle.manifest if isinstance(bundle, Bundle) else None
        if manifest and manifest.chunk_steps and (settings.fas or settings.sequence_length):
            evaluation.notes.append(
                f"This bundle holds its last command after {manifest.chunk_steps} steps, and its "
                f"memory takes {manifest.decision_steps} to have been played. Its run is exact at "
                "any length."
            )
        for note in evaluation.notes if settings.fas or settings.sequence_length else ():
            print(note)
        title = f"Evaluation of {source.name}"
        results.conclude(folder, "eval", title, evaluation, settings.model_dump(mode="json"))

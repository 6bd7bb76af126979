"""`realward train`: a new run, or a resumed one."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from realward import registry
from realward.artifacts import folders, migrations, results, sources
from realward.artifacts.inputs import Inputs
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment, seed_for, typed
from realward.families.arm import requests
from realward.identification import fit_file
from realward.training import distributed, fit_start, resuming, wandb_log
from realward.training.loop import Training, deferred_signals
from realward.training.resuming import CONFIG, MAX_CONFIG_BYTES, RESUME_MAY_CHANGE
from realward.training.wandb_log import WandbSettings
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_policies.ranks import ALONE, Ranks
from realward_policies.sequence import controller_for
from realward_sim.interfaces import (
    Command,
    Evaluation,
    IdleKeys,
    Plot,
    Series,
    Settings,
    StateTree,
    offer_folder,
)

__all__ = ["CONFIG", "MAX_CONFIG_BYTES", "RESUME_MAY_CHANGE", "run", "settings_of", "start"]

# The default experiment is a quadrotor's, so these choose their own.
EXPERIMENT_FOR = {
    ("task", "gym"): "gym",
    ("task", "legged_gym"): "legged_gym",
    ("task", "isaaclab"): "isaaclab",
    ("sim", "isaaclab"): "isaaclab",
}


class Launch(Settings):
    """The keys of `train` that are about this launch, and are not stored with the experiment."""

    out: str | None
    resume: str | None
    plugins: list[str]
    dataset: str | None  # stored as algo.dataset, by the algorithms that read one
    wandb: WandbSettings | None = None
    fit: str | None = None  # its values are stored, and not its path
    moved: str | None = None

    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.resume:
            yield ["moved"], "it says where the input of a resumed run is now"


@dataclasses.dataclass(frozen=True)
class Job:
    experiment: Experiment
    out: str | None
    wandb: WandbSettings
    ranks: Ranks = ALONE
    restarts: bool = False  # whether a launcher gives the same command again after a failure
    moved: tuple[str, ...] = ()  # where the inputs of a resumed run may be now


def run(overrides: Sequence[str], multirun: bool = False, config_dir: str | None = None) -> None:
    typed_words = overrides
    experiment, resume = (composition.value_of(key, overrides) for key in ("experiment", "resume"))
    for (key, value), name in EXPERIMENT_FOR.items():
        if composition.value_of(key, overrides) == value and not (experiment or resume):
            overrides, experiment = [f"experiment={name}", *overrides], name
    if fit := fit_file.Fit.named_in(overrides):
        chosen = (
            [] if experiment or resume else [f"experiment={registry.family(fit.kind).experiment}"]
        )
        overrides = [*chosen, *fit_file.overrides_of(fit.training), *overrides]
        if not (resume or any(word.lstrip("+").startswith("init=") for word in overrides)):
            overrides += fit_start.overrides_for(overrides, config_dir, multirun, _experiment_of)
    if multirun:
        from realward.workflows import sweep

        sweep.run(overrides, config_dir, typed_words)
        return
    with distributed.joined() as ranks:
        if resume:
            _resume(user_path(resume), overrides, typed_words, config_dir, ranks)
        else:
            values = composition.compose("train", Keys.parse(overrides, config_dir))
            if values.get("fit") and not fit:
                raise InputError(
                    "fit= cannot be set in a config file. Give it on the command line."
                )
            launch(job_of(values, ranks, distributed.under_torchrun(), typed_words))


def job_of(
    values: Mapping[str, Any],
    ranks: Ranks = ALONE,
    restarts: bool = False,
    typed_words: Sequence[str] = (),
) -> Job:
    rest = dict(values)
    own = typed(Launch, {key: rest.pop(key, None) for key in Launch.model_fields})
    registry.load_plugins(own.plugins)
    if own.fit:
        fit_file.Fit.read(own.fit).require_robot(rest["robot"])
    experiment = typed(Experiment, rest)
    if own.dataset != getattr(experiment.algo, "dataset", None) and own.dataset:
        raise InputError(
            f"This run cannot take dataset={own.dataset}. Only a new run of "
            "experiment=vla_sft reads one."
        )
    idle_keys.refuse("train", typed_words, experiment, own)
    distributed.require_same_config(ranks, experiment)
    if not own.resume:
        experiment = _with_requests(experiment, ranks)
    wandb = own.wandb if own.wandb and ranks.index == 0 else WandbSettings()
    wandb.require_usable()
    return Job(experiment, own.out, wandb, ranks, restarts)


def _with_requests(experiment: Experiment, ranks: Ranks) -> Experiment:
    """Only the first worker is sure to have the policy that `init=` names."""
    own = requests.noted(experiment) if ranks.index == 0 else experiment
    task = distributed.of_first(ranks, own.task.model_dump(mode="json"))
    if ranks.index == 0:
        return own
    return own.model_copy(update={"task": typed(type(own.task), task, "task")})


def settings_of(values: Mapping[str, Any]) -> tuple[Experiment, str | None]:
    """The experiment and the output folder in a composed config."""
    job = job_of(values)
    return job.experiment, job.out


def _experiment_of(values: Mapping[str, Any]) -> Experiment:
    return job_of(values).experiment


def start(experiment: Experiment, out: str | None) -> dict[str, float]:
    return launch(Job(experiment, out, WandbSettings()))


def launch(job: Job, state: StateTree | None = None, origin: Path = Path()) -> dict[str, float]:
    """Train in a new folder, from the `state` of the run `origin` if there is one.

    Only the first worker gets metrics.
    """
    ranks, writes = job.ranks, job.ranks.index == 0
    if job.restarts and (folder := _interrupted_run(job)):
        with folders.held(folder) if writes else contextlib.nullcontext():
            training = _training(job, _last_state(folder, ranks), folder)
            return _complete(job, training, contextlib.nullcontext(folder))
    name = job.experiment.name
    if not writes:
        training = _training(job, state, origin)
        return _complete(job, training, contextlib.nullcontext(Path(job.out or "")))
    folders.choose_folder(job.out, name)  # refuse before the slow part
    training = _training(job, state, origin)
    return _complete(job, training, folders.new_folder(job.out, f"train-{name}"))


def _interrupted_run(job: Job) -> Path | None:
    if job.out is None:
        raise InputError("Under torchrun, give out=DIR, so that a restart finds its run.")
    folder = user_path(job.out)
    own = {"found": resuming.was_interrupted(folder, job.experiment)}
    found = [seen["found"] for seen in distributed.of_each(job.ranks, own)]
    if any(found) and not found[0]:
        raise InputError(
            f"The unfinished run {folder} is on the host of rank {found.index(True)}, but rank 0 "
            "does the writing. Give that host --node-rank=0, or use a shared folder."
        )
    return folder if found[0] else None


def _last_state(path: Path, ranks: Ranks) -> StateTree:
    return distributed.of_first(ranks, resuming.last_state(path) if ranks.index == 0 else {})


def _training(job: Job, state: StateTree | None, origin: Path) -> Training:
    experiment, saved = job.experiment, state if state and "learner" in state else None
    records = saved.get("inputs") if saved else None
    inputs = Inputs.find(records, experiment, origin, job.moved, training=True)
    inputs.require_all_used()
    if saved and records is None and job.ranks.index == 0:
        sources.note_unchecked(inputs.unchecked(experiment, training=True))
    training = Training(experiment, saved is not None, job.ranks, inputs)
    if saved:
        training.load_state_dict(saved)
        if saved["experiment"]["steps"] != experiment.steps < training.env_steps:
            raise InputError(
                f"steps={experiment.steps} is fewer than the {training.env_steps:,} done."
            )
    if state and training.writes:
        print(f"Resuming from step {training.env_steps:,} of {experiment.steps:,}.")
    if training.writes and (account := getattr(training.task, "account", str)()):
        print(account)
    return training


def _resume(
    path: Path,
    overrides: Sequence[str],
    typed_words: Sequence[str],
    config_dir: str | None,
    ranks: Ranks,
) -> None:
    out, writes = composition.value_of("out", overrides), ranks.index == 0
    in_place = path.is_dir() and (out is None or user_path(out).resolve() == path.resolve())
    in_place = distributed.of_first(ranks, {"in_place": in_place})["in_place"]
    with folders.held(path) if in_place and writes else contextlib.nullcontext():
        registry.load_plugins(sources.plugins_in(overrides))
        state = _last_state(path, ranks)
        before = sources.stored_experiment(state["experiment"], path)
        composition.offer_stored(before.to_json())
        # The stored experiment stands in for the one of its name, whose file may have changed.
        words = [word for word in overrides if word != f"experiment={before.name}"]
        words, moved = resuming.split_off_places(words, state.get("inputs", {}))
        words.insert(0, f"experiment={composition.STORED}")
        values = composition.compose("train", Keys.parse(words, config_dir))
        job = job_of(values, ranks, distributed.under_torchrun(), typed_words)
        job = dataclasses.replace(job, moved=tuple(moved))
        resuming.require_same_run(before, job.experiment)
        if in_place:
            _complete(job, _training(job, state, path), contextlib.nullcontext(path))
        else:
            launch(job, state, sources.run_of(path))


def _complete(
    job: Job, training: Training, output: contextlib.AbstractContextManager[Path]
) -> dict[str, float]:
    experiment, config = training.experiment, training.experiment.to_json()
    with contextlib.ExitStack() as stack:
        # Teachers come first, so that one that cannot load is refused before the folder is made.
        finished = training.env_steps >= experiment.steps
        with (
            contextlib.nullcontext() if finished else training.teachers,
            deferred_signals() as signals,
        ):
            folder = stack.enter_context(output)
            if not training.writes:
                training.run(folder, signals)
                return {}
            stored = {"format_version": migrations.VERSION, **config}
            text = yaml.safe_dump(stored, sort_keys=False, default_flow_style=None)
            folders.write_atomically(folder / CONFIG, text.encode())
            for name in () if finished else (results.RESULT, results.REPORT):  # of a shorter run
                (folder / name).unlink(missing_ok=True)
            wandb = stack.enter_context(wandb_log.opened(job.wandb, folder, config))
            workers = f" with {job.ranks.count} workers" * (job.ranks.count > 1)
            print(
                f"Training {experiment.name} on {training.device}{workers} in {folder}", flush=True
            )
            training.run(folder, signals, wandb.record)
        evaluation = _final_evaluation(training, folder)
        wandb.conclude(evaluation.metrics)
        results.conclude(folder, "train", f"Training of {experiment.name}", evaluation, config)
    return evaluation.metrics


def _final_evaluation(training: Training, folder: Path) -> Evaluation:
    experiment, task = training.experiment, training.final_task(folder)
    offer_folder(task, folder)
    evaluation = task.evaluate(
        controller_for(training.policy, training.device),
        experiment.eval_episodes,
        seed_for("evaluation", experiment.seed),
    )
    steps, returns = np.array(training.curve).reshape(-1, 2).T
    curve = Plot("Training", "environment steps", "episode return", [Series("", steps, returns)])
    metrics = {
        "env_steps": training.env_steps,
        "train_seconds": training.train_seconds,
        "nan_resets": training.interaction.nan_resets,
        **training.teachers.metrics(),
        **evaluation.metrics,
    }
    for note in (notes := training.teachers.notes()):
        print(note)
    return dataclasses.replace(
        evaluation,
        metrics=metrics,
        plots=[curve, *evaluation.plots],
        notes=[*evaluation.notes, *notes],
    )

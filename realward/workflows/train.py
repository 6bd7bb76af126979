"""`realward train`: a new run, or a resumed one."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from realward import checkpoints, composition, folders, registry, results, sources
from realward.experiment import Experiment, seed_for, typed
from realward.training import Training, deferred_signals
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_policies.sequence import controller_for
from realward_sim.interfaces import Plot, Series, Settings, offer_folder

CONFIG = "config.yaml"
MAX_CONFIG_BYTES = 2**20
# These do not change what has been learned so far, so a resumed run may set them anew.
RESUME_MAY_CHANGE = (
    *("steps", "threads", "checkpoint_every", "keep_checkpoints", "eval_episodes"),
    *("nan_guard.burst", "nan_guard.rate"),
    *("teacher.latency", "teacher.device", "teacher.service.*"),
    *("teacher.url", "teacher.key_variable", "teacher.timeout", "teacher.attempts"),
    *("teacher.clip.device", "teacher.clip.service.*"),
)


class Launch(Settings):
    """The keys of `train` that are about this launch, and are not stored with the experiment."""

    out: str | None
    resume: str | None
    plugins: list[str]
    dataset: str | None  # stored as algo.dataset, by the algorithms that read one


def run(overrides: Sequence[str], multirun: bool = False, config_dir: str | None = None) -> None:
    task, experiment, resume = (
        composition.value_of(key, overrides) for key in ("task", "experiment", "resume")
    )
    if task == "gym" and not (experiment or resume):  # the default experiment is a quadrotor's
        overrides = ["experiment=gym", *overrides]
    if multirun:
        from realward.workflows import sweep

        sweep.run(overrides, config_dir)
    elif resume:
        _resume(user_path(resume), overrides, config_dir)
    else:
        start(*settings_of(composition.compose("train", overrides, config_dir)))


def settings_of(values: Mapping[str, Any]) -> tuple[Experiment, str | None]:
    """The experiment and the output folder in a composed config."""
    rest = dict(values)
    launch = typed(Launch, {key: rest.pop(key, None) for key in Launch.model_fields})
    registry.load_plugins(launch.plugins)
    experiment = typed(Experiment, rest)
    if launch.dataset != getattr(experiment.algo, "dataset", None) and launch.dataset:
        raise InputError(
            f"This run cannot take dataset={launch.dataset}. Only a new run of "
            "experiment=vla_sft reads one."
        )
    return experiment, launch.out


def start(experiment: Experiment, out: str | None) -> dict[str, float]:
    folders.choose_folder(out, experiment.name)  # refuse before the slow part
    return _complete(Training(experiment), folders.new_folder(out, f"train-{experiment.name}"))


def _resume(path: Path, overrides: Sequence[str], config_dir: str | None) -> None:
    if not path.exists():
        raise InputError(f"resume={path}: there is no such run.")
    out = composition.value_of("out", overrides)
    in_place = path.is_dir() and (out is None or user_path(out).resolve() == path.resolve())
    with folders.held(path) if in_place else contextlib.nullcontext():
        registry.load_plugins(sources.plugins_in(overrides))
        unsaved = path.is_dir() and not checkpoints.in_run(path)
        state = None if unsaved else checkpoints.load(sources.latest_checkpoint(path))
        stored = state["experiment"] if state else _config_of_unsaved_run(path)
        before = sources.stored_experiment(stored, path)
        composition.offer_stored(before.to_json())
        # The stored experiment stands in for the one of its name, whose file may have changed.
        words = [word for word in overrides if word != f"experiment={before.name}"]
        words.insert(0, f"experiment={composition.STORED}")
        experiment, _ = settings_of(composition.compose("train", words, config_dir))
        _require_same_run(before, experiment)
        training = Training(experiment, resuming=state is not None)
        if state:
            training.load_state_dict(state)
        if before.steps != experiment.steps < training.env_steps:
            raise InputError(
                f"steps={experiment.steps} is fewer than the {training.env_steps:,} done."
            )
        print(f"Resuming from step {training.env_steps:,} of {experiment.steps:,}.")
        label = f"train-{experiment.name}"
        _complete(
            training, contextlib.nullcontext(path) if in_place else folders.new_folder(out, label)
        )


def _config_of_unsaved_run(run: Path) -> Any:
    """A run that was killed before its first checkpoint starts again from its config."""
    path = run / CONFIG
    if not path.is_file() or (run / results.RESULT).exists():
        raise InputError(f"resume={run} has no checkpoint in {checkpoints.FOLDER}/.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_CONFIG_BYTES >> 20} MiB.")
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _require_same_run(before: Experiment, after: Experiment) -> None:
    old, new = (dict(_leaves(experiment.to_json())) for experiment in (before, after))
    for key in old | new:
        if key == "device" and old[key].startswith("cuda") and new[key].startswith("cuda"):
            continue  # random streams carry over between GPUs, but not to a CPU
        may_change = any(fnmatchcase(key, pattern) for pattern in RESUME_MAY_CHANGE)
        if not may_change and old.get(key) != new.get(key):
            raise InputError(
                f"A resumed run cannot change {'experiment' if key == 'name' else key} from "
                f"{old.get(key)!r} to {new.get(key)!r}. It may change: "
                f"{', '.join(RESUME_MAY_CHANGE)}."
            )


def _complete(
    training: Training, output: contextlib.AbstractContextManager[Path]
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
            text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None)
            folders.write_atomically(folder / CONFIG, text.encode())
            for name in (results.RESULT, results.REPORT):  # they describe a shorter run
                if training.env_steps < experiment.steps:
                    (folder / name).unlink(missing_ok=True)
            print(f"Training {experiment.name} on {training.device} in {folder}", flush=True)
            training.run(folder, signals)
        offer_folder(training.task, folder)
        evaluation = training.task.evaluate(
            controller_for(training.policy, training.device),
            experiment.eval_episodes,
            seed_for("evaluation", experiment.seed),
        )
        steps, returns = np.array(training.curve).reshape(-1, 2).T
        curve = Plot(
            "Training", "environment steps", "episode return", [Series("", steps, returns)]
        )
        metrics = {
            "env_steps": training.env_steps,
            "train_seconds": training.train_seconds,
            "nan_resets": training.interaction.nan_resets,
            **training.teachers.metrics(),
            **evaluation.metrics,
        }
        for note in (notes := training.teachers.notes()):
            print(note)
        evaluation = dataclasses.replace(
            evaluation,
            metrics=metrics,
            plots=[curve, *evaluation.plots],
            notes=[*evaluation.notes, *notes],
        )
        results.conclude(folder, "train", f"Training of {experiment.name}", evaluation, config)
    return metrics

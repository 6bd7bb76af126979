"""A run from its first step to its report: its folder, its inputs, and its final evaluation."""

import contextlib
import dataclasses
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import yaml

from realward.artifacts import folders, migrations, results, sources
from realward.artifacts.inputs import Inputs
from realward.artifacts.results import Result
from realward.experiment.settings import seed_for, seed_global_generators, typed
from realward.training import distributed, resuming, wandb_log
from realward.training.job import Job, Resumption, prepared
from realward.training.loop import Training, deferred_signals
from realward.training.size_notes import size_notes
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_policies.ranks import ALONE, Ranks
from realward_policies.sequence import controller_for
from realward_sim.interfaces import Evaluation, Plot, Series, StateTree, offer_folder


class Worker:
    """One process of a run. All make the same calls, and only the first reads or writes its files.

    With `restarts`, a launcher gives the same command again after a failure, which then goes on.
    """

    def __init__(self, ranks: Ranks = ALONE, restarts: bool = False) -> None:
        self._ranks, self._restarts, self._writes = ranks, restarts, ranks.index == 0

    def start(self, job: Job) -> Result:
        """Train a new run."""
        self._require_ready(job)
        # Only the first worker is sure to have the files that preparing reads, such as `init=`.
        experiment = prepared(job.experiment) if self._writes else job.experiment
        task = distributed.of_first(self._ranks, experiment.task.model_dump(mode="json"))
        if not self._writes:
            shared = typed(type(experiment.task), task, "task")
            experiment = experiment.model_copy(update={"task": shared})
        return self._in_new_folder(dataclasses.replace(job, experiment=experiment))

    def resume(self, resumption: Resumption) -> Result:
        """Go on with a stored run: in its own folder, unless another is named."""
        path, out = resumption.path, resumption.out
        in_place = path.is_dir() and (out is None or user_path(out).resolve() == path.resolve())
        in_place = distributed.of_first(self._ranks, {"in_place": in_place})["in_place"]
        with folders.held(path) if in_place and self._writes else nullcontext():
            state = self._last_state(path)
            job = resumption.job_for(state)
            self._require_ready(job)
            if in_place:
                return self._complete(job, self._training(job, state, path), nullcontext(path))
            return self._in_new_folder(job, state, sources.run_of(path))

    def _require_ready(self, job: Job) -> None:
        distributed.require_same_config(self._ranks, job.experiment)
        if self._writes:
            job.launch.wandb.require_usable()

    def _in_new_folder(
        self, job: Job, state: StateTree | None = None, origin: Path = Path()
    ) -> Result:
        """`state` is that of the run `origin`, if there is one to go on from."""
        out, name = job.launch.out, job.experiment.name
        if self._restarts and (folder := self._interrupted_run(job)):
            with folders.held(folder) if self._writes else nullcontext():
                training = self._training(job, self._last_state(folder), folder)
                return self._complete(job, training, nullcontext(folder))
        output: AbstractContextManager[Path] = nullcontext(Path(out or ""))
        if self._writes:
            folders.choose_folder(out, name)  # refuse before the slow part
            output = folders.new_folder(out, f"train-{name}")
        return self._complete(job, self._training(job, state, origin), output)

    def _interrupted_run(self, job: Job) -> Path | None:
        if job.launch.out is None:
            raise InputError("Under torchrun, give out=DIR, so that a restart finds its run.")
        folder = user_path(job.launch.out)
        own = {"found": resuming.was_interrupted(folder, job.experiment)}
        found = [seen["found"] for seen in distributed.of_each(self._ranks, own)]
        if any(found) and not found[0]:
            raise InputError(
                f"The unfinished run {folder} is on the host of rank {found.index(True)}, but "
                "rank 0 does the writing. Give that host --node-rank=0, or use a shared folder."
            )
        return folder if found[0] else None

    def _last_state(self, path: Path) -> StateTree:
        return distributed.of_first(self._ranks, resuming.last_state(path) if self._writes else {})

    def _training(self, job: Job, state: StateTree | None, origin: Path) -> Training:
        experiment, saved = job.experiment, state if state and "learner" in state else None
        records = saved.get("inputs") if saved else None
        inputs = Inputs.find(records, experiment, origin, job.moved, training=True)
        inputs.require_all_used()
        if saved and records is None and self._writes:
            sources.note_unchecked(inputs.unchecked(experiment, training=True))
        seed_global_generators(seed_for(f"rank {self._ranks.index}", experiment.seed))
        training = Training(
            experiment, saved is not None, self._ranks, inputs, job.launch.cuda_graph
        )
        job.refuse_idle_for(training.policy)
        if saved:
            training.load_state_dict(saved)
            if saved["experiment"]["steps"] != experiment.steps < training.env_steps:
                raise InputError(
                    f"steps={experiment.steps} is fewer than the {training.env_steps:,} done."
                )
        if state and self._writes:
            print(f"Resuming from step {training.env_steps:,} of {experiment.steps:,}.")
        elif self._writes:
            for note in size_notes(experiment, job.given, self._ranks.count):
                print(f"Note: {note}", file=sys.stderr)
        if self._writes and (account := getattr(training.task, "account", str)()):
            print(account)
        return training

    def _complete(
        self, job: Job, training: Training, output: AbstractContextManager[Path]
    ) -> Result:
        experiment, config = training.experiment, training.experiment.to_json()
        finished = training.env_steps >= experiment.steps
        with contextlib.ExitStack() as stack:
            # Teachers come first, so that one that cannot load is refused before a folder is made.
            with nullcontext() if finished else training.teachers, deferred_signals() as signals:
                folder = stack.enter_context(output)
                if not self._writes:
                    training.run(folder, signals)
                    return Result(folder, {}, [], [], [])
                stored = {"format_version": migrations.VERSION, **config}
                text = yaml.safe_dump(stored, sort_keys=False, default_flow_style=None)
                folders.write_atomically(folder / resuming.CONFIG, text.encode())
                if not finished:  # these are of a shorter run
                    (folder / results.RESULT).unlink(missing_ok=True)
                    (folder / results.REPORT).unlink(missing_ok=True)
                wandb = stack.enter_context(wandb_log.opened(job.launch.wandb, folder, config))
                count = self._ranks.count
                workers = f" with {count} workers" if count > 1 else ""
                where = f"on {training.device}{workers} in {folder}"
                print(f"Training {experiment.name} {where}", flush=True)
                training.run(folder, signals, wandb.record)
            evaluation = _final_evaluation(training, folder)
            wandb.conclude(evaluation.metrics)
            title = f"Training of {experiment.name}"
            return results.finish(folder, "train", title, evaluation, config)


def _final_evaluation(training: Training, folder: Path) -> Evaluation:
    experiment, task = training.experiment, training.final_task(folder)
    offer_folder(task, folder)
    seed = seed_for("evaluation", experiment.seed)
    seed_global_generators(seed)
    controller = controller_for(training.policy, training.device)
    evaluation = task.evaluate(controller, experiment.eval_episodes, seed)
    steps, returns = np.array(training.curve).reshape(-1, 2).T
    curve = Plot("Training", "environment steps", "episode return", [Series("", steps, returns)])
    metrics = {
        "env_steps": training.env_steps,
        "train_seconds": training.train_seconds,
        "nan_resets": training.context.nan_resets,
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

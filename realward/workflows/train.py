"""`realward train`: a new run, a resumed one, or a sweep."""

import sys

from realward.artifacts.results import Result
from realward.experiment import composition, idle_keys
from realward.experiment.implied import with_implied
from realward.experiment.keys import Keys
from realward.training import distributed, fit_start, runs
from realward.training.job import Job, Resumption, with_suitable_learner
from realward.workflows import sweep
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path


def parse(keys: Keys) -> Job | Resumption | sweep.Sweep:
    """What these keys ask to be trained."""
    keys, fit, resume = with_implied(keys), keys.text("fit"), keys.text("resume")
    keys, note = (keys, None) if resume else with_suitable_learner(keys)
    if fit and not resume and "init" not in keys:
        keys = fit_start.with_initial_policy(keys)
    if keys.multirun:
        return _noted(sweep.parse(keys), note)
    if resume:
        return Resumption(user_path(resume), keys.text("out"), keys)
    values = composition.compose("train", keys)
    if values.get("fit") and not fit:
        raise InputError("fit= cannot be set in a config file. Give it on the command line.")
    job = Job.of(values)
    idle_keys.refuse_found(job.idle(keys))
    return _noted(job.typed_as(keys), note)


def _noted(job: Job | sweep.Sweep, note: str | None) -> Job | sweep.Sweep:
    if note:
        print(f"Note: {note}", file=sys.stderr)
    return job


def run(job: Job | Resumption | sweep.Sweep) -> Result:
    """Train, and give the final evaluation. Under torchrun, only the first worker gets metrics."""
    if isinstance(job, sweep.Sweep):
        return sweep.run(job)
    with distributed.joined() as ranks:
        worker = runs.Worker(ranks, restarts=distributed.under_torchrun())
        return worker.resume(job) if isinstance(job, Resumption) else worker.start(job)

"""`realward train --multirun`: Hydra's sweeper and launchers, with a run folder per job."""

import dataclasses
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from unittest import mock

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from realward.artifacts import folders, results, sweep_summary
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Key, Keys, quoted
from realward.training import distributed, runs
from realward.training.job import Job, prepared
from realward_hardware.errors import CheckError, InputError, RealwardError, missing_extra

LAUNCHERS = {
    "joblib": "hydra_joblib_launcher",
    "submitit_local": "hydra_submitit_launcher",
    "submitit_slurm": "hydra_submitit_launcher",
}


@dataclass(frozen=True)
class Sweep:
    """Several runs, all checked. Hydra's launchers take the `keys`, and compose each run again."""

    keys: Keys
    runs: Sequence[Sequence[str]]  # the words of each


def parse(keys: Keys) -> Sweep:
    """Check every run, so that one bad value refuses the sweep before anything is written."""
    if keys.text("resume"):
        raise InputError("resume= continues one run, so it does not go with --multirun.")
    if distributed.under_torchrun():
        raise InputError("torchrun shares out one run. For a sweep, use hydra/launcher=joblib.")
    _require_launcher(keys.text("hydra/launcher"))
    with composition.plain_errors("train", keys):
        words = BasicSweeper.split_arguments([key.override for key in keys], None)[0]
    first, *others = (_job_of(own, keys).idle(keys) for own in words)
    # A key need only act in one run.
    idle_keys.refuse_found({k: why for k, why in first.items() if all(k in o for o in others)})
    return Sweep(keys, words)


def run(sweep: Sweep) -> results.Result:
    """Train every run, and summarise them."""
    keys = sweep.keys
    with folders.new_folder(keys.text("out"), "sweep") as folder:
        words = [*composition.for_hydra(keys), f"hydra.sweep.dir={quoted(str(folder.resolve()))}"]
        # Hydra's launchers are reached only through its own command line.
        with (
            composition.own_hydra(),
            mock.patch.object(sys, "argv", ["realward", "--multirun", *words]),
            mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            composition.plain_errors("train", keys),
        ):
            lost = _launch_runs(keys)
        summary = sweep_summary.summarise(folder, sweep.runs, lost)
        return results.finish(folder, "train", "Sweep", summary, {"overrides": keys.words})


def _job_of(words: Sequence[str], keys: Keys) -> Job:
    """Hydra has escaped the paths in one run's `words`, so those are taken from `keys`."""
    as_given = {key.word.partition("=")[0]: key for key in keys}
    pairs = ((Key(word), as_given[word.partition("=")[0]]) for word in words)
    own = tuple(one if given.override.is_sweep_override() else given for one, given in pairs)
    job = Job.of(composition.compose("train", Keys(own, keys.config_dir)))
    prepared(job.experiment)  # a family may refuse the files that it reads for a new run
    job.launch.wandb.require_usable()
    return job


def _train(config: DictConfig, given: tuple[str, ...]) -> dict[str, float]:
    runtime = HydraConfig.get().runtime
    values = composition.resolved(config, runtime.choices) | {"out": runtime.output_dir}
    try:
        job = dataclasses.replace(Job.of(values), given=given)
        result = runs.Worker(restarts=True).start(job)  # Slurm requeues
        if result.failures:
            raise CheckError(" ".join(result.failures))
        return result.metrics
    except RealwardError as error:  # one failed run must not cost the others their report
        sweep_summary.note_failure(runtime.output_dir, error)
        return {}


def _launch_runs(keys: Keys) -> list[str]:
    """What a launcher has to say of a process that it lost, as to the memory or time limit."""
    # A key need only act in one run, so a run may refuse it only if all have the same head.
    choices = keys.only("experiment", "algo", "algo.distribution", "head", "head.*", "init")
    varied = any(key.override.is_sweep_override() for key in choices)
    given = () if varied else tuple(idle_keys.typed_names(keys))

    def train(config: DictConfig) -> dict[str, float]:
        return _train(config, given)

    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    try:
        hydra.main(f"pkg://{composition.CONFIG_MODULE}", "train", version_base="1.3")(train)()
    except RuntimeError as error:
        if not type(error).__module__.startswith(("joblib", "submitit")):
            raise
        return [f"The launcher gave up: {str(error).strip().splitlines()[0]}"]
    finally:  # Hydra has set up logging as if the process were its own
        root.handlers[:] = handlers
        root.setLevel(level)
    return []


def _require_launcher(name: str | None) -> None:
    if name in LAUNCHERS:
        try:
            importlib.import_module(f"hydra_plugins.{LAUNCHERS[name]}")
        except ImportError as error:
            raise missing_extra(f"hydra/launcher={name}", "sweep", error) from None

"""`realward train --multirun`: Hydra's sweeper and launchers, with a run folder per job."""

import importlib
import os
import sys
from collections.abc import Sequence
from unittest import mock

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from realward.artifacts import folders, results, sweep_summary
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Keys, quoted
from realward.experiment.settings import typed
from realward.training import distributed
from realward.workflows import train
from realward_hardware.errors import InputError, RealwardError, missing_extra

LAUNCHERS = {
    "joblib": "hydra_joblib_launcher",
    "submitit_local": "hydra_submitit_launcher",
    "submitit_slurm": "hydra_submitit_launcher",
}


@hydra.main(f"pkg://{composition.CONFIG_MODULE}", "train", version_base="1.3")
def _job(config: DictConfig) -> dict[str, float]:
    runtime = HydraConfig.get().runtime
    values = composition.resolved(config, runtime.choices) | {"out": runtime.output_dir}
    try:
        return train.launch(train.job_of(values, restarts=True))  # Slurm requeues
    except RealwardError as error:  # one failed run must not cost the others their report
        sweep_summary.note_failure(runtime.output_dir, error)
        return {}


def run(overrides: Sequence[str], config_dir: str | None, typed_words: Sequence[str] = ()) -> None:
    if composition.value_of("resume", overrides):
        raise InputError("resume= continues one run, so it does not go with --multirun.")
    if distributed.under_torchrun():
        raise InputError("torchrun shares out one run. For a sweep, use hydra/launcher=joblib.")
    _require_launcher(composition.value_of("hydra/launcher", overrides))
    words = composition.for_hydra(Keys.parse(overrides, config_dir))
    with composition.plain_errors("train", Keys.parse(words)):
        jobs = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(words), None)
    # One bad value refuses the sweep before anything is written. A key need only act in one run.
    first, *others = (_idle_keys_of(job, typed_words) for job in jobs[0])
    idle_keys.refuse_found({k: why for k, why in first.items() if all(k in o for o in others)})
    with folders.new_folder(composition.value_of("out", overrides), "sweep") as folder:
        sweep_dir = f"hydra.sweep.dir={quoted(str(folder.resolve()))}"
        # Hydra's launchers are reached only through its own command line.
        with (
            mock.patch.object(sys, "argv", ["realward", "--multirun", *words, sweep_dir]),
            mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            composition.plain_errors("train", Keys.parse(words)),
        ):
            lost = _launch_jobs()
        summary = sweep_summary.summarise(folder, jobs[0], lost)
        results.conclude(folder, "train", "Sweep", summary, {"overrides": list(overrides)})


def _idle_keys_of(job: Sequence[str], typed_words: Sequence[str]) -> dict[str, str]:
    values = composition.compose("train", job)
    experiment = train.job_of(values).experiment
    launch = typed(train.Launch, {key: values.get(key) for key in train.Launch.model_fields})
    return idle_keys.found("train", typed_words, experiment, launch)


def _launch_jobs() -> list[str]:
    """What a launcher has to say of a process that it lost, as to the memory or time limit."""
    try:
        _job()
    except RuntimeError as error:
        if not type(error).__module__.startswith(("joblib", "submitit")):
            raise
        return [f"The launcher gave up: {str(error).strip().splitlines()[0]}"]
    return []


def _require_launcher(name: str | None) -> None:
    if name in LAUNCHERS:
        try:
            importlib.import_module(f"hydra_plugins.{LAUNCHERS[name]}")
        except ImportError as error:
            raise missing_extra(f"hydra/launcher={name}", "sweep", error) from None

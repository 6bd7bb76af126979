"""`realward train --multirun`: Hydra's sweeper and launcher, with a run folder per job."""

import json
import os
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from realward import composition, folders, results
from realward.workflows import train
from realward_hardware.errors import InputError
from realward_sim.interfaces import Evaluation


@hydra.main(f"pkg://{composition.CONFIG_MODULE}", "train", version_base="1.3")
def _job(config: DictConfig) -> dict[str, float]:
    runtime = HydraConfig.get().runtime
    experiment, _ = train.settings_of(composition.resolved(config, runtime.choices))
    return train.start(experiment, runtime.output_dir)


def run(overrides: Sequence[str], config_dir: str | None) -> None:
    if composition.value_of("resume", overrides):
        raise InputError("resume= continues one run, so it does not go with --multirun.")
    words = composition.prepared(overrides, config_dir)
    with composition.plain_errors("train", words):
        jobs = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(words), None)
    for job in jobs[0]:  # one bad value refuses the sweep before anything is written
        train.settings_of(composition.compose_prepared("train", job))
    with folders.new_folder(composition.value_of("out", overrides), "sweep") as folder:
        sweep_dir = f"hydra.sweep.dir={composition.quoted(str(folder.resolve()))}"
        # Hydra's launchers are reached only through its own command line.
        with (
            mock.patch.object(sys, "argv", ["realward", "--multirun", *words, sweep_dir]),
            mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
            composition.plain_errors("train", words),
        ):
            _job()
        results.conclude(folder, "train", "Sweep", _summary(folder), {"overrides": list(overrides)})


def _summary(folder: Path) -> Evaluation:
    runs = [json.loads(path.read_bytes())["metrics"] for path in folder.glob(f"*/{results.RESULT}")]
    metrics: dict[str, float] = {"runs": len(runs)}
    for name in runs[0] if runs else ():
        values = [run.get(name) for run in runs]
        if None not in values:
            metrics[name] = statistics.fmean(values)
            metrics[f"{name}_std"] = statistics.pstdev(values)
    return Evaluation(metrics, notes=["Means and standard deviations over the runs."])

"""Chooses the pretrained policy that `train fit=` starts from."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from realward.artifacts import migrations, sources
from realward.experiment import composition
from realward.experiment.catalogue import pretrained
from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment
from realward.training.job import Job
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_policies.features.term import TERMS

FIXED_BY_WEIGHTS = ("experiment", "model", "head", "features")


def with_initial_policy(keys: Keys) -> Keys:
    """The keys, with an `init=` that makes a run on a fitted robot start from a pretrained one."""
    shared = _unswept(keys) if keys.multirun else keys
    experiment = Job.of(composition.compose("train", shared)).experiment
    if experiment.init is not None:
        return keys
    if name := shipped_for(experiment):
        print(f"Starting from the pretrained policy {name}. To start from scratch, add init=null.")
        return keys.with_values({"init": name})
    print(
        "Starting from scratch, since no pretrained policy has this robot, model and features. A "
        "robot far from its defaults may then never learn: if so, name a trained policy in init=."
    )
    return keys


def _unswept(keys: Keys) -> Keys:
    """The keys that all the runs of a sweep share."""
    for key in keys:
        if key.override.is_sweep_override() and key.name.startswith(FIXED_BY_WEIGHTS):
            raise InputError(
                f"fit= starts from a pretrained policy, which cannot suit every {key.name} "
                "of this sweep. Add init=null to start all from scratch."
            )
    return keys.where(lambda key: not key.override.is_sweep_override())


def shipped_for(experiment: Experiment) -> str | None:
    """The best pretrained policy whose weights suit this experiment, if any passed its evaluation.

    That is one of the same experiment; or else, one that learned in another way.
    """
    wanted, suited = _what_weights_fix(experiment), {}
    for name, folder in pretrained().items():
        manifest = migrations.of_manifest(Manifest.read(folder), folder)
        config = manifest.provenance["config"]
        if config["task"]["kind"] != experiment.task.kind:
            continue  # before its settings load another engine
        trained = sources.stored_experiment(config, folder)
        failed = manifest.scores is not None and not manifest.scores["passed"]
        if _what_weights_fix(trained) == wanted and not failed:
            is_hidden = Path(name).exists()  # by a folder of the user's, which init= prefers
            suited[str(folder) if is_hidden else name] = trained.name == experiment.name
    return max(suited, key=suited.__getitem__, default=None)


def _term(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """A feature's options with its defaults, which a stored config may have left out."""
    kind = str(options.get("term", name))
    parameters = inspect.signature(TERMS[kind]).parameters.values() if kind in TERMS else ()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return {**defaults, **options, "term": kind}


def _what_weights_fix(experiment: Experiment) -> tuple[object, ...]:
    robot = experiment.robot.model_dump()
    return (
        experiment.algo.chosen_head(experiment.head),
        experiment.model,
        experiment.features.action,
        experiment.features.symmetric,
        [_term(name, own) for name, own in experiment.features.actor.items() if own is not None],
        getattr(experiment.task, "rate_hz", None),
        [robot.get(key) for key in ("kind", "name", "model", "joints", "cameras")],
    )

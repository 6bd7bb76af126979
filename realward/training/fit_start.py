"""Chooses the pretrained policy that `train fit=` starts from."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from realward.artifacts import sources
from realward.experiment import composition
from realward.experiment.catalogue import pretrained
from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_policies.features.term import TERMS

FIXED_BY_WEIGHTS = ("experiment", "model", "features")


def overrides_for(
    overrides: Sequence[str],
    config_dir: str | None,
    multirun: bool,
    experiment_of: Callable[[Mapping[str, Any]], Experiment],
) -> list[str]:
    """The override that makes a run on a fitted robot fine-tune a pretrained policy."""
    words = composition.for_hydra(Keys.parse(overrides, config_dir))
    if multirun:
        words = _unswept(words)
    experiment = experiment_of(composition.compose("train", words))
    if experiment.init is not None:
        return []
    if name := shipped_for(experiment):
        print(f"Starting from the pretrained policy {name}. To start from scratch, add init=null.")
        return [f"init={name}"]
    print(
        "Starting from scratch, since no pretrained policy has this robot, model and features. A "
        "robot far from its defaults may then never learn: if so, name a trained policy in init=."
    )
    return []


def _unswept(words: Sequence[str]) -> list[str]:
    """The words that all the runs of a sweep share."""
    parsed = OverridesParser.create().parse_overrides(list(words))
    shared = [w for w, own in zip(words, parsed, strict=True) if not own.is_sweep_override()]
    for own in parsed:
        if own.is_sweep_override() and own.key_or_group.startswith(FIXED_BY_WEIGHTS):
            raise InputError(
                f"fit= starts from a pretrained policy, which cannot suit every {own.key_or_group} "
                "of this sweep. Add init=null to start all from scratch."
            )
    return shared


def shipped_for(experiment: Experiment) -> str | None:
    """The best pretrained policy whose weights suit this experiment, if any passed its evaluation.

    That is one of the same experiment; or else, one that learned in another way.
    """
    wanted, suited = _what_weights_fix(experiment), {}
    for name, folder in pretrained().items():
        manifest = Manifest.read(folder)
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
        type(experiment.algo).make_policy,
        experiment.model,
        experiment.features.action,
        experiment.features.symmetric,
        [_term(name, own) for name, own in experiment.features.actor.items() if own is not None],
        getattr(experiment.task, "rate_hz", None),
        [robot.get(key) for key in ("kind", "name", "model", "joints", "cameras")],
    )

"""Keeps the paths of the trainer's machine out of a bundle, and refuses a bundle that has one."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from realward.artifacts.input_contents import marked
from realward.artifacts.inputs import Inputs, checked_records, last_part, leaves
from realward.experiment.keys import path_keys
from realward.experiment.settings import Experiment
from realward_hardware.errors import InputError
from realward_hardware.manifest import KEPT_INPUTS, Manifest

ENCODER_KEY = "task.encoder"  # the one input that a robot reads too
NEVER_HUB_NAMES = ("init", "sim.resume", "algo.dataset", "algo.recording.calibration")


def manifest_without_paths(manifest: Manifest, experiment: Experiment, kept: Inputs) -> Manifest:
    """Returns the manifest with only the last part of each path, and the records of `kept`."""
    provenance = dict(manifest.provenance)
    files = provenance.get("inputs", ())  # a relative path may look like a hub's name
    keys = [key for key, value, _ in marked(experiment) if is_path(value) or key in files]
    provenance["config"] = _shortened(provenance["config"], [*keys, *NEVER_HUB_NAMES])
    for key, found in kept.by_key.items():
        _set(provenance["config"], key, found.record.name)
    provenance["inputs"] = kept.to_json(places=False)
    if trained := (imported := provenance.get("imported", {})).get("trained"):
        provenance["imported"] = imported | {"trained": _shortened(trained, path_keys())}
    encoder = manifest.encoder
    if encoder and ENCODER_KEY in kept.by_key:
        name = f"{KEPT_INPUTS}/{ENCODER_KEY}/{kept.by_key[ENCODER_KEY].record.name}"
        encoder = dataclasses.replace(encoder, name=name)
    return dataclasses.replace(manifest, provenance=provenance, encoder=encoder)


def command_without_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys of `export` or `import` with only the last part of each path."""
    short = _shortened(config, path_keys())
    for index, word in enumerate(short.get("overrides", ())):
        key, _, value = word.partition("=")
        if key.lstrip("+") in path_keys():
            short["overrides"][index] = f"{key}={last_part(value)}"
    return short


def require_none(provenance: Mapping[str, Any], experiment: Experiment, bundle: Path) -> None:
    """Refuses a bundle that has a record of its inputs, yet names a file outside itself."""
    values, keys = dict(leaves(provenance["config"])), [key for key, _, _ in marked(experiment)]
    paths = [values[key] for key in keys if is_path(values.get(key, ""))]
    records = checked_records(provenance["inputs"], keys, bundle)
    paths += [record.place for record in records.values() if record.place]
    if paths:
        raise InputError(f"The bundle {bundle} names a file outside itself: {paths[0]}")


def is_path(value: str) -> bool:
    """Whether text is surely a path on some machine, and not a name such as `owner/model`."""
    path = PureWindowsPath(value)  # it takes either separator
    return bool(path.anchor) or value.startswith(("~", "./")) or ".." in path.parts


def _shortened(config: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """A copy in which each of these keys, if it is set, has only the last part of its path."""
    short, values = copy.deepcopy(dict(config)), dict(leaves(config))
    for key in keys:
        if isinstance(values.get(key), str):
            _set(short, key, last_part(values[key]))
    return short


def _set(config: dict[str, Any], key: str, value: str) -> None:
    *groups, name = key.split(".")
    for group in groups:
        config = config[group]
    config[name] = value

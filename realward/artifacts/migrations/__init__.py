"""Brings what an earlier Realward stored up to date as it is loaded. No file is rewritten.

A step is a function in a `migrate_*.py`, in this folder or in a family's. The files run in the
order of their names. Each step changes its first argument in place, from version N - 1 to N:

- `config_to_vN(config)` gets the `StoredConfig` of a checkpoint, a bundle or a `config.yaml`.
- `weights_to_vN(weights, config)` gets the policy's tensors by name.
- `checkpoint_to_vN(state, config)` gets a checkpoint's whole tree.

The last two see a config that is already up to date.
"""

import contextlib
import copy
import dataclasses
import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor

from realward.artifacts.migrations.stored_config import StoredConfig
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_sim.interfaces import EnvSpec, StateTree, Tensors

__all__ = ["StoredConfig"]

VERSION = 2
CURRENT = {"config_version": VERSION, "weights_version": VERSION}
"""For a bundle's provenance. The two differ once an old bundle's graph is exported again."""
_STEP_FILES = ("artifacts/migrations/migrate_*.py", "families/*/migrate_*.py")


def of_checkpoint(state: StateTree, version: int, path: Path) -> StateTree:
    """Updates, in place, the tree of a checkpoint that was stored in this format version."""
    if version < VERSION:
        with _malformed(path):
            actions = EnvSpec.from_json(state["spec"]).actions
            config = StoredConfig(state["experiment"], actions, "inputs" in state)
            _run("config", version, config)
            _run("weights", version, state["learner"]["policy"], config)
            _run("checkpoint", version, state, config)
    return state


def of_manifest(manifest: Manifest, path: Path) -> Manifest:
    """Returns the manifest of the bundle at `path` with its training config up to date."""
    provenance = {"weights_version": 1, **copy.deepcopy(dict(manifest.provenance))}
    version = checked_version(provenance.get("config_version", 1), path)
    checked_version(provenance["weights_version"], path)
    if isinstance(values := provenance.get("config"), dict):
        with _malformed(path):
            _run("config", version, StoredConfig(values, manifest.commands, "inputs" in provenance))
    return dataclasses.replace(manifest, provenance=provenance | {"config_version": VERSION})


def of_weights(weights: Tensors, manifest: Manifest) -> dict[str, Tensor]:
    """Returns a bundle's weights under today's names, given what `of_manifest` returned."""
    renamed, provenance = dict(weights), manifest.provenance
    config = StoredConfig(provenance["config"], manifest.commands)
    _run("weights", provenance["weights_version"], renamed, config)
    return renamed


def of_config_file(values: Any, path: Path) -> dict[str, Any]:
    """Updates what a run's `config.yaml` holds, and takes out its `format_version`."""
    if not isinstance(values, dict):
        raise InputError(f"{path} has no training config.")
    version = checked_version(values.pop("format_version", 1), path)
    with _malformed(path):
        _run("config", version, StoredConfig(values))
    return values


def checked_version(version: Any, path: Path) -> int:
    """Returns the format version stored in `path`, or refuses one that cannot be read."""
    if type(version) is not int or version < 1:
        raise InputError(f"{path} has no valid format version: it gives {version!r}.")
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than the {VERSION} that this Realward "
            "reads. Upgrade Realward."
        )
    return version


def _run(part: str, version: int, *arguments: Any) -> None:
    for target in range(version + 1, VERSION + 1):
        for module in _step_modules():
            if step := getattr(module, f"{part}_to_v{target}", None):
                step(*arguments)


@functools.cache
def _step_modules() -> list[ModuleType]:
    """Only Realward's own files: nothing that is stored can name a step."""
    root = Path(__file__).parents[2]
    files = [file.relative_to(root) for pattern in _STEP_FILES for file in root.glob(pattern)]
    files.sort(key=lambda file: (file.name, file))
    return [importlib.import_module(".".join(["realward", *f.parent.parts, f.stem])) for f in files]


@contextlib.contextmanager
def _malformed(path: Path) -> Iterator[None]:
    """Steps run before any validation, so a file that Realward did not write may trip one."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not as an earlier Realward wrote it, and cannot be brought up to date "
            f"({type(error).__name__}: {error})."
        ) from error

"""Finds where a run left off, and whether a config is still that run's."""

from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from realward.artifacts import checkpoints, migrations, results, sources
from realward.artifacts.inputs import leaves
from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment
from realward_hardware.errors import InputError
from realward_hardware.user_files import require_file_size
from realward_sim.interfaces import StateTree

CONFIG = "config.yaml"
MAX_CONFIG_BYTES = 2**20
# These do not change what has been learned so far, so a resumed run may set them anew.
RESUME_MAY_CHANGE = (
    *("steps", "threads", "precision", "checkpoint_every", "keep_checkpoints", "eval_episodes"),
    *("nan_guard.burst", "nan_guard.rate"),
    *("teacher.latency", "teacher.device", "teacher.service.*"),
    *("teacher.url", "teacher.key_variable", "teacher.timeout", "teacher.attempts"),
    *("teacher.clip.device", "teacher.clip.service.*"),
    *("teacher.max_tokens", "teacher.request", "teacher.request.*", "algo.recording.assume_zeros"),
)


def last_state(path: Path) -> StateTree:
    """The state to go on from. A run killed before its first checkpoint has only `experiment`."""
    if not path.exists():
        raise InputError(f"resume={path}: there is no such run.")
    if path.is_file() or checkpoints.in_run(path):
        return checkpoints.load(sources.latest_checkpoint(path))
    if not _unfinished(path):
        raise InputError(f"resume={path} has no checkpoint in {checkpoints.FOLDER}/.")
    return {"experiment": _config_in(path)}


def was_interrupted(folder: Path, experiment: Experiment) -> bool:
    """Whether `folder` holds an unfinished run of exactly this experiment."""
    return _unfinished(folder) and _config_in(folder) == experiment.to_json()


def _unfinished(run: Path) -> bool:
    return (run / CONFIG).is_file() and not (run / results.RESULT).exists()


def _config_in(run: Path) -> Any:
    path = run / CONFIG
    require_file_size(path, MAX_CONFIG_BYTES)
    try:
        return migrations.of_config_file(yaml.safe_load(path.read_bytes()), path)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any]
) -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key in which two configs differ, with its value in each."""
    old, new = dict(leaves(first)), dict(leaves(second))
    return ((key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key))


def split_off_places(keys: Keys, inputs: Collection[str]) -> tuple[Keys, list[str]]:
    """The other keys, and the paths given in `moved=` or for any of these `inputs`."""
    names = {"moved", *inputs, *(name.removeprefix("algo.") for name in inputs)}
    places = [key.text for key in keys if key.name in names and key.text]
    return keys.where(lambda key: not (key.name in names and key.text)), places


def require_same_run(before: Experiment, after: Experiment) -> None:
    """Raises InputError if the two differ in a key that a resumed run may not change."""
    for key, old, new in differences(before.to_json(), after.to_json()):
        if key == "device" and old.startswith("cuda") and new.startswith("cuda"):
            continue  # random streams carry over between GPUs, but not to a CPU
        if not any(fnmatchcase(key, pattern) for pattern in RESUME_MAY_CHANGE):
            raise InputError(
                f"A resumed run cannot change {'experiment' if key == 'name' else key} from "
                f"{old!r} to {new!r}. It may change: {', '.join(RESUME_MAY_CHANGE)}."
            )

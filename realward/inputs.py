"""The input files of a run or bundle: named by their content, and kept in it if they are small."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from realward import input_contents
from realward.experiment import Experiment
from realward.folders import write_atomically
from realward.input_contents import Contents, contents_of, marked
from realward_hardware.errors import InputError
from realward_hardware.manifest import KEPT_INPUTS
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Settings
from realward_sim.interfaces.input_paths import InputPath

TRAINING_ONLY = ("algo.", "teacher.")  # no bundle holds these, and only `train` looks for them
NOT_READ_AGAIN = ("init", "sim.resume")  # paths whose files are needed only at the start


class Record(Settings):
    name: Annotated[str, Field(pattern=r"^\.*[^./\\\x00][^/\\\x00]*$")]  # one part of a path
    files: Annotated[dict[str, str], Field(min_length=1)]  # SHA-256 by name
    kept: bool
    place: str | None = None  # where it was last seen; a bundle does not say


@dataclass(frozen=True)
class Input:
    record: Record
    path: Path  # where to read it now; with a `problem`, there is nothing there
    contents: Contents = field(default_factory=dict)
    problem: str = ""


@dataclass(frozen=True)
class Inputs:
    by_key: Mapping[str, Input] = field(default_factory=dict)
    unused: tuple[str, ...] = ()  # of the `moved` paths, those that hold none of the inputs

    @classmethod
    def find(
        cls,
        records: Any,
        experiment: Experiment,
        holder: Path,
        moved: Sequence[str] = (),
        training: bool = False,
    ) -> "Inputs":
        """Looks for each stored record's content in `holder`, in `moved`, and where it was."""
        markers = {key: marker for key, _, marker in marked(experiment)}
        found, used = {}, set[str]()
        for key, record in _checked(records, markers, holder).items():
            if training or not key.startswith(TRAINING_ONLY):
                places = {text: _moved_to(text, record, markers[key]) for text in moved}
                used.update(text for text, place in places.items() if place)
                if place := next(filter(None, places.values()), None):
                    record = record.model_copy(update={"place": str(place)})
                found[key] = _locate(key, record, markers[key], holder)
        return cls(found, tuple(text for text in moved if text not in used))

    def completed(self, experiment: Experiment, training: bool = False) -> "Inputs":
        """With a record of each file that has none yet, as it is now."""
        found = dict(self.by_key)
        for key, value, marker in marked(experiment):
            if key in found or (key.startswith(TRAINING_ONLY) and not training):
                continue
            path = user_path(value).absolute()
            name = last_part(value)
            if contents := contents_of(path, name, marker):
                files = {file: input_contents.sha256_of(held) for file, held in contents.items()}
                kept = input_contents.size_of(contents) <= marker.max_kept_bytes
                record = Record(name=name, files=files, kept=kept, place=str(path))
                found[key] = Input(record, path, contents)
        return Inputs(found)

    def any_changed(self, experiment: Experiment) -> bool:
        """Whether a kept input of the task or robot differs now, at the path that is in use."""
        return any(
            _compare(found.path, found.record, marker)[1]
            for key, _, marker in marked(experiment)
            if (found := self.by_key.get(key))
            if found.record.kept and not key.startswith(TRAINING_ONLY)
        )

    def applied(self, experiment: Experiment) -> Experiment:
        """The experiment with each input's present path."""
        for key, found in self.by_key.items():
            experiment = input_contents.with_value(experiment, key, str(found.path))
        return experiment

    def require(self, *configs: Mapping[str, Any]) -> None:
        """Refuses if any of these configs names an input that has changed or is missing."""
        values = [value for config in configs for _, value in leaves(config)]
        lost = [i.problem for i in self.by_key.values() if i.problem and str(i.path) in values]
        if lost:
            raise InputError("\n".join(lost))

    def require_all_used(self) -> None:
        if self.unused:
            named = [f"{key} ({found.record.name})" for key, found in self.by_key.items()]
            raise InputError(
                f"{self.unused[0]} does not hold what the policy was trained with. Its inputs "
                f"that are read here: {', '.join(named) or 'none'}."
            )

    def keep_in(self, holder: Path) -> None:
        for key, found in self.by_key.items():
            for name, content in found.contents.items() if found.record.kept else ():
                target = holder.absolute() / KEPT_INPUTS / key / name
                if content != target:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    held = content if isinstance(content, bytes) else content.read_bytes()
                    write_atomically(target, held)

    def to_json(self, places: bool = True) -> dict[str, Any]:
        left_out = set() if places else {"place"}
        return {
            key: found.record.model_dump(exclude=left_out) for key, found in self.by_key.items()
        }

    def without_paths(self, config: Mapping[str, Any], experiment: Experiment) -> dict[str, Any]:
        """The experiment's stored config, with only the last part of each path."""
        keys = {
            key for key, value, _ in marked(experiment) if is_path(value) or key.startswith("algo.")
        }
        short = shortened(config, [*keys, *NOT_READ_AGAIN])
        for key, found in self.by_key.items():
            _set(short, key, found.record.name)
        return short


def require_no_paths(
    config: Mapping[str, Any], records: Any, experiment: Experiment, bundle: Path
) -> None:
    """A bundle that lists its inputs may name nothing outside itself."""
    values, keys = dict(leaves(config)), [key for key, _, _ in marked(experiment)]
    paths = [values[key] for key in keys if is_path(values.get(key, ""))]
    paths += [record.place for record in _checked(records, keys, bundle).values() if record.place]
    if paths:
        raise InputError(f"The bundle {bundle} names a file outside itself: {paths[0]}")


def _checked(records: Any, keys: Iterable[str], holder: Path) -> dict[str, Record]:
    try:
        checked = TypeAdapter(dict[str, Record]).validate_python(records)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{holder} lists its inputs wrongly: {where}: {first['msg']}.") from None
    if unknown := checked.keys() - set(keys):
        raise InputError(f"{holder} lists the input {min(unknown)!r}, which names no file.")
    return checked


def _compare(path: Path, record: Record, marker: InputPath) -> tuple[Contents, str]:
    """What is at `path`, and how it differs from the record."""
    try:
        contents = contents_of(path, record.name, marker)
        if not contents:
            return {}, "it is missing"
        return contents, input_contents.difference(contents, record.files)
    except (InputError, OSError) as error:
        return {}, f"it cannot be read ({error})"


def _moved_to(text: str, record: Record, marker: InputPath) -> Path | None:
    """`text` may name the input, or the folder that it lies in."""
    path = user_path(text).absolute()
    return next((p for p in (path / record.name, path) if not _compare(p, record, marker)[1]), None)


def _locate(key: str, record: Record, marker: InputPath, holder: Path) -> Input:
    folder, tried = holder.absolute() / KEPT_INPUTS / key, []
    places = []
    if record.kept:
        places.append((folder / record.name, dataclasses.replace(marker, pack=None)))
    if record.place:
        places.append((Path(record.place), marker))
    for path, reader in places:
        contents, difference = _compare(path, record, reader)
        if not difference:
            return Input(record, path, contents)
        tried.append(f"At {path}, {difference}.")
    problem = [
        f"{key} was {record.name} in training, and that is not to be found.",
        *(tried or ["It was too large to keep in the bundle."]),
        "Say where the original is with moved=PATH.",
    ]
    return Input(record, folder / "not found" / record.name, problem=" ".join(problem))


def is_path(value: str) -> bool:
    """Whether it is surely a path of some machine, and no name such as a hub's `owner/model`."""
    path = PureWindowsPath(value)  # it takes either separator
    return bool(path.anchor) or value.startswith(("~", "./")) or ".." in path.parts


def last_part(value: str) -> str:
    name = PurePath(value).name
    return name if name.strip(".~") else user_path(value).resolve().name or "root"


def shortened(config: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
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


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value

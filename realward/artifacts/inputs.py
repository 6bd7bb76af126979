"""The input files of a run or bundle: named by their content, and kept in it if they are small."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from realward.artifacts import input_contents
from realward.artifacts.folders import write_atomically
from realward.artifacts.input_contents import Contents, contents_of, marked
from realward.experiment.settings import Experiment
from realward_hardware.errors import InputError
from realward_hardware.manifest import KEPT_INPUTS
from realward_hardware.user_files import user_path
from realward_sim.interfaces import EnvSpec, Settings
from realward_sim.interfaces.input_paths import ORIGINALS, InputPath

TRAINING_ONLY = ("algo.", "teacher.")  # no bundle holds these, and only `train` looks for them


def _one_part(name: str) -> str:
    if not name.strip(".") or set(name) & set("/\\\0"):
        raise ValueError("it should be a file's name, with no folder")
    return name


class Record(Settings):
    """What a run or bundle stores about one input file or folder."""

    name: Annotated[str, AfterValidator(_one_part)]
    files: Annotated[dict[str, str], Field(min_length=1)]  # SHA-256 by name
    kept: bool
    place: str | None = None  # where it was last seen; a bundle does not say


@dataclass(frozen=True)
class Input:
    """A recorded input, with where it is now or why it cannot be read."""

    record: Record
    path: Path  # where to read it now; with a `problem`, there is nothing there
    contents: Contents = field(default_factory=dict)
    problem: str = ""


@dataclass(frozen=True)
class Inputs:
    """The input files of an experiment, by the config key that names each."""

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
        """Looks for each record's content in the run or bundle, in `moved`, and where it was.

        If `records` is None, there is no content to go by, so a path in `moved` matches by name.
        """
        if records is None:
            return cls._by_name(experiment, moved)
        markers = {key: marker for key, _, marker in marked(experiment)}
        found, used = {}, set[str]()
        for key, record in checked_records(records, markers, holder).items():
            if training or not key.startswith(TRAINING_ONLY):
                places = {text: _moved_to(text, record, markers[key]) for text in moved}
                used.update(text for text, place in places.items() if place)
                if place := next(filter(None, places.values()), None):
                    record = record.model_copy(update={"place": str(place)})
                found[key] = _locate(key, record, markers[key], holder)
        return cls(found, tuple(text for text in moved if text not in used))

    @classmethod
    def _by_name(cls, experiment: Experiment, moved: Sequence[str]) -> "Inputs":
        places = {last_part(text): text for text in moved}
        found = {
            key: recorded
            for key, value, marker in marked(experiment)
            if last_part(value) in places
            if (recorded := _recorded(places[last_part(value)], marker))
        }
        used = {places[each.record.name] for each in found.values()}
        return cls(found, tuple(text for text in moved if text not in used))

    def completed(self, experiment: Experiment, training: bool = False) -> "Inputs":
        """Returns these inputs, and a record of each other file that the experiment names."""
        found = dict(self.by_key)
        for key, value, marker in marked(experiment):
            if key in found or (key.startswith(TRAINING_ONLY) and not training):
                continue
            if recorded := _recorded(value, marker):
                found[key] = recorded
        return Inputs(found)

    def unchecked(self, experiment: Experiment, training: bool = False) -> list[str]:
        """Lists, as `key=path`, the files that the experiment names and that have no record."""
        return [
            f"{key}={value}"
            for key, value, _ in marked(experiment)
            if key not in self.by_key and (training or not key.startswith(TRAINING_ONLY))
            if os.path.exists(user_path(value))  # noqa: PTH110 (it never raises, whatever the text)
        ]

    def any_changed(self, experiment: Experiment) -> bool:
        """Whether a kept input of the task or robot differs now, at the path that is in use."""
        return any(
            _compare(found.path, found.record, marker)[1]
            for key, _, marker in marked(experiment)
            if (found := self.by_key.get(key))
            if found.record.kept and not key.startswith(TRAINING_ONLY)
        )

    def applied(self, experiment: Experiment) -> Experiment:
        """Returns the experiment with each input's present path."""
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
        """Refuses a `moved=` path that holds none of the inputs."""
        if self.unused:
            named = [f"{key} ({found.record.name})" for key, found in self.by_key.items()]
            listed = f" Its inputs are: {', '.join(named)}." if named else ""
            raise InputError(
                f"{self.unused[0]} does not hold an input that the policy was trained with, and "
                f"that this command reads.{listed}"
            )

    def keep_in(self, holder: Path) -> None:
        """Copies the inputs that are small enough into a run's or bundle's `inputs/`."""
        for key, found in self.by_key.items():
            for name, content in found.contents.items() if found.record.kept else ():
                target = holder.absolute() / KEPT_INPUTS / key / name
                if content != target:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    held = content if isinstance(content, bytes) else content.read_bytes()
                    write_atomically(target, held)

    def to_json(self, places: bool = True) -> dict[str, Any]:
        """Returns the records to store, with or without the places where the files were."""
        left_out = set() if places else {"place"}
        return {
            key: found.record.model_dump(exclude=left_out) for key, found in self.by_key.items()
        }


def require_same_actions(trained: EnvSpec, now: EnvSpec, unchecked: Sequence[str]) -> None:
    """Refuses a robot whose joints, limits or gains show that an `unchecked` input has changed."""
    if unchecked and trained.actions != now.actions:
        raise InputError(
            "The robot's joints, limits or gains are not those of training. Has "
            f"{' or '.join(unchecked)} changed? Say where the original is with moved=PATH."
        )


def checked_records(records: Any, keys: Iterable[str], holder: Path) -> dict[str, Record]:
    """Validates the stored records of `holder`, each of which must be for one of `keys`."""
    try:
        checked = TypeAdapter(dict[str, Record]).validate_python(records)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{holder} lists its inputs wrongly: {where}: {first['msg']}.") from None
    if unknown := checked.keys() - set(keys):
        raise InputError(f"{holder} lists the input {min(unknown)!r}, which names no file.")
    return checked


def _recorded(text: str, marker: InputPath) -> Input | None:
    """What is at this path now, or None if it is only a name."""
    path, name = user_path(text).absolute(), last_part(text)
    if not (contents := contents_of(path, name, marker)):
        return None
    files = {file: input_contents.sha256_of(held) for file, held in contents.items()}
    kept = input_contents.size_of(contents) <= marker.max_kept_bytes
    return Input(Record(name=name, files=files, kept=kept, place=str(path)), path, contents)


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
            ORIGINALS[path] = Path(record.place or path)
            return Input(record, path, contents)
        tried.append(f"At {path}, {difference}.")
    problem = [
        f"{key} was {record.name} in training, and that is not to be found.",
        *(tried or ["It was too large to keep in the bundle."]),
        "Say where the original is with moved=PATH.",
    ]
    return Input(record, folder / "not found" / record.name, problem=" ".join(problem))


def last_part(value: str) -> str:
    """Returns the name of the file or folder at a path, even if that is `.` or `~`."""
    name = PurePath(value).name
    return name if name.strip(".~") else user_path(value).resolve().name or "root"


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each value of a nested config with its dotted key."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value

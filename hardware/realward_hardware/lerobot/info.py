"""`meta/info.json`: a dataset's version, rate and features, and where its files lie."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from realward_hardware.errors import InputError
from realward_hardware.lerobot.files import read_object, reading

INFO, STATS, TASKS = "meta/info.json", "meta/stats.json", "meta/tasks.parquet"
VERSIONS = ("v2.0", "v2.1", "v3.0")
STATE, ACTION, CAMERA_PREFIX = "observation.state", "action", "observation.images."
MAX_EPISODES, MAX_EPISODE_FRAMES, MAX_FRAMES = 100_000, 108_000, 20_000_000
_FIELD = re.compile(r"\{(\w+)(?::(0\dd))?\}")  # str.format would also reach into attributes
_NUMBER = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")


@dataclass(frozen=True)
class Feature:
    """The dtype and shape of one column or camera of a dataset."""

    dtype: str  # a NumPy name, "video" or "image"
    shape: tuple[int, ...]
    names: tuple[str, ...] = ()  # of the elements of a vector

    @property
    def is_camera(self) -> bool:
        """Whether it holds images, as video or as files in the table."""
        return self.dtype in ("video", "image")

    @property
    def is_numeric(self) -> bool:
        """Whether it holds booleans, integers or floats."""
        return bool(_NUMBER.fullmatch(self.dtype))

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Feature":
        """Parse an entry of `features` in `info.json`."""
        dtype, shape, names = data["dtype"], tuple(map(int, data["shape"])), data.get("names")
        if isinstance(names, dict) and len(names) == 1:  # older sets: {"motors": [...]}
            (names,) = names.values()
        named = isinstance(names, list) and shape == (len(names),)
        return cls(str(dtype), shape, tuple(map(str, names)) if named and names else ())


@dataclass(frozen=True)
class Info:
    """The validated contents of a dataset's `meta/info.json`."""

    folder: Path
    version: str
    fps: float
    episodes: int
    frames: int
    chunk_size: int
    features: dict[str, Feature]
    values: dict[str, Any]  # the whole file

    @classmethod
    def read(cls, folder: Path) -> "Info":
        """Read the info of the dataset in `folder`."""
        if not (folder / INFO).is_file():
            raise InputError(f"{folder} is not a LeRobot dataset: it has no {INFO}.")
        return cls.of(folder, read_object(folder / INFO))

    @classmethod
    def of(cls, folder: Path, values: dict[str, Any]) -> "Info":
        """Validate the parsed `values` of an `info.json`."""
        with reading(folder / INFO):
            if (version := values["codebase_version"]) not in VERSIONS:
                raise InputError(
                    f"{folder} has LeRobot's format {version!r}. "
                    f"Realward reads {', '.join(VERSIONS)}."
                )
            fps, chunk_size = float(values["fps"]), whole_number(values, "chunks_size")
            if not (1 <= fps <= 1000 and chunk_size):
                raise ValueError(f"fps is {fps:g} and chunks_size is {chunk_size}")
            episodes, frames = (
                whole_number(values, "total_episodes"),
                whole_number(values, "total_frames"),
            )
            features = {key: Feature.from_json(data) for key, data in values["features"].items()}
        require_size(folder, episodes, frames)
        return cls(folder, version, fps, episodes, frames, chunk_size, features, values)

    def keys(self, dtype: str) -> list[str]:
        """The keys of the features that have this dtype."""
        return [key for key, feature in self.features.items() if feature.dtype == dtype]

    def path(self, template: str, **fields: int | str) -> Path:
        """Fill in the template `data_path` or `video_path`, refusing a path out of the folder.

        Links are followed, since the Hub's cache is made of them.
        """
        with reading(self.folder / INFO):
            name = _FIELD.sub(lambda m: format(fields[m[1]], m[2] or ""), self.values[template])
        relative = PureWindowsPath(name)  # which knows both kinds of slash, and drives
        if relative.anchor or ".." in relative.parts or "\0" in name or len(name) > 255:
            raise InputError(
                f"The {template} of {self.folder / INFO} gives {name[:255]!r}, "
                "which is not a path inside the dataset's folder."
            )
        return self.folder.joinpath(*relative.parts)


def require_size(folder: Path, episodes: int, frames: int) -> None:
    """Raise InputError if a dataset has too many episodes or frames."""
    if episodes > MAX_EPISODES or frames > MAX_FRAMES:
        raise InputError(
            f"{folder} is too large, with {episodes} episodes and {frames} frames. "
            f"The limits are {MAX_EPISODES} and {MAX_FRAMES}."
        )


def whole_number(values: Mapping[str, Any], key: str) -> int:
    """`values[key]` as a count or an index. Tools that merge datasets leave some as floats."""
    if type(value := values[key]) not in (int, float) or value < 0 or value % 1:
        raise ValueError(f"{key} is {value!r}, and should be a whole number, 0 or more")
    return int(value)

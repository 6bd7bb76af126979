"""Reads a LeRobot dataset of any robot, in format v2.0, v2.1 or v3.0."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, suggest
from realward_hardware.lerobot.contents import Episode, read_episodes, read_tasks
from realward_hardware.lerobot.files import read_table, reading, require_file
from realward_hardware.lerobot.images import count_frames, decode_clip, decode_image
from realward_hardware.lerobot.info import Feature, Info
from realward_hardware.lerobot.statistics import read_stats
from realward_hardware.perception.images import central_square
from realward_hardware.user_files import user_path

MAX_IMAGE_BYTES = 2**31  # of one camera's episode, at the wanted size
_BOOKKEEPING = ("episode_index", "frame_index", "timestamp", "task_index")
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


class Dataset:
    """A LeRobot dataset, opened for reading.

    Opening checks that every episode has its rows, tasks, statistics and long enough videos. Damage
    inside a video shows only when it is decoded.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = user_path(str(folder))
        self.info = Info.read(self.folder)
        self.episodes = read_episodes(self.info)
        if not self.episodes:
            raise InputError(f"The dataset {self.folder} has no episodes.")
        self.tasks = read_tasks(self.info)
        self.stats = read_stats(self.info, self.episodes)
        self._tables: dict[tuple[str, ...], tuple[Path, pa.Table]] = {}
        for episode in self.episodes:
            self._check_rows(episode)
        declared = [key for key, feature in self.info.features.items() if feature.is_camera]
        self.cameras = [key for key in declared if self._has_images(key)]
        # A camera that was declared but never recorded matters only if it is wanted, or alone.
        for key in self.cameras or declared:
            self._check_videos(key)

    def values(self, episode: Episode, key: str) -> Array:
        """An episode's numeric feature as (length, *shape), or (length,) for a shape of (1,)."""
        numeric = [name for name, feature in self.info.features.items() if feature.is_numeric]
        if key not in numeric:
            raise InputError(f"{self.folder} has no numbers for {key!r}. {suggest(key, numeric)}")
        with reading(episode.table):
            return _as_array(self._rows(episode, key), key, self.info.features[key])

    def task_texts(self, episode: Episode) -> list[str]:
        """An episode's distinct tasks, in the order in which they first occur."""
        indices = self._rows(episode, *_BOOKKEEPING)["task_index"].to_pylist()
        return [self.tasks[index] for index in dict.fromkeys(indices)]

    def images(self, episode: Episode, key: str, pixels: int | None = None) -> Array:
        """An episode's (length, height, width, 3) RGB; with `pixels`, central squares that size."""
        stack = np.empty(0, np.uint8)
        for row, image in enumerate(self.each_image(episode, key)):
            sized = image if pixels is None else central_square(image, pixels)
            if not row:
                if episode.length * sized.size > MAX_IMAGE_BYTES:
                    raise InputError(
                        f"Episode {episode.index} of {key} would take over the limit of "
                        f"{MAX_IMAGE_BYTES >> 30} GiB. Read it at a smaller size."
                    )
                stack = np.empty((episode.length, *sized.shape), np.uint8)
            if sized.shape != stack.shape[1:]:
                raise InputError(f"{key} changes size in episode {episode.index} of {self.folder}.")
            stack[row] = sized
        return stack

    def each_image(self, episode: Episode, key: str) -> Iterator[Array]:
        """Decode an episode's RGB images one at a time."""
        self.require_camera(key)
        if key in episode.clips:
            yield from decode_clip(episode.clips[key], episode.length, self.info.fps)
            return
        with reading(episode.table):
            for cell in self._rows(episode, key)[key]:
                yield decode_image((cell.as_py() or {}).get("bytes") or b"")

    def require_camera(self, key: str) -> None:
        """Raise InputError unless `key` is a camera that has images."""
        if key in self.cameras:
            return
        if key in self.info.keys("video"):
            require_file(self.episodes[0].clips[key].path)
        if feature := self.info.features.get(key):
            raise InputError(f"{key} in {self.folder} is {feature.dtype!r}, not video or image.")
        others = suggest(key, self.cameras) if self.cameras else "It has none at all."
        raise InputError(f"{self.folder} has no camera {key!r}. {others}")

    def _rows(self, episode: Episode, *keys: str) -> pa.Table:
        """An episode's rows. The last table is cached, as consecutive episodes share a file."""
        if keys not in self._tables or self._tables[keys][0] != episode.table:
            self._tables[keys] = episode.table, read_table(episode.table, {"episode_index", *keys})
        table = self._tables[keys][1]
        with reading(episode.table):
            return table.filter(pc.equal(table["episode_index"], episode.index))

    def _check_rows(self, episode: Episode) -> None:
        rows = self._rows(episode, *_BOOKKEEPING)
        where = f"Episode {episode.index} in {episode.table}"
        if len(rows) != episode.length:
            raise InputError(
                f"{where} {'is missing' if len(rows) < episode.length else 'has extra'} frames: "
                f"it has {len(rows)} rows, and should have {episode.length}."
            )
        with reading(episode.table):
            steps = [np.diff(rows["timestamp"].to_numpy().astype(np.float64)) * self.info.fps]
            if "frame_index" in rows.column_names:
                steps.append(np.diff(rows["frame_index"].to_numpy()))
            even = (np.abs(np.array(steps) - 1) < 0.5).all(axis=0)
            unknown = set(rows["task_index"].to_pylist()) - self.tasks.keys()
        if not even.all():
            raise InputError(
                f"{where} is missing frames, or has them out of order: row {even.argmin() + 1} "
                f"is not one step of {self.info.fps:g} Hz after the row before."
            )
        if unknown:
            raise InputError(f"{where} has the task_index {unknown.pop()}, which has no text.")

    def _has_images(self, key: str) -> bool:
        return any(key not in e.clips or e.clips[key].path.exists() for e in self.episodes)

    def _check_videos(self, key: str) -> None:
        needed: dict[Path, int] = {}
        for episode in self.episodes:
            if clip := episode.clips.get(key):
                end = round(clip.start * self.info.fps) + episode.length
                needed[clip.path] = max(needed.get(clip.path, 0), end)
        for path, end in needed.items():
            if (count := count_frames(path, self.info.fps)) < end:
                raise InputError(f"{path} is missing frames: it has {count}, and needs {end}.")


def _as_array(rows: pa.Table, key: str, feature: Feature) -> Array:
    column, shape = rows[key].combine_chunks(), () if feature.shape == (1,) else feature.shape
    if isinstance(column, pa.ExtensionArray):  # while Hugging Face's `datasets` is imported
        column = column.storage
    sizes = iter(feature.shape)
    while isinstance(column, _LISTS) and not column.null_count:
        if pc.unique(pc.list_value_length(column)).to_pylist() != [next(sizes, None)]:
            raise ValueError(f"not every row of {key} has the shape {feature.shape}")
        column = column.flatten()
    if column.null_count:
        raise ValueError(f"{key} has empty cells")
    return column.to_numpy(zero_copy_only=False).astype(feature.dtype).reshape(len(rows), *shape)

"""Writes a LeRobot dataset in format v3.0, a frame at a time."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError, RealwardError
from realward_hardware.lerobot import statistics, tables
from realward_hardware.lerobot.contents import (
    EPISODES,
    episode_tables,
    read_episode_rows,
    read_episodes,
)
from realward_hardware.lerobot.files import reading, write_object
from realward_hardware.lerobot.images import VideoFile, encode_png
from realward_hardware.lerobot.info import (
    INFO,
    MAX_EPISODE_FRAMES,
    STATS,
    TASKS,
    Feature,
    Info,
    require_size,
    whole_number,
)
from realward_hardware.lerobot.reader import Dataset
from realward_hardware.lerobot.staging import Staging
from realward_hardware.lerobot.writable import (
    checked_value,
    codec_of,
    require_same_layout,
    require_task,
    require_writable,
)
from realward_hardware.user_files import user_path

MAX_IMAGE_BYTES = 2**30  # of one episode's PNG files, which wait in memory


class DatasetWriter:
    """Writes a LeRobot dataset: `add` each frame of an episode, then `keep` or `discard` it.

    Each episode gets files of its own, so the dataset is valid after every `keep`, and no file that
    holds earlier frames is rewritten.
    """

    def __init__(
        self,
        folder: str | Path,
        features: Mapping[str, Feature],
        fps: int,
        robot_type: str | None = None,
        append: bool = False,
    ) -> None:
        self.folder, self._features = user_path(str(folder)), dict(features)
        for key, feature in features.items():
            require_writable(key, feature)
        self._info = Info.of(self.folder, tables.empty_info(features, fps, robot_type, "h264"))
        self._tasks: list[str] = []
        self._numbers: dict[str, list[Array]] = {}  # of all episodes, for exact quantiles
        self._stats: dict[str, statistics.Stats] = {}
        self._latest: dict[str, Any] = {}  # the last episode's row
        self._schema: pa.Schema | None = None  # of those rows
        self._begin()
        self._closed = False
        with self._writing(InputError):
            self._staging = Staging(self.folder)
        try:
            with self._writing(InputError):
                self._open(append)
        except BaseException:
            self._staging.close()
            raise

    def __enter__(self) -> "DatasetWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def episodes(self) -> int:
        """The number of episodes in the dataset."""
        return self._info.episodes

    def add(self, frame: Values) -> None:
        """Add one value for every feature. A refused frame leaves the episode as it was."""
        if frame.keys() != self._features.keys():
            raise InputError(f"A frame has {sorted(frame)}, not {sorted(self._features)}.")
        values = {key: checked_value(key, self._features[key], frame[key]) for key in frame}
        if self.length >= MAX_EPISODE_FRAMES or self._image_bytes > MAX_IMAGE_BYTES:
            raise InputError(
                f"An episode is limited to {MAX_EPISODE_FRAMES} frames, and to "
                f"{MAX_IMAGE_BYTES >> 30} GiB of images that are not video."
            )
        with self._writing(), self._discard_on_error():
            for key, value in values.items():
                if self._features[key].is_camera:
                    self._add_image(key, value)
                else:
                    self._cells[key].append(value)
        self.length += 1

    def keep(self, task: str, extra_files: Mapping[str, dict[str, Any]] | None = None) -> int:
        """Save the current episode, with any JSON `extra_files` by path, and return its index."""
        require_task(task)
        if not self.length:
            raise InputError("An episode needs at least one frame.")
        require_size(self.folder, self.episodes + 1, self._info.frames + self.length)
        with self._writing(), self._discard_on_error():
            while self._videos:
                self._videos.popitem()[1].close()
            for name, values in (extra_files or {}).items():
                write_object(self._staging.place(self.folder / name), values)
            self._write_episode(task)
        self._begin()
        return self.episodes - 1

    def discard(self) -> None:
        """Drop the current episode."""
        for video in self._videos.values():
            with suppress(OSError, av.FFmpegError):
                video.close()
        self._begin()
        with self._writing():
            self._staging.recover()

    def close(self) -> None:
        """Release the dataset, dropping an episode that was not kept."""
        if not self._closed:
            with closing(self._staging):
                self.discard()
        self._closed = True

    def _begin(self) -> None:
        self.length = self._image_bytes = 0
        self._videos: dict[str, VideoFile] = {}
        self._cells: dict[str, list[Any]] = {key: [] for key in self._features}
        cameras = (key for key, feature in self._features.items() if feature.is_camera)
        self._colours = {key: statistics.ColourCounts() for key in cameras}

    @contextmanager
    def _writing(self, failure: type[RealwardError] = RealwardError) -> Iterator[None]:
        if self._closed:
            raise ValueError("the writer is closed")
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise failure(
                f"The dataset {self.folder} cannot be written: {error}. Kept episodes are safe."
            ) from None

    @contextmanager
    def _discard_on_error(self) -> Iterator[None]:
        """Drop the episode after a failure halfway, as its videos and columns would disagree."""
        try:
            yield
        except BaseException:
            self.discard()
            raise

    def _open(self, append: bool) -> None:
        if (self.folder / INFO).exists() or not _in_use(self.folder):
            self._staging.recover()
        if not _in_use(self.folder) or _never_written(self.folder):
            write_object(self._staging.place(self.folder / INFO), self._info.values)
            self._staging.commit()
            return
        if not append:
            raise InputError(f"{self.folder} is not empty. Choose another folder, or append to it.")
        wanted, self._info = self._info, Info.read(self.folder)
        require_same_layout(self._info, wanted)
        if not episode_tables(self._info) and not self.episodes:
            return
        dataset = Dataset(self.folder)
        for key in self._colours:
            dataset.require_camera(key)
            if not {"count", *statistics.MOMENTS} <= dataset.stats.get(key, {}).keys():
                raise InputError(f"{self.folder / STATS} is missing the statistics of {key}.")
        self._tasks, self._stats = list(dataset.tasks.values()), dataset.stats
        for key in self._info.features.keys() - self._colours.keys():
            self._numbers[key] = [dataset.values(episode, key) for episode in dataset.episodes]
        counted: dict[str, tuple[Any, int]] = {
            "episodes": ([episode.index for episode in dataset.episodes], self.episodes),
            "frames": (np.concatenate(self._numbers["index"]), self._info.frames),
            "tasks": (list(dataset.tasks), len(self._tasks)),
        }
        for what, (indices, count) in counted.items():
            if not np.array_equal(indices, np.arange(count)):
                raise InputError(f"The {what} of {self.folder} are not numbered 0 to {count - 1}.")
        self._latest = max(read_episode_rows(self._info), key=lambda row: row["episode_index"])
        # After a conversion, the last episode may lie in the file after the one that it names.
        used = {episode.table for episode in read_episodes(self._info)}
        while self._info.path("data_path", **(place := self._next("data"))) in used:
            self._latest |= {f"data/{name}": number for name, number in place.items()}
        self._schema = pq.read_schema(episode_tables(self._info)[0]).remove_metadata()

    def _add_image(self, key: str, image: Array) -> None:
        self._colours[key].add(image)
        if self._features[key].dtype == "image":
            self._cells[key].append(encode_png(image))
            self._image_bytes += len(self._cells[key][-1])
            return
        if key not in self._videos:
            path = self._info.path("video_path", video_key=key, **self._next(f"videos/{key}"))
            height, width, _ = image.shape
            codec, fps = codec_of(self._info, key), round(self._info.fps)
            self._videos[key] = VideoFile(self._new(path), codec, fps, height, width)
        self._videos[key].add(image)

    def _next(self, kind: str) -> dict[str, int]:
        """The chunk and file numbers of the next data, video or episode file."""
        if not self._latest:
            return {"chunk_index": 0, "file_index": 0}
        with reading(self.folder / EPISODES):
            chunk, file = (
                whole_number(self._latest, f"{kind}/{n}_index") for n in ("chunk", "file")
            )
        full = file + 1 >= self._info.chunk_size
        return {"chunk_index": chunk + full, "file_index": 0 if full else file + 1}

    def _new(self, path: Path) -> Path:
        if path.exists():
            raise InputError(f"{path} is in the way, and no episode lists it. Move it elsewhere.")
        return self._staging.place(path)

    def _write_episode(self, task: str) -> None:
        info, frames = self._info, np.arange(self.length)
        tasks = self._tasks if task in self._tasks else [*self._tasks, task]
        numbers = {k: np.stack(cells) for k, cells in self._cells.items() if k not in self._colours}
        numbers |= {
            "timestamp": (frames / info.fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full_like(frames, info.episodes),
            "index": frames + info.frames,
            "task_index": np.full_like(frames, tasks.index(task)),
        }
        columns = {key: tables.number_column(values) for key, values in numbers.items()}
        columns |= {key: tables.image_column(self._cells[key]) for key in info.keys("image")}
        table = pa.table({key: columns[key] for key in info.features if key in columns})
        pq.write_table(table, self._new(info.path("data_path", **self._next("data"))))

        own = {key: statistics.of_values(values) for key, values in numbers.items()}
        own |= {key: counts.stats() for key, counts in self._colours.items()}
        row = self._write_row(task, own)
        history = {key: [*self._numbers.get(key, []), values] for key, values in numbers.items()}
        stats = {key: statistics.of_values(np.concatenate(parts)) for key, parts in history.items()}
        for key in self._colours:
            earlier = [self._stats[key]] if self._stats else []
            stats[key] = statistics.pooled([*earlier, own[key]])
        listed = {key: {n: v.tolist() for n, v in each.items()} for key, each in stats.items()}
        totals = info.values | {
            "total_episodes": info.episodes + 1,
            "total_frames": info.frames + self.length,
            "total_tasks": len(tasks),
            "splits": {"train": f"0:{info.episodes + 1}"},
        }
        pq.write_table(tables.task_table(tasks), self._staging.place(self.folder / TASKS))
        write_object(self._staging.place(self.folder / STATS), listed)
        write_object(self._staging.place(self.folder / INFO), totals)
        self._staging.commit()
        self._info, self._latest, self._tasks = Info.of(self.folder, totals), row, tasks
        self._numbers, self._stats = history, stats

    def _write_row(self, task: str, stats: dict[str, statistics.Stats]) -> dict[str, Any]:
        info, videos = self._info, [f"videos/{key}" for key in self._info.keys("video")]
        row: dict[str, Any] = {"episode_index": info.episodes, "tasks": [task]}
        row |= {"length": self.length, "dataset_from_index": info.frames}
        row["dataset_to_index"] = info.frames + self.length
        for kind in ("data", *videos, EPISODES):
            row |= {f"{kind}/{name}": number for name, number in self._next(kind).items()}
        for kind in videos:
            row |= {f"{kind}/from_timestamp": 0.0, f"{kind}/to_timestamp": self.length / info.fps}
        for key, each in stats.items():
            row |= {f"stats/{key}/{name}": value.tolist() for name, value in each.items()}
        name = f"{tables.NUMBERED_FILE}.parquet".format(**self._next(EPISODES))
        table = pa.Table.from_pylist([row], self._schema)  # LeRobot needs one schema throughout
        path = self._new(self.folder / EPISODES / name)
        pq.write_table(table, path, write_statistics=False, use_dictionary=False)
        return row


def _never_written(folder: Path) -> bool:
    """Whether the folder holds only an empty dataset's info, as a failed start leaves it."""
    files = (p for p in folder.rglob("*") if p.is_file() and not p.name.startswith("."))
    return list(itertools.islice(files, 2)) == [folder / INFO] and not Info.read(folder).episodes


def _in_use(folder: Path) -> bool:
    return any(not path.name.startswith(".") for path in folder.iterdir())

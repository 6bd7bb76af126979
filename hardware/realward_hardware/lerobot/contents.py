"""The lists of a dataset's episodes and tasks, in one form for every version of the format."""

import contextlib
import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from realward_hardware.errors import InputError
from realward_hardware.lerobot.files import read_lines, read_table, reading
from realward_hardware.lerobot.info import (
    MAX_EPISODE_FRAMES,
    TASKS,
    Info,
    require_size,
    whole_number,
)

EPISODES = "meta/episodes"
PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Clip:
    """Where an episode's video begins: a file, and a time in it."""

    path: Path
    start: float  # s into the file


@dataclass(frozen=True)
class Episode:
    """One episode's length, and the files that hold its rows and videos."""

    index: int
    length: int  # frames
    table: Path
    clips: dict[str, Clip]  # by feature key


def read_episodes(info: Info) -> list[Episode]:
    """The validated episodes, in order. After a crash, there may be one more than `info` counts."""
    if info.version == "v3.0":
        source = info.folder / EPISODES
        with reading(source):
            episodes = [_packed_episode(info, row) for row in read_episode_rows(info)]
    else:
        source = info.folder / f"{EPISODES}.jsonl"
        with reading(source):
            episodes = [_single_episode(info, row) for row in read_lines(source)]
    episodes.sort(key=lambda episode: episode.index)
    require_size(info.folder, len(episodes), sum(episode.length for episode in episodes))
    if len({episode.index for episode in episodes}) < len(episodes):
        raise InputError(f"{source} lists an episode twice.")
    for episode in episodes:
        if not 1 <= episode.length <= MAX_EPISODE_FRAMES:
            raise InputError(
                f"Episode {episode.index} of {info.folder} has {episode.length} frames. "
                f"It should have 1 to {MAX_EPISODE_FRAMES}."
            )
    frames = sum(episode.length for episode in episodes)
    if len(episodes) < info.episodes or frames < info.frames:
        raise InputError(
            f"{info.folder} is missing frames: its info.json counts {info.frames} in "
            f"{info.episodes} episodes, but {source.name} lists {frames} in {len(episodes)}."
        )
    if info.version != "v3.0":
        return episodes
    _require_disjoint_clips(info, episodes)
    return _with_corrected_tables(info, episodes)


def _with_corrected_tables(info: Info, episodes: list[Episode]) -> list[Episode]:
    """Point each episode at the table that really holds its rows.

    LeRobot's converter names the previous file wherever it starts a new one, and its merging adds
    up the numbers of joined files. LeRobot's own loader does not notice, as it opens every table.
    """
    holders: dict[int, list[Path]] = {}
    for path in sorted(info.folder.glob("data/*/[!.]*.parquet")):
        # A damaged table is reported if an episode needs it. A crash leaves one that none does.
        with contextlib.suppress(InputError), reading(path):
            for index in read_table(path, {"episode_index"})["episode_index"].unique().to_pylist():
                holders.setdefault(index, []).append(path)

    def table_of(episode: Episode) -> Path:
        found = holders.get(episode.index, [episode.table])
        if episode.table in found:
            return episode.table
        if len(found) > 1:
            raise InputError(f"Episode {episode.index} is in both {found[0]} and {found[1]}.")
        return found[0]

    return [replace(episode, table=table_of(episode)) for episode in episodes]


def _require_disjoint_clips(info: Info, episodes: list[Episode]) -> None:
    """Refuse episodes that share video frames, as LeRobot's merging has left some."""
    for key in info.keys("video"):
        clips = sorted((e.clips[key].path, e.clips[key].start, e.length, e.index) for e in episodes)
        for (path, start, length, one), (its, begins, _, other) in itertools.pairwise(clips):
            # Starts are sums of durations, which some files give without their last frame.
            if path == its and (begins - start) * info.fps < max(length - 1.5, 0.5):
                raise InputError(
                    f"Episodes {one} and {other} claim the same frames of {path}. Older releases "
                    "of LeRobot do that when they merge datasets: merge them with a newer one."
                )


def episode_tables(info: Info) -> list[Path]:
    """The Parquet files that list a v3.0 dataset's episodes, in order."""
    return sorted((info.folder / EPISODES).glob("chunk-*/file-*.parquet"))


def read_episode_rows(info: Info) -> list[dict[str, Any]]:
    """The rows that describe a v3.0 dataset's episodes, without their statistics."""
    places = [EPISODES, "data", *(f"videos/{key}" for key in info.keys("video"))]
    fields = ("chunk_index", "file_index", "from_timestamp")
    columns = {"episode_index", "length", *(f"{p}/{field}" for p in places for field in fields)}
    return [row for path in episode_tables(info) for row in read_table(path, columns).to_pylist()]


def read_tasks(info: Info) -> dict[int, str]:
    """Each task's text, by its index."""
    packed = info.version == "v3.0"
    path = info.folder / (TASKS if packed else "meta/tasks.jsonl")
    rows = read_table(path).to_pylist() if packed else read_lines(path)
    with reading(path):
        tasks = {
            whole_number(r, "task_index"): r[PANDAS_INDEX if PANDAS_INDEX in r else "task"]
            for r in rows
        }
        if len(tasks) < len(rows) or not all(isinstance(text, str) for text in tasks.values()):
            raise ValueError("every task needs its own task_index, and a text")
    return tasks


def _packed_episode(info: Info, row: dict[str, Any]) -> Episode:
    def place(prefix: str) -> dict[str, int]:
        return {
            field: whole_number(row, f"{prefix}/{field}") for field in ("chunk_index", "file_index")
        }

    clips = {}
    for key in info.keys("video"):
        if not 0 <= (start := float(row[f"videos/{key}/from_timestamp"])) < 1e9:
            raise ValueError(f"a from_timestamp is {start}")
        clips[key] = Clip(info.path("video_path", video_key=key, **place(f"videos/{key}")), start)
    table = info.path("data_path", **place("data"))
    return Episode(whole_number(row, "episode_index"), whole_number(row, "length"), table, clips)


def _single_episode(info: Info, row: dict[str, Any]) -> Episode:
    index = whole_number(row, "episode_index")
    place = {"episode_index": index, "episode_chunk": index // info.chunk_size}
    clips = {
        key: Clip(info.path("video_path", video_key=key, **place), 0.0)
        for key in info.keys("video")
    }
    return Episode(index, whole_number(row, "length"), info.path("data_path", **place), clips)

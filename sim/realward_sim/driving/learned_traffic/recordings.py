"""Opens `task.recordings` once, however many parts of a run need them."""

import functools
import sys

from realward_hardware.user_files import user_path
from realward_sim.driving.learned_traffic.commonroad import Recordings, read_recordings
from realward_sim.driving.learned_traffic.samples import Samples


def open_recordings(text: str) -> Samples:
    """Return the samples in a CommonRoad file or folder, cached until a file changes."""
    return _open(text).samples


def left_out(text: str | None) -> list[str]:
    """Return a note for each file of the folder that is not used."""
    return [] if text is None else _open(text).notes


def _open(text: str) -> Recordings:
    path = user_path(text).resolve()
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return _read(text, tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file()))


@functools.lru_cache(maxsize=1)
def _read(text: str, _versions: tuple[object, ...]) -> Recordings:
    recordings = read_recordings(text)
    for note in recordings.notes:  # now, and not only after the training
        print(note, file=sys.stderr)
    return recordings

"""Opens `task.recordings` once, however many parts of a run need them."""

import functools

from realward_hardware.user_files import user_path
from realward_sim.traffic.commonroad import read_recordings
from realward_sim.traffic.samples import Samples


def open_recordings(text: str) -> Samples:
    path = user_path(text).resolve()
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return _read(text, tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file()))


@functools.lru_cache(maxsize=1)
def _read(text: str, _versions: tuple[object, ...]) -> Samples:
    return read_recordings(text)

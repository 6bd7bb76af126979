"""Opens the newest checkpoint of a run that may still be training. It only ever reads."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from realward.artifacts import checkpoints, sources
from realward.artifacts.sources import Source
from realward.experiment.keys import Keys
from realward_hardware.errors import InputError

POLL_SECONDS = 1.0


def is_run(path: Path) -> bool:
    """Return whether this is a run's folder, with or without a checkpoint yet."""
    return (path / checkpoints.FOLDER).is_dir() or (path / "config.yaml").is_file()


class Follower:
    """Finds a run's newer checkpoints. One that is damaged, or has been pruned, is passed over."""

    def __init__(self, run: Path, keys: Keys) -> None:
        self._run, self._keys = run, keys
        self._tried: set[tuple[str, int, int]] = set()  # a name, a size and a time of writing
        self._loader: threading.Thread | None = None
        self._found: Source | None = None
        self._due = 0.0
        self.problem = ""  # why the newest checkpoint is not the one in use

    def first(self) -> Source:
        """Open the newest whole checkpoint, waiting for the run to write its first."""
        if not checkpoints.in_run(self._run):
            print(f"Waiting for the first checkpoint of {self._run}. Ctrl-C ends this.", flush=True)
        while not (source := self._newest(self._opened)):
            if self.problem:
                raise InputError(self.problem)
            time.sleep(POLL_SECONDS)
        return source

    def newer(self) -> Source | None:
        """Return a newer policy once a thread has read it, so that a large file stalls no frame."""
        if self._loader and self._loader.is_alive():
            return None
        found, self._found = self._found, None
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + POLL_SECONDS
            self._loader = threading.Thread(target=self._load, name="checkpoints", daemon=True)
            self._loader.start()
        return found

    def close(self) -> None:
        """Wait for a checkpoint that is being read."""
        if self._loader:
            self._loader.join()

    def _opened(self, path: Path) -> Source:
        return sources.open_policy(self._keys.with_values({"policy": str(path)}))

    def _load(self) -> None:
        moved = self._keys.texts("moved")
        self._found = self._newest(lambda path: sources.find_policy(str(path), moved=moved))

    def _newest(self, read: Callable[[Path], Source]) -> Source | None:
        problems = []
        for path in reversed(checkpoints.in_run(self._run)):
            try:
                stat = path.stat()
                if (mark := (path.name, stat.st_size, stat.st_mtime_ns)) in self._tried:
                    break
                self._tried.add(mark)
                source = read(path)
            except (InputError, OSError) as error:
                if path.exists():  # else it was pruned, and there is a newer one
                    problems.append(str(error))
                continue
            self.problem = problems[0] if problems else ""
            return source
        self.problem = problems[0] if problems else self.problem
        return None

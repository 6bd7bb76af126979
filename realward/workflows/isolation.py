"""Lets a verb run in the caller's process, such as a notebook's, and leave it as it was."""

import contextlib
import importlib
import logging
import os
import random
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def workflow(name: str) -> Iterator[ModuleType]:
    """Import the module of this name, and undo afterwards what it changes in the whole process.

    That is torch's thread count, and the global random generators of torch, NumPy and Python.
    """
    with contextlib.ExitStack() as undo:
        # Idle torch threads spin for milliseconds by default, on the cores that simulators need.
        # OpenMP reads this once, as torch is first imported.
        if not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & os.environ.keys():
            os.environ["GOMP_SPINCOUNT"] = "5000"
            undo.callback(os.environ.pop, "GOMP_SPINCOUNT", None)
        logger, handler = logging.getLogger("realward_sim"), _EachNoteOnce()
        logger.addHandler(handler)
        undo.callback(logger.removeHandler, handler)
        undo.callback(random.setstate, random.getstate())
        module = importlib.import_module(name)
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        if torch := sys.modules.get("torch"):  # `list` and `score` are quick without it
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            undo.enter_context(torch.random.fork_rng(gpus))
        yield module


class _EachNoteOnce(logging.Handler):
    """Prints each warning once, though a model may be read for every episode."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._seen:
            self._seen.add(text)
            print(text, file=sys.stderr)

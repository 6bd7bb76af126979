"""Shows a run's progress in the terminal, and logs it for TensorBoard and the report."""

import datetime
import logging
import os
import sys
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from realward_hardware.channels import Array

FOLDER = "tensorboard"


class TrainingLog:
    """A progress bar and a TensorBoard file, written in the caller's thread so that errors show."""

    def __init__(self, run: Path, env_steps: int, total_steps: int) -> None:
        (run / FOLDER).mkdir(exist_ok=True)
        name = f"events.out.tfevents.{int(_now())}.{os.getpid()}"
        self._records = RecordWriter((run / FOLDER / name).open("ab", buffering=0))
        self._write(file_version="brain.Event:2")
        # Tells TensorBoard to drop what a killed run logged after the checkpoint that it resumes.
        self._write(step=env_steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._total = total_steps
        self._bar = tqdm(
            total=total_steps,
            initial=min(env_steps, total_steps),
            unit=" steps",
            unit_scale=True,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            maxinterval=60,
            miniters=1,
        )

    def record(self, env_steps: int, metrics: dict[str, float]) -> None:
        """Log one iteration's metrics."""
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in metrics.items()]
        self._write(step=env_steps, summary=Summary(value=values))
        if "episode/return" in metrics:
            text = "return {:.4g}, length {:.0f}"
            text = text.format(metrics["episode/return"], metrics["episode/length"])
            self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(min(env_steps, self._total) - self._bar.n)

    def close(self) -> None:
        """End the progress bar, and close the file."""
        self._bar.close()
        self._records.close()

    def _write(self, **fields: object) -> None:
        self._records.write(Event(wall_time=_now(), **fields).SerializeToString())


def read(run: Path, tag: str) -> Array:
    """A logged metric as (points, 2): environment steps, and its value."""
    # Slow to import, and writing does without it.
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logging.getLogger("tensorboard").setLevel(logging.WARNING)  # it announces each file
    events = EventAccumulator(str(run / FOLDER), size_guidance={"scalars": 0}).Reload()
    points = events.Scalars(tag) if tag in events.Tags()["scalars"] else []
    return np.array([(point.step, point.value) for point in points]).reshape(-1, 2)


def _now() -> float:
    return datetime.datetime.now().timestamp()

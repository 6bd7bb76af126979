"""Writes a recording from a thread of its own, so that a slow or full disk cannot stop control."""

import contextlib
import io
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from realward_hardware import __version__
from realward_hardware.channels import STATE, Array, Channel, Values
from realward_hardware.descriptions import find_description, messages
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.recording import cdr, display
from realward_hardware.recording.format import FORMAT_VERSION, METADATA, MODE, TOPIC_PREFIX

try:
    from mcap import records, writer
    from mcap.data_stream import RecordBuilder
except ImportError as error:
    raise missing_extra("Recording", "record", error) from None

FLUSH_SECONDS, EPISODE_GAP = 0.25, 1.0
MAX_WAITING = 200_000  # messages; past it the disk is not keeping up, and recording stops
BRIEF_SECONDS, REST_SECONDS, BACKLOG = 1e-4, 0.008, 1000  # of deriving the transforms; messages
_log = logging.getLogger(__name__)


class _ValidFileSink(io.BytesIO):
    """Buffers records, and appends them to the file with a footer that the next ones overwrite.

    A killed run thus leaves a valid file, which lacks only its index.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file, self._offset = path.open("xb", buffering=0), 0
        ending = RecordBuilder()
        records.DataEnd(0).write(ending)
        records.Footer(0, 0, 0).write(ending)
        self._ending = ending.end() + writer.MCAP0_MAGIC

    def tell(self) -> int:
        return self._offset + super().tell()

    def commit(self, finished: bool = False) -> None:
        content = self.getvalue()
        self._file.seek(self._offset)
        left = memoryview(content if finished else content + self._ending)
        while left:
            left = left[self._file.write(left) :]
        os.fsync(self._file.fileno())
        self._offset += len(content)
        self.seek(0)
        self.truncate()

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


class Recorder:
    """Records channels to a new MCAP file. After a failure it stops, and `problem` says why.

    With the `source` "policy", the file holds exactly the network's inputs and outputs. If the
    robot has a description, its transforms are added. `urdf` names a file to use for them.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        channels: Iterable[Channel],
        source: Literal["policy", "driver"],
        urdf: str = "",
    ) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._sink = _ValidFileSink(path)
        except OSError as error:
            advice = "Choose a new name." if path.exists() else "Choose another place."
            raise InputError(f"Cannot record to {path}: {error.strerror}. {advice}") from None
        self.path, self.problem = path, ""
        self._described = {channel.name: channel for channel in channels}
        self._writer = writer.Writer(self._sink, compression=writer.CompressionType.NONE)
        self._writer.start(profile="ros2", library=f"realward {__version__}")
        about = {
            "format_version": FORMAT_VERSION,
            "source": source,
            "robot": manifest.robot,
            "rate_hz": manifest.rate_hz,
            "checksums": dict(manifest.checksums),
        }
        self._writer.add_metadata(METADATA, {key: json.dumps(v) for key, v in about.items()})
        self._schemas = {
            name: self._writer.register_schema(name, "ros2msg", text.encode())
            for name, text in cdr.DEFINITIONS.items()
        }
        self._ids: dict[str, int] = {}
        self._display: display.Display | None = None
        with self._only_for_display():
            if description := find_description(manifest, Parameters(urdf=urdf)):
                self._display = display.Display(description, self._described.values())
        self._waiting: deque[tuple[str, int, int, Array | str]] = deque()
        self._mode, self._latest = "", 0.0
        self._epoch_offset: int | None = None  # ns
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def write(self, now: float, values: Values, arrived: Mapping[str, float] | None = None) -> None:
        """Queue values at the monotonic time `now`. `arrived` has the times of any older ones."""
        for name, value in values.items():
            self._put(name, now, (arrived or {}).get(name, now), np.array(value, np.float32))

    def write_step(
        self,
        now: float,
        inputs: Values,
        state: Array,
        outputs: Values,
        arrived: Mapping[str, float],
    ) -> None:
        """Queue one step of the network, with all that is needed to replay it."""
        seen = {name: value for name, value in inputs.items() if name in self._described}
        self.write(now, {**seen, **({STATE: state} if state.size else {}), **outputs}, arrived)

    def note_mode(self, now: float, mode: str) -> None:
        """Record the supervisor's mode, if it has changed."""
        if mode != self._mode:
            self._mode = mode
            self._put(MODE, now, now, mode)

    def close(self) -> None:
        """Write what is queued, and finish the file."""
        self._closing.set()
        self._thread.join()

    def _put(self, name: str, now: float, arrived: float, value: Array | str) -> None:
        if self._epoch_offset is None:  # once, so that the wall clock cannot make time jump
            self._epoch_offset = time.time_ns() - round(now * 1e9)
        elif now < self._latest:  # a new episode, on a twin's own clock
            self._epoch_offset += round((self._latest - now + EPISODE_GAP) * 1e9)
        self._latest = now
        logged, published = (self._epoch_offset + round(t * 1e9) for t in (now, arrived))
        if len(self._waiting) >= MAX_WAITING and not self.problem:
            self._stop_recording("the disk is not keeping up")
        if not self.problem:
            self._waiting.append((name, logged, published, value))

    def _stop_recording(self, reason: str) -> None:
        self.problem = f"recording to {self.path} has stopped: {reason}"
        _log.error(self.problem)

    def _work(self) -> None:
        try:
            self._flush()
            while not self._closing.wait(FLUSH_SECONDS):
                self._flush()
            self._flush()
            if self._display:
                self._show(self._display.finish())
            self._writer.finish()
            self._sink.commit(finished=True)
        except OSError as error:
            self._stop_recording(str(error.strerror))
        finally:
            self._sink.close()

    def _flush(self) -> None:
        for count in range(len(self._waiting)):
            name, logged, published, value = self._waiting.popleft()
            if self._display and not isinstance(value, str):
                self._show(self._display.take(name, logged, value))
            content = cdr.pack_string(value) if isinstance(value, str) else cdr.pack_array(value)
            self._writer.add_message(self._id_of(name), logged, content, published)
            if count % 16 == 0:
                time.sleep(0)  # yields the GIL to the control loop
        self._writer.flush()
        self._sink.commit()

    @contextlib.contextmanager
    def _only_for_display(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a plugin's description can raise anything
            self._display = None
            _log.warning("%s goes on without the robot's transforms: %s", self.path, error)

    def _show(self, derived: Iterator[tuple[str, int, bytes]]) -> None:
        found, began = [], time.monotonic()
        with self._only_for_display():
            found = list(derived)
        # In one burst, this work would hold up a control step. A twin in lockstep has a backlog.
        if time.monotonic() - began > BRIEF_SECONDS and len(self._waiting) < BACKLOG:
            self._closing.wait(REST_SECONDS)
        for topic, logged, content in found:
            if topic not in self._ids:
                kind = display.TYPES[topic]
                if kind not in self._schemas:
                    text = messages.definition(kind).encode()
                    self._schemas[kind] = self._writer.register_schema(kind, "ros2msg", text)
                profile = display.LATCHED_PROFILE if topic in display.LATCHED else ""
                self._ids[topic] = self._writer.register_channel(
                    topic, "cdr", self._schemas[kind], {"offered_qos_profiles": profile}
                )
            self._writer.add_message(self._ids[topic], logged, content, logged)

    def _id_of(self, name: str) -> int:
        if name not in self._ids:
            metadata = {"offered_qos_profiles": ""}  # rosbag2 looks for this key
            if name in self._described:
                metadata[METADATA] = json.dumps(self._described[name].to_json())
            schema = self._schemas[cdr.STRING_TYPE if name == MODE else cdr.ARRAY_TYPE]
            topic = TOPIC_PREFIX + name
            self._ids[name] = self._writer.register_channel(topic, "cdr", schema, metadata)
        return self._ids[name]

"""Reads a recording, even a truncated one."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.descriptions.messages import unpack_pose
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.recording import cdr
from realward_hardware.recording.format import (
    FORMAT_VERSION,
    METADATA,
    MODE,
    ODOMETRY,
    TOPIC_PREFIX,
)
from realward_hardware.recording.mcap_file import MCAP, content_of, records_of
from realward_hardware.safety.supervisor import Mode
from realward_hardware.user_files import require_file_size

try:
    from mcap import records
    from mcap.stream_reader import CRCValidationError
except ImportError as error:
    raise missing_extra("Reading a recording", "record", error) from None

MAX_BYTES = 2**30  # of the file, and of its messages once decompressed


@dataclass(frozen=True)
class Track:
    """One channel's messages. Times are in seconds from the recording's first message."""

    channel: Channel | None  # None for the policy's state
    time: Array
    arrived: Array
    values: Array  # (messages, size)
    in_control: Array  # whether the policy drove the robot; true throughout if it never did


@dataclass(frozen=True)
class Recording:
    """A recording's metadata, its tracks by channel name, and the supervisor's mode changes."""

    about: dict[str, Any]  # source, robot, rate_hz and the bundle's checksums
    tracks: dict[str, Track]
    modes: list[tuple[float, str]]
    cut_short: bool
    odometry: Array | None = None  # rows of the time, the position and the orientation

    @classmethod
    def read(cls, path: Path) -> "Recording":
        """Read an MCAP file that Realward recorded. Raises InputError if it is damaged."""
        if not path.is_file():
            raise InputError(f"There is no recording at {path}.")
        require_file_size(path, MAX_BYTES)
        try:
            return _assemble(path, *_records(path))
        except CRCValidationError:
            raise InputError(f"{path} is damaged: a checksum inside it does not match.") from None
        except InputError:
            raise
        except Exception as error:  # damage surfaces from the parser and its decompressors alike
            raise InputError(f"{path} is damaged: {error!r}") from None


def _records(path: Path) -> tuple[list[Any], bool]:
    content, found, size = content_of(path, MAX_BYTES + 1), [], 0
    if not content.startswith(MCAP):
        raise InputError(f"{path} is not an MCAP file, as a recording of Realward's is.")
    try:
        for record in records_of(content):
            size += len(record.data) if isinstance(record, records.Message) else 0
            if max(size, len(content)) > MAX_BYTES:
                raise InputError(f"{path} holds more than the limit of {MAX_BYTES >> 30} GiB.")
            found.append(record)
    except EOFError:
        return found, True
    return found, False


def _assemble(path: Path, found: list[Any], cut_short: bool) -> Recording:
    ours = [r.metadata for r in found if isinstance(r, records.Metadata) and r.name == METADATA]
    if not ours and cut_short and len(found) < 2:
        raise InputError(f"{path} holds no messages: it was cut short at its very start.")
    if not ours:
        raise InputError(f"{path} is an MCAP file, but not one that Realward recorded.")
    about = {key: json.loads(value) for key, value in ours[0].items()}
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {about['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this Realward reads. Upgrade Realward."
        )
    topics = {r.id: r for r in found if isinstance(r, records.Channel)}
    messages = sorted(
        (r for r in found if isinstance(r, records.Message)), key=lambda r: r.log_time
    )
    if not messages:
        raise InputError(f"{path} holds no messages: the run ended before its first step.")
    by_topic, start = defaultdict(list), messages[0].log_time
    for message in messages:
        by_topic[message.channel_id].append(message)

    modes = [
        ((m.log_time - start) / 1e9, cdr.unpack_string(m.data))
        for m in messages
        if topics[m.channel_id].topic == TOPIC_PREFIX + MODE
    ]
    # A dry run is never active, and is recorded so that its sensors can be checked.
    active = np.array([False, *(mode == Mode.ACTIVE.value for _, mode in modes)])
    active |= not active.any()
    tracks, odometry = {}, None
    for number, group in by_topic.items():
        topic, time = topics[number], np.array([m.log_time - start for m in group]) / 1e9
        if topic.topic == ODOMETRY:
            odometry = np.column_stack([time, [unpack_pose(m.data) for m in group]])
        elif topic.topic.startswith(TOPIC_PREFIX) and topic.topic != TOPIC_PREFIX + MODE:
            described = topic.metadata.get(METADATA)
            tracks[topic.topic.removeprefix(TOPIC_PREFIX)] = Track(
                Channel.from_json(json.loads(described)) if described else None,
                time,
                np.array([m.publish_time - start for m in group]) / 1e9,
                np.array([cdr.unpack_array(m.data) for m in group]),
                active[np.searchsorted([t for t, _ in modes], time, "right")],
            )
    return Recording(about, tracks, modes, cut_short, odometry)

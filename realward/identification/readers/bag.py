"""Bags of ROS 1 and 2. A column is a topic and a field, such as /imu:orientation.w."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from realward.identification.log import MAX_BYTES, Log, control_of
from realward.identification.readers import column_map
from realward.identification.readers.bag_storage import Message, Topic, messages_of
from realward.identification.readers.column_map import TIME, ColumnMap, Entry, key_of
from realward.identification.signals import from_families
from realward_hardware.errors import InputError, missing_extra, suggest
from realward_hardware.recording.mcap_file import content_of
from realward_hardware.safety.supervisor import HALTING, Mode

try:
    from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
except ImportError as error:
    raise missing_extra("Reading a rosbag", "bags", error) from None


def _axes(field: str, axes: str = "xyz") -> list[str]:
    return [f"{field}.{axis}" for axis in axes]


# The topics of Realward's nodes, in any namespace. Of two sources of a signal, the later counts.
STANDARD: dict[str, dict[str, list[str]]] = {
    "odom": {
        "position": _axes("pose.pose.position"),
        "orientation": _axes("pose.pose.orientation", "wxyz"),
        "body_velocity": _axes("twist.twist.linear"),
        "angular_velocity": _axes("twist.twist.angular"),
        "speed": ["twist.twist.linear.x"],
        "yaw_rate": ["twist.twist.angular.z"],
    },
    "imu": {
        "orientation": _axes("orientation", "wxyz"),
        "angular_velocity": _axes("angular_velocity"),
        "linear_acceleration": _axes("linear_acceleration"),
    },
}
JOINTS = {"joint_states": "joint_position", "joint_command": "joint_target"}
MODE, MODES = "mode", {HALTING, *(mode.value for mode in Mode)}
MAX_UNPACKED = 4 * MAX_BYTES  # of a file, and of the messages that are kept
IDL = "=" * 80 + "\nIDL: "  # comes before each part of a definition in that language

Topics = dict[str, list[Message]]
"""Every topic that has messages. The list is empty for those of no use."""


def read(name: str, files: list[Path], columns: ColumnMap | None, used: Collection[str]) -> Log:
    """Read a bag's files by a column map, or else by the topics of Realward's nodes."""
    named = {c.partition(":")[0] for entry in (columns or {}).values() for c in entry.columns}
    usual = {MODE} if columns else {MODE, *STANDARD, *from_families("policy_topics"), *JOINTS}
    try:
        topics, cut = _gather(files, lambda t: t in named or t.split("/")[-1] in usual)
        if not topics:
            killed = ": its recorder stopped before it had saved any" if cut else ""
            raise InputError(f"it holds no messages{killed}")
        log = _log_of(topics, name, columns or _standard_map(topics, used), bool(columns))
    except InputError:
        raise
    except Exception as error:  # damage surfaces from SQLite, decompressors and parsers alike
        raise InputError(f"it is damaged, and cannot be read as a bag: {error}") from None
    if cut:
        seconds = max(signal.time[-1] for signal in log.signals.values())
        log.notes.append(
            f"{', '.join(cut)} was cut short, as when a recorder is killed. All that is whole was "
            f"read, and spans {seconds:.3g} s."
        )
    return log


def _gather(files: list[Path], wanted: Callable[[str], bool]) -> tuple[Topics, list[str]]:
    """And the names of the files that were cut short."""
    topics: Topics = {}
    cut, size = [], 0
    for file in files:
        content = content_of(file, MAX_UNPACKED + 1)
        try:
            for message in messages_of(file, content):
                kept = topics.setdefault(message[0].name, [])
                if wanted(message[0].name):
                    kept.append(message)
                    size += len(message[2])
                if max(size, len(content)) > MAX_UNPACKED:
                    raise InputError(f"it unpacks to over the limit of {MAX_UNPACKED >> 20} MiB")
        except EOFError:
            cut.append(file.name)
    return topics, cut


@functools.cache
def _decoder(topic: Topic) -> Callable[[bytes], Any]:
    if topic.encoding not in ("cdr", "ros1"):
        raise InputError(f"its {topic.name} is in {topic.encoding}, and not a ROS message")
    package, *_, name = topic.kind.split("/")
    kind, (_, *idls) = f"{package}/msg/{name}", topic.definition.split(IDL)
    store = get_typestore(Stores.EMPTY if topic.definition else Stores.ROS2_HUMBLE)
    if idls:
        parts = [get_types_from_idl(text.partition("\n")[2]) for text in idls]
        store.register({key: fields for part in parts for key, fields in part.items()})
    elif topic.definition:
        store.register(get_types_from_msg(topic.definition, kind))
    if kind not in store.types:
        raise InputError(f"it does not define {topic.kind}, the type of {topic.name}")
    decode = store.deserialize_cdr if topic.encoding == "cdr" else store.deserialize_ros1
    return lambda content: decode(content, kind)


def _decoded(messages: list[Message]) -> Iterator[tuple[int, Any]]:
    for topic, time, content in sorted(messages, key=lambda message: message[1]):
        yield time, _decoder(topic)(content)


def _log_of(topics: Topics, name: str, columns: ColumnMap, given: bool) -> Log:
    entries = {k: entry for k, entry in columns.items() if k != TIME}
    fields: dict[str, list[str]] = defaultdict(list)
    for signal, entry in entries.items():
        topic, *others = {column.partition(":")[0] for column in entry.columns}
        if others:
            raise InputError(f"the columns of {signal} must be of one topic")
        if topic not in topics:
            raise InputError(f"it has no topic {topic}, for {signal}. {suggest(topic, topics)}")
        fields[topic] += entry.columns
    start = min((topics[topic][0][1] for topic in fields), default=0)
    rows = {
        topic: [
            [(time - start) / 1e9, *(_field(message, column) for column in wanted)]
            for time, message in _decoded(topics[topic])
        ]
        for topic, wanted in fields.items()
    }
    signals = {}
    for signal, entry in entries.items():
        topic = entry.columns[0].partition(":")[0]
        time, *values = np.array(rows[topic]).T
        named = dict(zip(map(key_of, fields[topic]), values, strict=True))
        found = entry.signal(signal, time, named)
        if found.values.any() or given or signal != "linear_acceleration":
            signals[signal] = found  # an IMU leaves at zero what it does not measure
    notes = ["A bag's times are those of arrival, so `delay` includes the way there and back."]
    supervised = any(topic.split("/")[-1] in from_families("policy_topics") for topic in fields)
    return Log(name, signals, control_of(_modes(topics, start)), notes=notes, supervised=supervised)


def _modes(topics: Topics, start: int) -> list[tuple[float, str]]:
    """The supervisor's, unless the topic of that name is another node's."""
    found = [kept for name, kept in topics.items() if name.split("/")[-1] == MODE]
    found = [kept for kept in found if kept[0][0].kind.endswith("/String")]
    if len(found) != 1:
        return []
    modes = [((time - start) / 1e9, str(message.data)) for time, message in _decoded(found[0])]
    return modes if MODES.issuperset(mode for _, mode in modes) else []


def _topic_called(topics: Topics, name: str) -> str | None:
    found = [topic for topic in topics if topic.split("/")[-1] == name]
    if len(found) > 1:
        raise InputError(f"it has both {found[0]} and {found[1]}. Choose, with columns=FILE")
    return found[0] if found else None


def _first_message(topics: Topics, topic: str) -> Any:
    return next(_decoded(topics[topic][:1]))[1]


def _has_orientation(message: Any, columns: tuple[str, ...]) -> bool:
    """ROS marks an IMU that has none with a covariance of -1. Some leave it at zero instead."""
    marked = getattr(message, "orientation_covariance", [0])[0] == -1
    return not marked and any(_field(message, column) for column in columns)


def _standard_map(topics: Topics, used: Collection[str]) -> ColumnMap:
    entries: ColumnMap = {}
    standard = STANDARD | from_families("policy_topics")
    for name, signals in standard.items():
        if (wanted := [s for s in signals if s in used]) and (topic := _topic_called(topics, name)):
            for signal in wanted:
                columns = tuple(f"{topic}:{field}" for field in signals[signal])
                if signal != "orientation" or _has_orientation(
                    _first_message(topics, topic), columns
                ):
                    entries[signal] = Entry(columns, (1.0,) * len(columns))
    for name, signal in JOINTS.items():
        if signal in used and (topic := _topic_called(topics, name)):
            joints = _first_message(topics, topic).name
            by_joint = {joint: f"{topic}:position.{joint}" for joint in joints}
            entries |= column_map.parse({signal: {"columns": by_joint, "unit": "rad"}})
    if not entries:
        names = [name for name, signals in standard.items() if any(s in used for s in signals)]
        names += [name for name, signal in JOINTS.items() if signal in used]
        raise InputError(
            f"it has none of the topics {', '.join(names)}. Say what its own are, "
            f"with columns=FILE. They are: {', '.join(topics)}"
        )
    return entries


def _field(message: Any, column: str) -> float:
    """An array is indexed by number, or by one of the message's `name`s."""
    value = message
    try:
        for part in column.partition(":")[2].split("."):
            if not isinstance(value, list | np.ndarray):
                value = getattr(value, part)
            elif part in (names := list(getattr(message, "name", ()))):
                value = value[names.index(part)]
            else:
                value = value[int(part)]
        return float(value)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(f"a message has no number at {column}") from None

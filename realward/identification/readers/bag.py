"""rosbag2, in either storage. A column is a topic and a field, such as /imu:orientation.w."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from realward.identification.log import Log, control_of
from realward.identification.readers import column_map
from realward.identification.readers.column_map import TIME, ColumnMap, Entry, key_of
from realward_hardware.errors import InputError, missing_extra, suggest
from realward_hardware.safety.supervisor import HALTING, Mode

try:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore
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
    "car_command": {"acceleration": ["axes.0"], "steering_angle": ["axes.1"]},
}
JOINTS = {"joint_states": "joint_position", "joint_command": "joint_target"}
MODE, MODES = "mode", {HALTING, *(mode.value for mode in Mode)}


def read(path: Path, columns: ColumnMap | None, used: Collection[str]) -> Log:
    if path.is_dir() and not (path / "metadata.yaml").is_file():
        raise InputError("it is a folder, but no rosbag2: it has no metadata.yaml. Name a file")
    try:
        # Bags from before ROS 2 Iron hold no message definitions.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
            return _log_of(bag, str(path), columns or _standard_map(bag, used), bool(columns))
    except InputError:
        raise
    except Exception as error:  # damage surfaces from SQLite, YAML and the parsers alike
        raise InputError(f"it cannot be read as a rosbag2: {error}") from None


def _log_of(bag: Any, name: str, columns: ColumnMap, given: bool) -> Log:
    entries = {k: entry for k, entry in columns.items() if k != TIME}
    fields: dict[str, list[str]] = defaultdict(list)
    for signal, entry in entries.items():
        topic, *others = {column.partition(":")[0] for column in entry.columns}
        if others:
            raise InputError(f"the columns of {signal} must be of one topic")
        if topic not in bag.topics:
            raise InputError(f"it has no topic {topic}, for {signal}. {suggest(topic, bag.topics)}")
        fields[topic] += entry.columns
    mode_topic, modes = _topic_called(bag, MODE), []
    rows: dict[str, list[list[float]]] = defaultdict(list)
    chosen = [c for c in bag.connections if c.topic in fields or c.topic == mode_topic]
    for connection, received, content in bag.messages(chosen):
        message, topic = bag.deserialize(content, connection.msgtype), connection.topic
        seconds = (received - bag.start_time) / 1e9
        if topic == mode_topic:
            modes.append((seconds, str(message.data)))
        else:
            rows[topic].append([seconds, *(_field(message, column) for column in fields[topic])])
    signals, notes = {}, []
    for signal, entry in entries.items():
        topic = entry.columns[0].partition(":")[0]
        time, *values = np.array(rows[topic]).reshape(-1, 1 + len(fields[topic])).T
        named = dict(zip(map(key_of, fields[topic]), values, strict=True))
        found = entry.signal(signal, time, named)
        if found.values.any() or given or signal != "linear_acceleration":
            signals[signal] = found  # an IMU leaves at zero what it does not measure
    notes.append("A bag's times are those of arrival, so `delay` includes the way there and back.")
    if not MODES.issuperset(mode for _, mode in modes):  # another node's topic of that name
        modes = []
    return Log(name, signals, control_of(modes), notes=notes)


def _topic_called(bag: Any, name: str) -> str | None:
    found = [t for t, about in bag.topics.items() if t.split("/")[-1] == name and about.msgcount]
    if name == MODE:
        found = [t for t in found if bag.topics[t].msgtype == "std_msgs/msg/String"]
        return found[0] if len(found) == 1 else None
    if len(found) > 1:
        raise InputError(f"it has both {found[0]} and {found[1]}. Choose, with columns=FILE")
    return found[0] if found else None


def _first_message(bag: Any, topic: str) -> Any:
    connection, _, content = next(bag.messages(bag.topics[topic].connections))
    return bag.deserialize(content, connection.msgtype)


def _has_orientation(message: Any, columns: tuple[str, ...]) -> bool:
    """ROS marks an IMU that has none with a covariance of -1. Some leave it at zero instead."""
    marked = getattr(message, "orientation_covariance", [0])[0] == -1
    return not marked and any(_field(message, column) for column in columns)


def _standard_map(bag: Any, used: Collection[str]) -> ColumnMap:
    entries: ColumnMap = {}
    for name, signals in STANDARD.items():
        if (wanted := [s for s in signals if s in used]) and (topic := _topic_called(bag, name)):
            for signal in wanted:
                columns = tuple(f"{topic}:{field}" for field in signals[signal])
                if signal != "orientation" or _has_orientation(_first_message(bag, topic), columns):
                    entries[signal] = Entry(columns, (1.0,) * len(columns))
    for name, signal in JOINTS.items():
        if signal in used and (topic := _topic_called(bag, name)):
            joints = _first_message(bag, topic).name
            by_joint = {joint: f"{topic}:position.{joint}" for joint in joints}
            entries |= column_map.parse({signal: {"columns": by_joint, "unit": "rad"}})
    if not entries:
        names = [name for name, signals in STANDARD.items() if any(s in used for s in signals)]
        names += [name for name, signal in JOINTS.items() if signal in used]
        raise InputError(
            f"it has none of the topics {', '.join(names)}. Say what its own are, "
            f"with columns=FILE. They are: {', '.join(bag.topics)}"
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

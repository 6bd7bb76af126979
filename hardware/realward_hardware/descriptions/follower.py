"""Turns a robot's readings into its transforms, joint states and odometry, at a modest rate."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.descriptions import Description
from realward_hardware.descriptions.urdf import Transform, Tree
from realward_hardware.pacing import Pacer

BASE_FRAME, ODOM_FRAME = "base_link", "odom"  # REP 105
ESTIMATE_HZ, SHOW_HZ = 50.0, 25.0
MAX_GAP = 0.5  # s between readings, past which nobody knows how it moved


@dataclass(frozen=True)
class Snapshot:
    """A robot at one moment."""

    values: Values  # what was read, and what was estimated
    joints: dict[str, float]
    base: Transform | None  # of the tree's root in `odom`, if that is known
    links: list[Transform]  # across the joints that move

    @property
    def has_odometry(self) -> bool:
        """Whether the base's pose was read or estimated."""
        return "position" in self.values and "orientation" in self.values


class Follower:
    """Follows one robot. Readings may come in parts, with the labels of `offered` in any order."""

    def __init__(self, description: Description, offered: Iterable[Channel] = ()) -> None:
        self._description, self.tree = description, Tree(description.urdf)
        self.fixed = list(self.tree.fixed)
        if base := self.tree.from_root(BASE_FRAME):
            self._root = base.inverse()
        else:  # the messages' own frame becomes the root
            self._root = Transform(BASE_FRAME, BASE_FRAME)
            self.fixed.append(Transform(BASE_FRAME, self.tree.root))
        wanted = {c.name: c for c in (*description.reads, *description.may_read)}
        self.names = set(wanted)
        self._orders = {
            c.name: [c.labels.index(label) for label in wanted[c.name].labels]
            for c in offered
            if c.name in wanted and c.labels and {*c.labels} == {*wanted[c.name].labels}
        }
        self._labels = wanted["joint_position"].labels if "joint_position" in wanted else ()
        self.joints = {*self._labels, *description.joints}
        self._estimator = description.estimator() if description.estimator else None
        self._pacers = Pacer(ESTIMATE_HZ), Pacer(SHOW_HZ)
        self._readings: dict[str, Array] = {}
        self._time = -np.inf

    def due(self, now: float) -> bool:
        """Return whether to `update` now. Time that runs backwards is a new start."""
        if now < self._time:
            self._pacers, self._time = (Pacer(ESTIMATE_HZ), Pacer(SHOW_HZ)), -np.inf
        return self._pacers[0].take(now, on_message=True)

    def update(self, now: float, readings: Values) -> Snapshot | None:
        """Take readings. Returns a snapshot if one is due, and all that it needs is valid."""
        for name, value in readings.items():
            order = self._orders.get(name, slice(None))
            self._readings[name] = np.asarray(value, float)[..., order]
        values = dict(self._readings)
        if not all(c.name in values for c in self._description.reads) or not _valid(values):
            return None
        if "orientation" in values:
            values["orientation"] = values["orientation"] / np.linalg.norm(values["orientation"])
        seconds, self._time = now - self._time, now
        if self._estimator:
            values = {
                **self._estimator.update(seconds if seconds < MAX_GAP else 0, values),
                **values,
            }
        return self._snapshot(values) if self._pacers[1].take(now, on_message=True) else None

    def _snapshot(self, values: Values) -> Snapshot:
        joints = {
            name: float(values[key].flat[0]) for name, key in self._description.joints.items()
        }
        if self._labels:
            joints |= zip(self._labels, values["joint_position"].tolist(), strict=True)
        base = Transform(ODOM_FRAME, BASE_FRAME) if self._description.fixed else None
        if "position" in values and "orientation" in values:
            pose = (tuple(values[name].tolist()) for name in ("position", "orientation"))
            base = Transform(ODOM_FRAME, BASE_FRAME, *pose)
        return Snapshot(values, joints, base and base.then(self._root), self.tree.moved(joints))


def _valid(values: Values) -> bool:
    """One NaN or wild number would stay in an estimate for ever."""
    numbers = np.concatenate([np.zeros(1), *(value.ravel() for value in values.values())])
    turn = values.get("orientation", np.ones(1))
    return bool(np.abs(numbers).max() < 1e9 and 0.5 < turn @ turn < 2)

"""A log from any source: named signals in SI units, each with its own sample times."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from realward_hardware.channels import Array, Channel
from realward_hardware.errors import InputError

MAX_BYTES = 2**29
RESTART_SECONDS = 1.0  # a clock that goes back by more has started anew


@dataclass(frozen=True)
class Signal:
    """Samples of one quantity, in SI units."""

    time: Array  # s, rising
    values: Array  # (samples, size)
    labels: tuple[str, ...] = ()  # joint names

    @classmethod
    def tidy(cls, name: str, time: Array, values: Array, labels: tuple[str, ...] = ()) -> "Signal":
        """Drops incomplete samples, sorts the rest, and averages those that share a time."""
        whole = np.isfinite(values).all(axis=1) & np.isfinite(time)
        time, values = time[whole], values[whole].astype(float)
        steps = np.diff(time)
        if (steps < -RESTART_SECONDS).any() and (steps > 0).any():
            at = int(steps.argmin())
            raise InputError(
                f"the time of {name} goes back from {time[at]:.3f} to {time[at + 1]:.3f} s. If "
                "these are two runs, give each a file of its own"
            )
        if name == "orientation" and len(time):  # q and -q are one rotation
            turns = np.where((values[1:] * values[:-1]).sum(axis=1) < 0, -1, 1)
            values[1:] *= np.cumprod(turns)[:, None]
        times, group, counts = np.unique(time, return_inverse=True, return_counts=True)
        if len(times) < 2:
            raise InputError(f"{name} has {len(time)} usable samples, at {len(times)} times")
        sums = np.zeros((len(times), values.shape[1]))
        np.add.at(sums, group, values)
        return cls(times, sums / counts[:, None], labels)

    @cached_property
    def period(self) -> float:
        """The median time between samples, in seconds."""
        return float(np.median(np.diff(self.time)))

    @cached_property
    def _integral(self) -> Array:
        areas = self.values[:-1] * np.diff(self.time)[:, None]
        return np.concatenate([np.zeros_like(areas[:1]), areas.cumsum(axis=0)])

    def at(self, times: Array) -> Array:
        """The values interpolated at these times, with a last axis for the signal's size."""
        after = np.searchsorted(self.time, times).clip(1, len(self.time) - 1)
        t0, t1 = self.time[after - 1], self.time[after]
        share = ((times - t0) / (t1 - t0)).clip(0, 1)[..., None]
        return (1 - share) * self.values[after - 1] + share * self.values[after]

    def held_between(self, edges: Array) -> Array:
        """The mean between neighbours on the last axis, if each sample holds until the next."""
        before = (np.searchsorted(self.time, edges, "right") - 1).clip(0)
        since = (edges - self.time[before])[..., None]
        integral = self._integral[before] + self.values[before] * since
        return np.diff(integral, axis=-2) / np.diff(edges)[..., None]


@dataclass
class Log:
    """The signals of one recording, with times that count from its first sample."""

    name: str
    signals: dict[str, Signal]
    in_control: Signal | None = None  # 1 from when the supervisor lets commands through, else 0
    joint_target: Channel | None = None  # with the gains that were commanded, if the log says
    robot: str | None = None
    notes: list[str] = field(default_factory=list)
    supervised: bool = False  # its commands went through a supervisor, which may have changed them

    def __post_init__(self) -> None:
        """Times count from the first sample."""
        if not self.signals:
            raise InputError("it holds none of the signals that a fit can use")
        start = min(signal.time[0] for signal in self.signals.values())

        def shifted(signal: Signal) -> Signal:
            return Signal(signal.time - start, signal.values, signal.labels)

        self.signals = {name: shifted(signal) for name, signal in self.signals.items()}
        self.in_control = self.in_control and shifted(self.in_control)

    def need(self, *choices: str) -> Signal:
        """The first of these signals that the log has."""
        for name in choices:
            if name in self.signals:
                return self.signals[name]
        raise InputError(
            f"{self.name} has no {' or '.join(choices)}, which this robot's fit needs. It has: "
            f"{', '.join(self.signals)}."
        )

    def of_joints(self, name: str, joints: tuple[str, ...]) -> Signal:
        """A signal with its columns in the order of these joints, all of which it must have."""
        signal = self.need(name)
        if missing := [joint for joint in joints if joint not in signal.labels]:
            raise InputError(f"{self.name}: {name} lacks the joint {', '.join(missing)}.")
        order = [signal.labels.index(joint) for joint in joints]
        return Signal(signal.time, signal.values[:, order], joints)


def control_of(modes: list[tuple[float, str]]) -> Signal | None:
    """When the policy was in control, from the supervisor's changes of mode."""
    if not modes:
        return None
    active = [[float(mode == "active")] for _, mode in modes]
    if not np.any(active):
        raise InputError(
            "the robot never moved on command: its supervisor was never active, as in a dry run "
            "or a chirp that did not begin"
        )
    return Signal(np.array([time for time, _ in modes]), np.array(active))

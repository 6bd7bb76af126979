"""Cuts the usable parts of a log into the windows over which a model has to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from realward.identification.log import Log, Signal
from realward_hardware.channels import Array

GAP_PERIODS, GAP_SECONDS = 4, 0.06  # a longer wait for a sample than both is a gap


@dataclass(frozen=True)
class Samples:
    """The samples of one signal that fall into windows."""

    time: Array
    values: Array
    window: Array
    place: Array  # in steps of that window's grid

    def pick(self, predicted: Array) -> Array:
        """From (candidates, windows, grid, size) to (candidates, samples, size)."""
        step = self.place.astype(int).clip(max=predicted.shape[2] - 2)
        share = (self.place - step)[:, None]
        before, after = predicted[:, self.window, step], predicted[:, self.window, step + 1]
        return before + share * (after - before)

    def drift(self, errors: Array, terms: int) -> Array:
        """What an offset (1 term), or an offset and a slope (2), explain within each window."""
        _, firsts, counts = np.unique(self.window, return_index=True, return_counts=True)

        def means(values: Array) -> Array:
            return (np.add.reduceat(values, firsts, axis=1) / counts[:, None]).repeat(counts, 1)

        if terms < 2:
            return means(errors) if terms else np.zeros_like(errors)
        ramp = self.place[None, :, None] - means(self.place[None, :, None])
        return means(errors) + ramp * means(ramp * errors) / (means(ramp * ramp) + 1e-12)


@dataclass(frozen=True)
class Windows:
    """Spans of a log, simulated from `lead` steps before each start and compared for `length`."""

    starts: Array  # s
    lead: int
    length: int
    step: float  # s

    @classmethod
    def within(
        cls, spans: Sequence[tuple[float, float]], lead: float, length: float, step: float
    ) -> "Windows":
        """As many windows as fit into these spans. All arguments are in seconds."""
        starts = [np.arange(first + lead, last - length, length) for first, last in spans]
        return cls(np.concatenate([[], *starts]), round(lead / step), round(length / step), step)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | Array) -> "Windows":
        return replace(self, starts=self.starts[chosen])

    @property
    def seconds(self) -> float:
        """The time that is compared, over all windows."""
        return len(self) * self.length * self.step

    @property
    def grid(self) -> Array:
        """The time of each step's edges, with shape (windows, lead + length + 1)."""
        return self.starts[:, None] + self.step * np.arange(-self.lead, self.length + 1)

    def thinned(self, seconds: float) -> "Windows":
        """At most about this many seconds of windows, spread evenly."""
        count = min(len(self), int(len(self) * seconds / self.seconds + 1e-6))
        return self[np.linspace(0, len(self) - 1, count).round().astype(int)]

    def samples_of(self, signal: Signal) -> Samples:
        """The samples of a signal that fall into the compared part of a window."""
        # The margin keeps rounding from deciding about a sample that lies on an edge.
        edges = self.starts[:, None] + self.step * (np.array([0, self.length]) - 0.01)
        rows = [np.arange(*ends) for ends in np.searchsorted(signal.time, edges)]
        window = np.repeat(np.arange(len(self)), [len(row) for row in rows])
        chosen = np.concatenate(rows)
        place = (signal.time[chosen] - self.starts[window]) / self.step + self.lead
        return Samples(signal.time[chosen], signal.values[chosen], window, place)

    def commands(self, signal: Signal, delays: Array) -> Array:
        """(candidates, windows, steps, size): what acts during each step, after each delay."""
        unique, which = np.unique(delays, return_inverse=True)
        return np.stack([signal.held_between(self.grid - delay) for delay in unique])[which]

    def split_commands(self, signal: Signal, delays: Array) -> tuple[Array, Array]:
        """As `commands`, with each step cut in two where a new one arrives; and the parts' seconds.

        What responds unevenly up and down does not respond to two commands as to their mean.
        """
        unique, which = np.unique(delays, return_inverse=True)
        grid = self.grid - unique[:, None, None]
        middles = grid[..., :-1] + self.step / 2
        nearest = signal.time[np.searchsorted((signal.time[1:] + signal.time[:-1]) / 2, middles)]
        cuts = middles + (nearest - middles).clip(-0.499 * self.step, 0.499 * self.step)
        edges = np.insert(grid, np.arange(1, grid.shape[-1]), cuts, axis=-1)
        return signal.held_between(edges)[which], np.diff(edges)[which]


def usable_spans(
    log: Log, time: Array, good: Array, needed: Sequence[Signal]
) -> list[tuple[float, float]]:
    """Where `good` holds at these times, the robot obeys, and no needed signal has a gap."""
    good, joined = good.copy(), np.ones(len(time) - 1, bool)
    if control := log.in_control:
        good &= np.append(0, control.values)[np.searchsorted(control.time, time, "right")] > 0
    for signal in needed:
        gaps = np.diff(signal.time) > max(GAP_PERIODS * signal.period, GAP_SECONDS)
        gaps_before = np.append(0, gaps.cumsum())
        first = (np.searchsorted(signal.time, time[:-1], "right") - 1).clip(0)
        last = np.searchsorted(signal.time, time[1:]).clip(max=len(gaps))
        joined &= gaps_before[first] == gaps_before[last]
        good &= (time >= signal.time[0]) & (time <= signal.time[-1])
    changes = np.diff((joined & good[:-1] & good[1:]).astype(int), prepend=0, append=0)
    return list(zip(time[changes == 1].tolist(), time[changes == -1].tolist(), strict=True))

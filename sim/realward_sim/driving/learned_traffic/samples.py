"""Moments of recorded driving: what a vehicle saw, and where it then went."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array


@dataclass(frozen=True)
class Samples:
    """Samples of recorded driving; every array has one row for each."""

    # The car's input channels, `future` and `future_mask`. The route is the vehicle's present lane,
    # carried on through the forks that it really took; it holds no lane change.
    channels: dict[str, Array]
    acceleration: Array  # m/s², forwards
    track: Array  # equal for the moments of one vehicle, so that none is split by holding some out

    def __len__(self) -> int:
        return len(self.track)

    def __getitem__(self, rows: Array) -> "Samples":
        channels = {name: values[rows] for name, values in self.channels.items()}
        return Samples(channels, self.acceleration[rows], self.track[rows])

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        """Concatenate samples, renumbering tracks so that those of different parts stay apart."""
        tracks = [np.unique(part.track, return_inverse=True)[1] for part in parts]
        starts = np.cumsum([0, *(track.max(initial=-1) + 1 for track in tracks)])
        return cls(
            {name: np.concatenate([p.channels[name] for p in parts]) for name in parts[0].channels},
            np.concatenate([part.acceleration for part in parts]),
            np.concatenate([track + start for track, start in zip(tracks, starts, strict=False)]),
        )

"""Plays a recording through the scene of its robot's twin."""

import numpy as np
from typing_extensions import override

from realward.viewer.player import WINDOW_SECONDS, History, Player, image_channels
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.recording.poses import base_poses
from realward_hardware.recording.reader import Recording
from realward_hardware.recording.writer import EPISODE_GAP
from realward_sim.interfaces import Frame, Scene

MOST_CURVES = 32  # of a channel that can be plotted


class Playback(Player):
    """Steps through the moments of a recording's busiest channel, and then starts again.

    Every other channel shows its latest value, and a robot that senses no position moves by its
    odometry. `plotted` is one of `plottable`.
    """

    def __init__(self, recording: Recording, scene: Scene | None, note: str = "") -> None:
        self._recording, self.scene, self._note = recording, scene, note
        self._tracks = {name: t for name, t in recording.tracks.items() if t.channel}
        self._channels = {name: t.channel for name, t in self._tracks.items() if t.channel}
        if not self._tracks:
            raise InputError("The recording has no channel to play.")
        for name, channel in self._channels.items():
            if self._tracks[name].values.shape[1:] != (channel.size,):
                raise InputError(f"The recording's {name} does not have the shape that it states.")
        self.times = np.unique(max((track.time for track in self._tracks.values()), key=len))
        self.plottable = sorted(k for k, c in self._channels.items() if c.size <= MOST_CURVES)
        self.plotted = self.plottable[0] if self.plottable else None
        self._odometry = None if "position" in self._tracks else base_poses(recording)
        self._index = 0
        try:
            self.frame()
        except KeyError as error:
            self.scene, self._note = None, f"The recording lacks {error}, which the scene needs."

    @property
    def seconds(self) -> float:
        """The time in the recording."""
        return float(self.times[self._index])

    @property
    @override
    def period(self) -> float:
        return min(self._gap(), EPISODE_GAP / 2)

    def seek(self, seconds: float) -> None:
        """Jump to the moment that is nearest to this time."""
        self._index, self.cuts = int(np.abs(self.times - seconds).argmin()), self.cuts + 1

    @override
    def step(self) -> None:
        self.cuts += self._gap() > 0.9 * EPISODE_GAP
        self._index = (self._index + 1) % len(self.times)

    @override
    def reset(self) -> None:
        self.seek(0.0)

    @override
    def frame(self) -> Frame | None:
        values = {name: self._now(name) for name in self._tracks}
        if poses := self._odometry:
            place = np.array([np.interp(self.seconds, poses.time, x) for x in poses.position.T])
            turn = poses.orientation[np.abs(poses.time - self.seconds).argmin()]
            values |= {"position": place, "base_position": place, "orientation": turn}
        return self.scene.pose(values) if self.scene else None

    @override
    def images(self) -> dict[str, Array]:
        return {name: self._now(name) for name in image_channels(self._channels.values())}

    @override
    def plots(self) -> dict[str, History]:
        plots = {}
        if modes := self._recording.modes:
            times = np.linspace(max(self.seconds - WINDOW_SECONDS, 0), self.seconds, 200)
            shown, names = self._modes_at(times), dict.fromkeys(mode for _, mode in modes)
            plots["Supervisor"] = History(times, {name: shown == name for name in names})
        if self.plotted:
            track, channel = self._tracks[self.plotted], self._channels[self.plotted]
            ends = [self.seconds - WINDOW_SECONDS, self.seconds]
            rows = slice(*np.searchsorted(track.time, ends, "right"))
            numbered = [f"{channel.name}[{index}]" for index in range(channel.size)]
            labels = channel.labels if len(channel.labels) == channel.size else numbered
            curves = dict(zip(labels, track.values[rows].T, strict=True))
            title = f"{channel.name} ({channel.unit})" if channel.unit else channel.name
            plots[title] = History(track.time[rows], curves)
        return plots

    @override
    def status(self) -> dict[str, str]:
        lines = {"Recording": f"{self.seconds:.2f} of {self.times[-1]:.2f} s"}
        if self._recording.cut_short:
            lines["Recording"] += ", cut short"
        if mode := self._modes_at(np.array([self.seconds]))[0]:
            lines["Supervisor"] = str(mode)
        return lines | ({"Scene": self._note} if self._note else {})

    def _gap(self) -> float:
        following = self.times[self._index + 1 : self._index + 2]
        return float(following[0]) - self.seconds if len(following) else EPISODE_GAP

    def _modes_at(self, times: Array) -> Array:
        modes = self._recording.modes
        names = np.array(["", *(mode for _, mode in modes)])
        return names[np.searchsorted([when for when, _ in modes], times, "right")]

    def _now(self, name: str) -> Array:
        track, channel = self._tracks[name], self._channels[name]
        row = max(int(np.searchsorted(track.time, self.seconds, "right")) - 1, 0)
        return track.values[row].reshape(channel.shape).astype(channel.dtype)

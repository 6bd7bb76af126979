"""Scored episodes as plain data, from which reports and videos are drawn."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_sim.interfaces.scene import Frame, Scene

if TYPE_CHECKING:
    import torch

    from realward_sim.interfaces.env import Env

LONGEST = 30.0  # s; of a longer episode, the end is shown, since that is where it fails
FRAME_RATE = 25
MAX_BYTES = 64 * 2**20  # of one SceneLog
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clip:
    """One episode, or a part of it. `log` has the values that its scene poses, a row a step."""

    scene: Scene
    log: Values
    rate_hz: float
    title: str = ""
    start: float = 0.0  # s into the episode, of the first row

    def __len__(self) -> int:
        return len(next(iter(self.log.values())))

    def frame(self, row: int) -> Frame:
        """Pose one row of the log."""
        return self.scene.pose({name: rows[row] for name, rows in self.log.items()})


def not_drawn(error: Exception) -> str:
    """Warn that a scene has failed, which must not cost a run its results. Returns the warning."""
    text = f"An episode cannot be drawn, so it has no video. {type(error).__name__}: {error}"
    _log.warning("%s", text, exc_info=None if isinstance(error, InputError) else error)
    return text


def typical_and_worst(
    scores: Sequence[float] | Array,
    clip_of: Callable[[int], Clip],
    noun: str = "episode",
    names: Sequence[str] = (),
) -> list[Clip]:
    """Return the clips of the episodes with the median score and with the lowest. NaN is lowest.

    Their titles give their `names`, or else their numbers from 1. If `clip_of` fails, it warns
    and returns none.
    """
    order = np.argsort(np.nan_to_num(np.asarray(scores, float), nan=-np.inf), kind="stable")
    if (count := len(order)) > 1:
        chosen = {f"A typical {noun}": order[count // 2], f"The worst {noun} of {count}": order[0]}
    else:
        chosen = {f"The {noun}": index for index in order}
    try:
        return [
            dataclasses.replace(
                clip_of(int(i)), title=f"{title} ({names[i] if names else f'no. {i + 1}'})"
            )
            for title, i in chosen.items()
        ]
    except Exception as error:  # a plugin's scene can raise anything
        not_drawn(error)
        return []


class SceneLog:
    """Keeps the end of every world's first episode, since any may turn out to be the worst.

    Beyond `MAX_BYTES` it keeps only the first worlds. If there is no scene, it keeps nothing.
    """

    def __init__(self, env: Env) -> None:
        self._env, self._steps = env, 0
        self._every = max(int(env.spec.rate_hz / FRAME_RATE), 1)
        self._rate_hz = env.spec.rate_hz / self._every
        self._capacity = max(round(LONGEST * self._rate_hz), 1)
        self._rings: dict[str, Array] = {}
        self._counts = np.zeros(env.num_envs, int)

    def add(self, running: torch.Tensor) -> None:
        """Note the worlds of this mask as they are now. Call it before each step."""
        frame, between = divmod(self._steps, self._every)
        self._steps += 1
        if between or not (snapshot := self._env.snapshot()):
            return
        values = {name: rows.cpu().numpy() for name, rows in snapshot.items()}
        if not self._rings:
            each = self._capacity * sum(rows[:1].nbytes for rows in values.values())
            self._counts = self._counts[: max(MAX_BYTES // each, 1)]
            for name, rows in values.items():
                shape = (self._capacity, len(self._counts), *rows.shape[1:])
                self._rings[name] = np.empty(shape, rows.dtype)
        worlds = np.flatnonzero(running.cpu().numpy()[: len(self._counts)])
        for name, ring in self._rings.items():
            ring[frame % self._capacity, worlds] = values[name][worlds]
        self._counts[worlds] = frame + 1

    def clips(
        self,
        scores: Sequence[float] | Array,
        noun: str = "episode",
        scene_for: Callable[[Values], Scene] | None = None,
    ) -> list[Clip]:
        """Return a typical episode and the worst, by each world's score.

        If a new episode changes a world's scene, `scene_for` must give it from an episode's log.
        """
        try:
            if not self._rings or (scene_for is None and self._env.scene() is None):
                return []
        except Exception as error:
            not_drawn(error)
            return []

        def clip_of(world: int) -> Clip:
            count = self._counts[world]
            rows = np.arange(max(count - self._capacity, 0), count)
            log = {name: ring[rows % self._capacity, world] for name, ring in self._rings.items()}
            scene = scene_for(log) if scene_for else self._env.scene(world)
            assert scene
            return Clip(scene, log, self._rate_hz, start=rows[0] / self._rate_hz)

        return typical_and_worst(scores[: len(self._counts)], clip_of, noun)

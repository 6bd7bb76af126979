"""Plays timed action chunks. It has no I/O and reads no clock: callers pass monotonic seconds."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest

EARLY = 0.25  # of a step: a tick this early still gets its own step, so jitter repeats none


class ChunkPlayer:
    """Plays a policy's action chunks one step at a time, and blends each into the next.

    Step k of a chunk is for the time `observed_at + k / rate_hz`, however late it arrives.
    `channels` describe one step. A new chunk fades in over its first `blend_steps` live steps.
    """

    def __init__(self, channels: Iterable[Channel], rate_hz: float, blend_steps: int = 2) -> None:
        if not 0 < rate_hz < math.inf or blend_steps < 0:
            raise InputError(
                f"A chunk player needs rate_hz above 0 and blend_steps of 0 or more, "
                f"not {rate_hz} and {blend_steps}."
            )
        self._channels, self._rate_hz, self._blend_steps = tuple(channels), rate_hz, blend_steps
        self.clear()

    def clear(self) -> None:
        """Drop the chunk that is playing."""
        self._chunk: dict[str, Array] = {}
        self._steps = 0
        self.observed_at = -math.inf  # of the chunk that is playing

    def add(self, chunk: Values, observed_at: float, now: float) -> bool:
        """Play `chunk`, each channel (steps, ...), from now on.

        Returns False, and changes nothing, if it has expired or is no newer than the last one.
        Raises InputError if it is misshapen, not finite, or stamped in the future.
        """
        values = self._checked(chunk)
        if not -math.inf < observed_at <= now < math.inf:
            raise InputError(f"A chunk is stamped {observed_at} s, but the time is {now} s.")
        steps, first = len(next(iter(values.values()))), self._index(observed_at, now)
        if observed_at <= self.observed_at or first >= steps:
            return False
        if self.remaining(now):
            playing = self._index(self.observed_at, now)
            for ahead in range(min(self._blend_steps, steps - first)):
                share, old = (ahead + 1) / (self._blend_steps + 1), playing + ahead
                for name, value in values.items():
                    before = self._chunk[name][min(old, self._steps - 1)]
                    value[first + ahead] = before + share * (value[first + ahead] - before)
        self._chunk, self._steps, self.observed_at = values, steps, observed_at
        return True

    def remaining(self, now: float) -> int:
        """The number of steps left at the time `now`, including the current one."""
        if not self.observed_at <= now < math.inf or not self._steps:
            return 0
        return max(0, self._steps - self._index(self.observed_at, now))

    def command(self, now: float) -> dict[str, Array] | None:
        """The step for the time `now`, or None if the chunk has run out. None is repeated."""
        if not self.remaining(now):
            return None
        index = self._index(self.observed_at, now)
        return {c.name: self._chunk[c.name][index].astype(c.dtype) for c in self._channels}

    def _index(self, observed_at: float, now: float) -> int:
        return math.floor((now - observed_at) * self._rate_hz + EARLY)

    def _checked(self, chunk: Values) -> dict[str, Array]:
        values = {}
        for channel in self._channels:
            try:
                value = values[channel.name] = np.array(chunk[channel.name], dtype=np.float64)
            except (KeyError, TypeError, ValueError):
                raise InputError(f"A chunk has no array of numbers for {channel.name}.") from None
            if value.shape[1:] != channel.shape or not len(value):
                wanted = ", ".join(map(str, ("steps", *channel.shape)))
                raise InputError(f"A chunk of {channel.name} is {value.shape}, not ({wanted}).")
            if not (np.abs(value) <= np.finfo(np.float32).max).all():
                raise InputError(f"A chunk of {channel.name} holds NaN or infinity.")
        if len({len(value) for value in values.values()}) != 1:
            raise InputError("A chunk's channels must all have the same number of steps.")
        return values


class PolicyPlayer:
    """Gives one command a tick from any bundle, whether or not its policy outputs chunks.

    `policy` is the bundle's `PolicyRunner.step`. An ordinary policy runs on every tick. A chunking
    policy runs on the observation nearest to `decision_steps` after its last one, and its chunks
    are played in between. The manifest sets the blend's length, since blending delays feedback and
    can topple a quick robot.
    """

    def __init__(self, manifest: Manifest, policy: Callable[[Values], dict[str, Array]]) -> None:
        self._manifest, self._policy = manifest, policy
        self._chunks = ChunkPlayer(manifest.commands, manifest.rate_hz, manifest.blend_steps)
        self.clear()

    def clear(self) -> None:
        """Drop the queued chunk. Call this whenever the policy is reset."""
        self._chunks.clear()
        self._offered_at = -math.inf

    def step(self, inputs: Values, observed_at: float, now: float) -> dict[str, Array] | None:
        """The command for this tick, or None if the chunk has run out. Call it at `rate_hz`.

        `inputs` are the latest readings, and `observed_at` is the time of the oldest of them.
        """
        manifest, chunks = self._manifest, self._chunks
        if not manifest.chunk_steps:
            return self._policy(inputs)
        if observed_at > self._offered_at:
            # The next observation is expected as long after this one as this came after the last.
            midway = observed_at + (observed_at - self._offered_at) / 2
            due = (midway - chunks.observed_at) * manifest.rate_hz >= manifest.decision_steps
            self._offered_at = observed_at
            if due or not chunks.remaining(now):
                chunks.add(self._policy(inputs), observed_at, now)
        return chunks.command(now)

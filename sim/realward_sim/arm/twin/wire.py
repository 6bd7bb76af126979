"""The wire between an arm's servos and their computer, which loses, damages and delays packets."""

from collections import deque

import numpy as np


class Wire:
    """A serial link; `loss` and `corruption` are shares of packets, `jitter` a delay in s."""

    def __init__(self, loss: float, corruption: float, jitter: float, seed: int) -> None:
        self._loss, self._corruption, self._jitter = loss, corruption, jitter
        self._random = np.random.default_rng(seed)
        self._held: deque[tuple[float, bytes]] = deque()

    def reaches_servos(self) -> bool:
        """Draw whether a request arrives; servos ignore a damaged one, so that is lost too."""
        return self._random.random() >= self._loss + self._corruption

    def reply(self, packet: bytes) -> bytes:
        """Return what arrives of a servo's packet: nothing, all, or all with one bit flipped."""
        draw = self._random.random()
        if draw < self._loss:
            return b""
        if draw < self._loss + self._corruption:
            damaged, bit = bytearray(packet), int(self._random.integers(8 * len(packet)))
            damaged[bit // 8] ^= 1 << bit % 8
            return bytes(damaged)
        return packet

    def hold(self, replies: bytes, now: float) -> None:
        """Queue replies for a random, mostly short delay, in order, as a USB adapter does."""
        self._held.append((now + self._jitter * self._random.random() ** 4, replies))

    def due(self, until: float) -> bytes:
        """Remove and return the queued bytes whose delay ends before `until`."""
        arrived = b""
        while self._held and self._held[0][0] < until:
            arrived += self._held.popleft()[1]
        return arrived

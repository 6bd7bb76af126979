"""The wire between an arm's servos and their computer, which loses, damages and delays packets."""

from collections import deque

import numpy as np


class Wire:
    """`loss` and `corruption` are shares of the packets. `jitter` is the longest delay, in s."""

    def __init__(self, loss: float, corruption: float, jitter: float, seed: int) -> None:
        self._loss, self._corruption, self._jitter = loss, corruption, jitter
        self._random = np.random.default_rng(seed)
        self._held: deque[tuple[float, bytes]] = deque()

    def reaches_servos(self) -> bool:
        """Draws one packet's fate. Servos ignore a damaged packet, so that is a lost one."""
        return self._random.random() >= self._loss + self._corruption

    def reply(self, packet: bytes) -> bytes:
        """What arrives of a servo's packet. The flipped bit may be in its header or length."""
        draw = self._random.random()
        if draw < self._loss:
            return b""
        if draw < self._loss + self._corruption:
            spoilt, bit = bytearray(packet), int(self._random.integers(8 * len(packet)))
            spoilt[bit // 8] ^= 1 << bit % 8
            return bytes(spoilt)
        return packet

    def hold(self, replies: bytes, now: float) -> None:
        """As a USB adapter does: mostly for a moment, and always in order."""
        self._held.append((now + self._jitter * self._random.random() ** 4, replies))

    def due(self, until: float) -> bytes:
        arrived = b""
        while self._held and self._held[0][0] < until:
            arrived += self._held.popleft()[1]
        return arrived

"""The imperfect radio link and battery of a Crazyflie twin behind its wire protocol."""

from collections import deque
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from realward_sim.interfaces import Settings

EMPTY_VOLTS, FULL_VOLTS = 3.3, 4.2  # at rest
_Share = Annotated[float, Field(ge=0, le=1)]
_INTACT_BYTES = 2  # the header, and a log block's number


class RadioSettings(Settings):
    """The radio's longest delay in seconds, and the shares of lost and corrupt packets."""

    jitter: Annotated[float, Field(ge=0, le=1)] = 0.006
    loss: _Share = 0.01
    corruption: _Share = 0.002


class BatterySettings(Settings):
    """The battery's starting volts, its sag in volts at hover, and its minutes of hover."""

    volts: Annotated[float, Field(ge=2.5, le=4.35)] = 4.1
    sag: Annotated[float, Field(ge=0, le=2)] = 0.45
    minutes: Annotated[float, Field(gt=0)] = 7.0


class RadioLink:
    """One direction of the radio link; packets are delayed at random, but stay in order."""

    def __init__(self, settings: RadioSettings, random: np.random.Generator) -> None:
        self._settings, self._random = settings, random
        self._under_way: deque[tuple[float, bytes]] = deque()

    def send(self, packet: bytes, now: float, losable: bool, garbles: bool = False) -> None:
        """Queue a packet, which may be dropped if `losable`, or arrive damaged if `garbles`.

        cflib does not repeat a request over UDP, so only streamed packets may be `losable`.
        """
        settings, random = self._settings, self._random
        if losable and random.random() < settings.loss:
            return
        if losable and random.random() < settings.corruption:
            if not garbles:  # the receiver's radio finds the checksum wrong
                return
            packet = self._garbled(packet)
        self._under_way.append((now + random.uniform(0, settings.jitter), packet))

    def arrivals(self, until: float) -> Iterator[bytes]:
        """Remove and yield the packets that have arrived by the time `until`."""
        while self._under_way and self._under_way[0][0] <= until:
            yield self._under_way.popleft()[1]

    def _garbled(self, packet: bytes) -> bytes:
        """Cut short, or with one bit flipped."""
        place, changed = int(self._random.integers(_INTACT_BYTES, len(packet))), bytearray(packet)
        changed[place] ^= 1 << int(self._random.integers(8))
        return packet[:place] if self._random.random() < 0.5 else bytes(changed)


class Battery:
    """A battery that drains with use and sags under load; the firmware compensates thrust."""

    def __init__(self, settings: BatterySettings) -> None:
        self._settings = settings
        self.resting_volts = settings.volts

    def draw(self, load: float, seconds: float) -> float:
        """Drain at `load` times the hover thrust for `seconds`, and return the terminal volts."""
        current, settings = load**1.5, self._settings
        used = (FULL_VOLTS - EMPTY_VOLTS) * current * seconds / (60 * settings.minutes)
        self.resting_volts = max(self.resting_volts - used, 0.0)
        return float(self.resting_volts - settings.sag * current)

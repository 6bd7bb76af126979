"""Takes the robot from its own controller, a little on each call, so that nothing waits."""

import contextlib
import json
import math
import secrets
from collections.abc import Callable, Generator, Iterator

from realward_hardware.drivers.go2 import wire
from realward_hardware.drivers.go2.network import Network, arrivals
from realward_hardware.errors import CheckError

SWITCHER, SPORT = "motion_switcher", "sport"
CHECK, RELEASE = (SWITCHER, 1001), (SWITCHER, 1003)
DAMP, LIE_DOWN = (SPORT, 1001), (SPORT, 1005)
ANSWER_SECONDS, LYING_SECONDS, RELEASE_SECONDS, ATTEMPTS = 5.0, 6.0, 1.0, 3
REPEAT_SECONDS, POLL_SECONDS = 0.25, 0.1
KNOWN_SECONDS = 1.0  # after which the last answer no longer says what is on
QUEUE = 16  # answers to other clients arrive on the same topics


class SportMode:
    """A client of the robot's own controller. The driver steps its procedures, as generators."""

    def __init__(self, network: Network, clock: Callable[[], float]) -> None:
        self.released = False  # by us, as far as is known. Until then, a LowCmd would fight it
        self.damped = False  # whether its own controller has agreed to the latest request to damp
        self._mode, self._answered_at = "", -math.inf
        self._clock, services = clock, (SWITCHER, SPORT)
        self._requests = {
            name: network.writer(f"rt/api/{name}/request", wire.Request, QUEUE) for name in services
        }
        self._responses = {
            name: network.reader(f"rt/api/{name}/response", wire.Response, QUEUE)
            for name in services
        }

    @property
    def mode(self) -> str | None:
        """The name of the mode that is on, "" for none, or None if the robot has not said."""
        return self._mode if self._clock() - self._answered_at <= KNOWN_SECONDS else None

    def watch(self) -> Iterator[None]:
        """Keeps asking which mode is on: the app or the remote can bring one back at any time."""
        while True:
            with contextlib.suppress(CheckError):
                yield from self._check(KNOWN_SECONDS)
            yield from self._wait(POLL_SECONDS)

    def release(self, is_lying: Callable[[], bool]) -> Iterator[None]:
        """Ends once the robot says that no mode is on. Raises CheckError if it will not."""
        for attempt in range(ATTEMPTS + 1):
            mode = yield from self._check(ANSWER_SECONDS)
            if not mode:
                self.released = True
                return
            if attempt < ATTEMPTS:
                yield from self._call(*LIE_DOWN, ANSWER_SECONDS)
                yield from self._wait(LYING_SECONDS, until=is_lying)
                if not is_lying():  # released while standing, it would drop
                    raise CheckError(f"the robot did not lie down within {LYING_SECONDS:g} s")
                yield from self._call(*RELEASE, ANSWER_SECONDS)
                yield from self._wait(RELEASE_SECONDS)
        raise CheckError(f"the robot is still in its mode {mode!r} after {ATTEMPTS} releases")

    def hold_down(self) -> Iterator[None]:
        """Asks its own controller to damp, again and again, unless it is known to be off."""
        self.damped = False
        while True:
            if self.mode != "":
                with contextlib.suppress(CheckError):
                    yield from self._call(*DAMP, REPEAT_SECONDS)
                    self.damped = True
            yield from self._wait(POLL_SECONDS)

    def _check(self, seconds: float) -> Generator[None, None, str]:
        self._mode = _mode_name((yield from self._call(*CHECK, seconds)))
        self._answered_at = self._clock()
        if self._mode:
            self.released = False
        return self._mode

    def _send(self, service: str, api: int) -> int:
        number = secrets.randbits(62)
        header = wire.RequestHeader(
            wire.Identity(number, api), wire.Lease(0), wire.RequestPolicy(0, False)
        )
        self._requests[service].write(wire.Request(header, "{}", []))
        return number

    def _call(self, service: str, api: int, seconds: float) -> Generator[None, None, str]:
        number, deadline = self._send(service, api), self._clock() + seconds
        while self._clock() < deadline:
            yield
            for response in arrivals(self._responses[service], QUEUE):
                if response.header.identity.id == number:
                    if code := response.header.status.code:
                        raise CheckError(f"{service} refused request {api} with the code {code}")
                    return str(response.data)
        raise CheckError(f"{service} did not answer request {api} within {seconds:g} s")

    def _wait(self, seconds: float, until: Callable[[], bool] = bool) -> Iterator[None]:
        end = self._clock() + seconds
        while self._clock() < end and not until():
            yield


def _mode_name(answer: str) -> str:
    try:
        name = json.loads(answer)["name"]
    except (ValueError, KeyError, TypeError, RecursionError):
        name = None
    if not isinstance(name, str):
        raise CheckError(f"{SWITCHER} gave an answer that names no mode: {answer[:80]!r}")
    return name

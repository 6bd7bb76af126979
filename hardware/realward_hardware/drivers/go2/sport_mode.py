"""Takes the robot from its own controller, a little on each call, so that nothing waits."""

import contextlib
import json
import secrets
from collections.abc import Callable, Generator, Iterator

from realward_hardware.drivers.go2 import wire
from realward_hardware.drivers.go2.network import Network, arrivals
from realward_hardware.errors import CheckError

SWITCHER, SPORT = "motion_switcher", "sport"
CHECK, RELEASE = (SWITCHER, 1001), (SWITCHER, 1003)
DAMP, LIE_DOWN = (SPORT, 1001), (SPORT, 1005)
ANSWER_SECONDS, LYING_SECONDS, RELEASE_SECONDS, ATTEMPTS = 5.0, 6.0, 1.0, 3
REPEAT_SECONDS = 0.25
QUEUE = 16  # answers to other clients arrive on the same topics


class SportMode:
    def __init__(self, network: Network, clock: Callable[[], float]) -> None:
        self.released = False  # as far as is known. Until then, a LowCmd would fight the robot
        self._clock, services = clock, (SWITCHER, SPORT)
        self._requests = {
            name: network.writer(f"rt/api/{name}/request", wire.Request, QUEUE) for name in services
        }
        self._responses = {
            name: network.reader(f"rt/api/{name}/response", wire.Response, QUEUE)
            for name in services
        }

    def release(self, is_lying: Callable[[], bool]) -> Iterator[None]:
        """Ends once the robot says that no mode is on. Raises CheckError if it will not."""
        for attempt in range(ATTEMPTS + 1):
            mode = yield from self._check(ANSWER_SECONDS)
            if not mode:
                return
            if attempt < ATTEMPTS:
                yield from self._call(*LIE_DOWN, ANSWER_SECONDS)
                yield from self._wait(LYING_SECONDS, until=is_lying)
                if not is_lying():  # released while standing, it would drop
                    raise CheckError(f"the robot did not lie down within {LYING_SECONDS:g} s")
                yield from self._call(*RELEASE, ANSWER_SECONDS)
                self.released = True
                yield from self._wait(RELEASE_SECONDS)
        raise CheckError(f"the robot is still in its mode {mode!r} after {ATTEMPTS} releases")

    def hold_down(self) -> Iterator[None]:
        """Asks its own controller to damp, again and again, until it says that no mode is on."""
        while True:
            self._send(*DAMP)
            with contextlib.suppress(CheckError):
                if not (yield from self._check(REPEAT_SECONDS)):
                    return
                yield from self._wait(REPEAT_SECONDS)

    def _check(self, seconds: float) -> Generator[None, None, str]:
        mode = _mode_name((yield from self._call(*CHECK, seconds)))
        self.released = not mode
        return mode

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

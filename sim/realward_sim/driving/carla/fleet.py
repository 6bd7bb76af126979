"""CARLA servers that step together, while any that load or recover do so in the background."""

import logging
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import torch

from realward_hardware.errors import CheckError, InputError
from realward_sim.driving.carla.episode import Conditions, Episode, commands_of
from realward_sim.driving.carla.messages import SimulatorError
from realward_sim.driving.carla.server import (
    Server,
    ServerLostError,
    in_background,
    open_servers,
)
from realward_sim.interfaces import Tensors

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    """A failure of the simulator, which never counts against the policy."""

    server: str
    route: str | None  # None if no route was under way
    seconds: float  # of simulated time into it
    reason: str

    def __str__(self) -> str:
        when = f", {self.seconds:g} s into route {self.route}" if self.route is not None else ""
        return f"CARLA at {self.server}{when}: {self.reason}"


@dataclass
class Slot:
    """A server, with its row in the batch and what it is doing."""

    row: int
    server: Server
    episode: Episode | None = None  # while it drives
    pending: "futures.Future[Any] | None" = None  # while it works in the background
    failures_in_a_row: int = 0
    is_lost: bool = False

    def start(self, work: Callable[[], Any], after_failure: bool = False) -> None:
        """Run `work` in the background; `after_failure` first drops the old connection."""

        def run() -> Any:
            if after_failure:
                self.server.drop()
            return work()

        self.episode, self.pending = None, in_background(run)

    def show(
        self, observation: Tensors, batch: dict[str, torch.Tensor], rows: int, device: torch.device
    ) -> None:
        """Write this slot's row of `batch`; the first write fills every row with valid values."""
        for name, value in observation.items():
            if name not in batch:
                batch[name] = value.expand(rows, *value.shape[1:]).to(device).clone()
            batch[name][self.row] = value[0]


class Fleet:
    """The servers of a run, and the failures that they have had."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self.servers = open_servers(conditions.sim)
        self.slots = [Slot(row, server) for row, server in enumerate(self.servers)]
        self.failures: list[Failure] = []

    def connect(self) -> list[str]:
        """Connect to every server, and return the towns that all reachable ones have."""
        errors = _errors_of({slot.row: in_background(slot.server.connect) for slot in self.slots})
        if len(errors) == len(self.slots):
            kind = InputError if self._conditions.sim.servers else CheckError
            address = self.servers[0].address
            raise kind(f"There is no CARLA server to use. At {address}: {errors[0]}")
        for row, error in errors.items():
            self.note(self.slots[row], error)
        towns = [set(server.towns) for server in self.servers if server.was_reached]
        return sorted(set.intersection(*towns))

    def driving(self) -> list[Slot]:
        """Return the slots that are in an episode."""
        return [slot for slot in self.slots if slot.episode]

    def step(self, commands: Tensors) -> dict[int, SimulatorError]:
        """Advance every driving slot's world in parallel, and return any failures by row."""
        episodes = {slot.row: slot.episode for slot in self.slots if slot.episode}
        wanted = commands_of(commands, list(episodes), self._conditions.car)
        calls = {
            row: in_background(episode.drive_on, command, episode.traffic_commands())
            for (row, episode), command in zip(episodes.items(), wanted, strict=True)
        }
        return _errors_of(calls)

    def ready(self) -> list[tuple[Slot, "futures.Future[Any]"]]:
        """Return the finished background work, waiting for some only if no slot is driving."""
        busy = [(slot, slot.pending) for slot in self.slots if slot.pending]
        if not self.driving():
            futures.wait([work for _, work in busy], return_when=futures.FIRST_COMPLETED)
        done = [(slot, work) for slot, work in busy if work.done()]
        for slot, _ in done:
            slot.pending = None
        return done

    def note(self, slot: Slot, error: SimulatorError, route: str | None = None) -> None:
        """Record a failure, and give the server up after more than two routes' worth of tries."""
        seconds = slot.episode.steps / self._conditions.driving.rate_hz if slot.episode else 0.0
        slot.failures_in_a_row += 1
        most = 2 * (self._conditions.sim.retries + 1)
        slot.is_lost = isinstance(error, ServerLostError) or slot.failures_in_a_row > most
        reason = f"{error} The server is given up." if slot.is_lost else str(error)
        self.failures.append(Failure(slot.server.address, route, seconds, reason))
        _log.warning("%s", self.failures[-1])
        slot.episode = None
        if slot.is_lost:
            in_background(slot.server.close)

    def close(self) -> None:
        """Release all servers in parallel, and stop those that were started here."""
        for closing in [in_background(server.close) for server in self.servers]:
            closing.result()


def _errors_of(calls: "dict[int, futures.Future[Any]]") -> dict[int, SimulatorError]:
    """Wait for every call, and return the simulator's failures by row."""
    errors = {}
    for row, call in calls.items():
        try:
            call.result()
        except SimulatorError as error:
            errors[row] = error
    return errors

"""Servers that step together, while those that are loading or recovering keep to themselves."""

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
    close_all,
    in_background,
    open_servers,
)
from realward_sim.interfaces import Tensors

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    """Of the simulator, never of the driving."""

    server: str
    route: str | None  # None if no route was under way
    seconds: float  # of simulated time into it
    reason: str

    def __str__(self) -> str:
        when = f", {self.seconds:g} s into route {self.route}" if self.route is not None else ""
        return f"CARLA at {self.server}{when}: {self.reason}"


@dataclass
class Seat:
    """A server, and its row in the batch."""

    row: int
    server: Server
    episode: Episode | None = None  # while it drives
    pending: "futures.Future[Any] | None" = None  # while it is busy on its own
    strikes: int = 0  # failures in a row
    is_lost: bool = False

    def start(self, work: Callable[[], Any], after_failure: bool = False) -> None:
        def run() -> Any:
            if after_failure:
                self.server.drop()
            return work()

        self.episode, self.pending = None, in_background(run)

    def show(
        self, observation: Tensors, batch: dict[str, torch.Tensor], rows: int, device: torch.device
    ) -> None:
        """Write its row of `batch`. The first to do so fills every row, so that all are valid."""
        for name, value in observation.items():
            if name not in batch:
                batch[name] = value.expand(rows, *value.shape[1:]).to(device).clone()
            batch[name][self.row] = value[0]


class Fleet:
    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self.servers = open_servers(conditions.sim)
        self.seats = [Seat(row, server) for row, server in enumerate(self.servers)]
        self.failures: list[Failure] = []

    def connect(self) -> list[str]:
        """Waits for every server's first answer. Returns the towns that all those have."""
        tries = [in_background(server.connect) for server in self.servers]
        errors = []
        for seat, attempt in zip(self.seats, tries, strict=True):
            try:
                attempt.result()
            except SimulatorError as error:
                errors.append((seat, error))
        if len(errors) == len(self.seats):
            seat, first = errors[0]
            kind = InputError if self._conditions.sim.servers else CheckError
            raise kind(f"There is no CARLA server to use. At {seat.server.address}: {first}")
        for seat, failure in errors:
            self.note(seat, failure)
        towns = [set(server.towns) for server in self.servers if server.was_reached]
        return sorted(set.intersection(*towns))

    def driving(self) -> list[Seat]:
        return [seat for seat in self.seats if seat.episode]

    def step(self, commands: Tensors) -> dict[int, SimulatorError]:
        """Moves every driving seat's world on. Returns what went wrong, by row."""
        episodes = {seat.row: seat.episode for seat in self.seats if seat.episode}
        wanted = commands_of(commands, list(episodes), self._conditions.car)
        calls = {
            row: in_background(episode.drive_on, command, episode.traffic_commands())
            for (row, episode), command in zip(episodes.items(), wanted, strict=True)
        }
        errors = {}
        for row, call in calls.items():
            try:
                call.result()
            except SimulatorError as error:
                errors[row] = error
        return errors

    def ready(self) -> list[tuple[Seat, "futures.Future[Any]"]]:
        """Takes the background work that is done. It waits for some only if nobody is driving."""
        busy = [(seat, seat.pending) for seat in self.seats if seat.pending]
        if not self.driving():
            futures.wait([work for _, work in busy], return_when=futures.FIRST_COMPLETED)
        done = [(seat, work) for seat, work in busy if work.done()]
        for seat, _ in done:
            seat.pending = None
        return done

    def note(self, seat: Seat, error: SimulatorError, route: str | None = None) -> None:
        """Records a failure. A server is given up once two routes' tries could not explain it."""
        seconds = seat.episode.steps / self._conditions.driving.rate_hz if seat.episode else 0.0
        seat.strikes += 1
        most = 2 * (self._conditions.sim.retries + 1)
        seat.is_lost = isinstance(error, ServerLostError) or seat.strikes > most
        reason = str(error) + " The server is given up." * seat.is_lost
        self.failures.append(Failure(seat.server.address, route, seconds, reason))
        _log.warning("%s", self.failures[-1])
        seat.episode = None
        if seat.is_lost:
            in_background(seat.server.close)

    def close(self) -> None:
        close_all(self.servers)

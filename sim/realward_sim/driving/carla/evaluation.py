"""Shares routes out among the servers, and drives again any on which the simulator failed."""

import collections
import functools
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import torch

from realward_sim.driving.carla.episode import Conditions, Episode
from realward_sim.driving.carla.fleet import Fleet, Seat
from realward_sim.driving.carla.jobs import Job, UnplannableError
from realward_sim.driving.carla.journal import Journal
from realward_sim.driving.carla.messages import SimulatorError
from realward_sim.interfaces import Controller, Tensors


class Tour:
    """A seat connects, takes a route, drives it, clears up, and goes round again."""

    def __init__(
        self,
        fleet: Fleet,
        jobs: Sequence[Job],
        conditions: Conditions,
        journal: Journal,
        device: torch.device,
    ) -> None:
        self._fleet, self._jobs, self._conditions = fleet, jobs, conditions
        self._journal, self._device = journal, device
        self._waiting = collections.deque(i for i in range(len(jobs)) if i not in journal.drives)
        self._taken: dict[int, int] = {}  # the job of each row that has one
        self._tries: collections.Counter[int] = collections.Counter()
        self._seen: dict[str, torch.Tensor] = {}
        self.unplannable: dict[int, str] = {}
        self.unlit: set[str] = set()  # towns with no signals
        self.dropped_frames = self.steps = self.pedestrian_steps = 0

    def run(self, controller: Controller) -> None:
        fleet = self._fleet
        controller.start(len(fleet.seats))
        while self._deal():
            for seat, work in fleet.ready():
                self._receive(seat, work, controller)
            if seats := fleet.driving():
                errors = fleet.step(controller.act(self._seen))
                for seat in seats:
                    if seat.row in errors:
                        self._fail(seat, errors[seat.row])
                    else:
                        self._judge(seat)

    def _deal(self) -> bool:
        """Gives waiting routes to idle seats. False once there is nothing more to wait for."""
        seats = [seat for seat in self._fleet.seats if not seat.is_lost]
        for seat in seats:
            if seat.episode or seat.pending or not self._waiting:
                continue
            if not seat.server.is_connected:  # it takes no route that another could be driving
                seat.start(seat.server.connect)
                continue
            index = self._taken[seat.row] = self._waiting.popleft()
            video = self._journal.video(index) if self._conditions.sim.video else None
            job = self._jobs[index]
            seat.start(functools.partial(Episode, seat.server, job, self._conditions, video))
        # A seat that is only recovering is not worth waiting for once the routes are done.
        return any(
            seat.episode or (seat.pending and (self._waiting or self._taken or not seat.strikes))
            for seat in seats
        )

    def _receive(self, seat: Seat, work: "Future[Any]", controller: Controller) -> None:
        try:
            outcome = work.result()
        except SimulatorError as error:
            return self._fail(seat, error)
        except UnplannableError as error:
            self.unplannable[self._taken.pop(seat.row)] = str(error)
            return None
        if isinstance(outcome, Episode):
            seat.episode = outcome
            if not outcome.trip.road_map.signals:
                self.unlit.add(outcome.job.town)
            self._see(seat, outcome.observe(scoring=True))
            rows = torch.arange(len(self._fleet.seats), device=self._device)
            controller.forget(rows == seat.row)
        elif outcome is not None:
            self.dropped_frames += outcome
        return None

    def _judge(self, seat: Seat) -> None:
        episode = seat.episode
        assert episode
        self._see(seat, episode.judge().observation)
        if episode.finished:
            self._journal.add(self._taken.pop(seat.row), episode.result())
            self.steps += episode.steps
            self.pedestrian_steps += episode.pedestrian_steps
            seat.strikes = 0
            seat.start(episode.end)

    def _fail(self, seat: Seat, error: SimulatorError) -> None:
        index = self._taken.pop(seat.row, None)
        self._fleet.note(seat, error, None if index is None else self._jobs[index].name)
        self._journal.add_failure(self._fleet.failures[-1])
        if index is not None:
            self._tries[index] += 1
            if self._tries[index] <= self._conditions.sim.retries:
                self._waiting.appendleft(index)
        if not seat.is_lost:
            seat.start(lambda: None, after_failure=True)

    def _see(self, seat: Seat, observation: Tensors) -> None:
        """A row with no drive keeps some valid observation, and its commands go nowhere."""
        seat.show(observation, self._seen, len(self._fleet.seats), self._device)

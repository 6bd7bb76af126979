"""Distributes routes among the servers, and retries those on which the simulator failed."""

import collections
import functools
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import torch

from realward_sim.driving.carla.episode import Conditions, Episode
from realward_sim.driving.carla.fleet import Fleet, Slot
from realward_sim.driving.carla.jobs import Job, UnplannableError
from realward_sim.driving.carla.journal import Journal
from realward_sim.driving.carla.messages import SimulatorError
from realward_sim.interfaces import Controller, Tensors


class RouteRunner:
    """Drives every job once: each slot connects, takes a route, drives it and cleans up."""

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
        self.unsignalled: set[str] = set()  # towns with no light or stop sign
        self.dropped_frames = self.steps = self.pedestrian_steps = 0

    def run(self, controller: Controller) -> None:
        """Drive all jobs that the journal does not have yet, adding each to it."""
        fleet = self._fleet
        controller.start(len(fleet.slots))
        while self._assign_routes():
            for slot, work in fleet.ready():
                self._receive(slot, work, controller)
            if slots := fleet.driving():
                errors = fleet.step(controller.act(self._seen))
                for slot in slots:
                    if slot.row in errors:
                        self._fail(slot, errors[slot.row])
                    else:
                        self._judge(slot)

    def _assign_routes(self) -> bool:
        """Give waiting routes to idle slots; return False once no work is left."""
        slots = [slot for slot in self._fleet.slots if not slot.is_lost]
        for slot in slots:
            if slot.episode or slot.pending or not self._waiting:
                continue
            if not slot.server.is_connected:  # it takes no route that another could be driving
                slot.start(slot.server.connect)
                continue
            index = self._taken[slot.row] = self._waiting.popleft()
            video = self._journal.video(index) if self._conditions.sim.video else None
            job = self._jobs[index]
            slot.start(functools.partial(Episode, slot.server, job, self._conditions, video))
        # A slot that is only recovering is not worth waiting for once the routes are done.
        return any(
            slot.episode
            or (slot.pending and (self._waiting or self._taken or not slot.failures_in_a_row))
            for slot in slots
        )

    def _receive(self, slot: Slot, work: "Future[Any]", controller: Controller) -> None:
        try:
            outcome = work.result()
        except SimulatorError as error:
            return self._fail(slot, error)
        except UnplannableError as error:
            self.unplannable[self._taken.pop(slot.row)] = str(error)
            return None
        if isinstance(outcome, Episode):
            slot.episode = outcome
            if not outcome.trip.road_map.signals:
                self.unsignalled.add(outcome.job.town)
            self._see(slot, outcome.observe(scoring=True))
            rows = torch.arange(len(self._fleet.slots), device=self._device)
            controller.forget(rows == slot.row)
        elif outcome is not None:
            self.dropped_frames += outcome
        return None

    def _judge(self, slot: Slot) -> None:
        episode = slot.episode
        assert episode
        self._see(slot, episode.judge().observation)
        if episode.finished:
            self._journal.add(self._taken.pop(slot.row), episode.result())
            self.steps += episode.steps
            self.pedestrian_steps += episode.pedestrian_steps
            slot.failures_in_a_row = 0
            slot.start(episode.end)

    def _fail(self, slot: Slot, error: SimulatorError) -> None:
        index = self._taken.pop(slot.row, None)
        self._fleet.note(slot, error, None if index is None else self._jobs[index].name)
        self._journal.add_failure(self._fleet.failures[-1])
        if index is not None:
            self._tries[index] += 1
            if self._tries[index] <= self._conditions.sim.retries:
                self._waiting.appendleft(index)
        if not slot.is_lost:
            slot.start(lambda: None, after_failure=True)

    def _see(self, slot: Slot, observation: Tensors) -> None:
        """Write a slot's observation. An idle row keeps a valid one, and is not driven."""
        slot.show(observation, self._seen, len(self._fleet.slots), self._device)

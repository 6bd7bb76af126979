"""CARLA servers as a batch of worlds to train in, one world each."""

import functools
import weakref
from collections.abc import Iterator

import torch
from typing_extensions import override

from realward_hardware.errors import CheckError, InputError
from realward_sim.driving.carla.episode import Conditions, Episode
from realward_sim.driving.carla.fleet import Fleet, Slot
from realward_sim.driving.carla.jobs import Job, UnplannableError, for_training
from realward_sim.driving.carla.messages import SimulatorError
from realward_sim.driving.terms import FUSED_REWARDS
from realward_sim.driving.worlds import reward_weights
from realward_sim.interfaces import EnvSpec, Step, Tensors
from realward_sim.interfaces.env import UnsavableEnv

_RECOVERED_AFTER = 100  # good steps, after which a server's failures are forgotten
_MOST_UNPLANNABLE = 100  # routes in a row


class CarlaEnv(UnsavableEnv):
    """A training environment with one world on each CARLA server.

    A world whose server has failed is `invalid` at every step, up to the one that brings its next
    episode's first observation. The other worlds do not wait for it.
    """

    invalid_means_nan = False

    def __init__(
        self, conditions: Conditions, spec: EnvSpec, seed: int, device: torch.device
    ) -> None:
        self.spec, self.num_envs, self.device = spec, conditions.sim.count, device
        training = "reward", "terminations", "curriculum"
        conditions.driving.require_kernel_terms("Training on sim=carla", *training)
        self.reward_names = FUSED_REWARDS
        self.reward_weights = reward_weights(conditions.driving, device)
        self._conditions, self._seed = conditions, seed
        self.fleet = Fleet(conditions)
        self.close = weakref.finalize(self, self.fleet.close)
        self._jobs: list[Iterator[Job]] = []
        self._seen: dict[str, torch.Tensor] = {}

    @override
    def reset(self) -> Tensors:
        if not self._jobs:
            towns = self.fleet.connect()
            self._jobs = for_training(self._conditions.driving, towns, self._seed, self.num_envs)
        slots = [slot for slot in self.fleet.slots if not slot.is_lost and not slot.pending]
        self._renew(slots)
        self._collect()
        return self._copy()

    @override
    def step(self, commands: Tensors) -> Step:
        slots, errors = self.fleet.driving(), self.fleet.step(commands)
        terms = torch.zeros(self.num_envs, len(self.reward_names))
        terminated, truncated, valid = torch.zeros(3, self.num_envs, dtype=torch.bool)
        metrics: dict[str, torch.Tensor] = {}
        for slot in slots:
            episode, row = slot.episode, slot.row
            assert episode
            if row in errors:
                self._recover(slot, errors[row], episode.job.name)
                continue
            step = episode.judge()
            if step.invalid[0]:
                self._recover(
                    slot, SimulatorError("It sent an impossible state."), episode.job.name
                )
                continue
            self._see(slot, step.final_observation or step.observation)
            valid[row], terms[row] = True, step.reward_terms[0]
            terminated[row] = bool(step.terminated[0]) or episode.fall is not None
            truncated[row] = step.truncated[0] & ~terminated[row]
            for name, value in step.metrics.items():
                metrics.setdefault(name, torch.zeros(self.num_envs))[row] = value[0]
            if episode.finished or episode.steps >= _RECOVERED_AFTER:
                slot.failures_in_a_row = 0
        final = self._copy()
        self._renew([slot for slot in slots if terminated[slot.row] or truncated[slot.row]])
        self._collect()
        terms, terminated, truncated, valid = (
            value.to(self.device) for value in (terms, terminated, truncated, valid)
        )
        metrics = {name: value.to(self.device) for name, value in metrics.items()}
        reward = terms @ self.reward_weights
        return Step(self._copy(), reward, terms, terminated, truncated, ~valid, final, metrics)

    def _next_episode(self, slot: Slot, before: Episode | None) -> Episode:
        if before:
            before.end()
        for _ in range(_MOST_UNPLANNABLE):
            try:
                return Episode(slot.server, next(self._jobs[slot.row]), self._conditions)
            except UnplannableError as error:
                last = error
        raise InputError(f"{_MOST_UNPLANNABLE} routes in a row do not fit CARLA's map. {last}")

    def _renew(self, slots: list[Slot]) -> None:
        """Start these slots' next episodes and wait for them, so that no step is lost."""
        for slot in slots:
            slot.start(functools.partial(self._next_episode, slot, slot.episode))
        for slot in slots:
            assert slot.pending
            slot.pending.exception()  # waits

    def _collect(self) -> None:
        """Take up the episodes that have loaded, waiting until at least one world is driving."""
        while True:
            if all(slot.is_lost for slot in self.fleet.slots):
                raise CheckError(
                    f"Training stopped because no server is left. {self.fleet.failures[-1]} "
                    "Go on from the last checkpoint with resume=RUN."
                )
            for slot, work in self.fleet.ready():
                try:
                    slot.episode = work.result()
                    self._see(slot, slot.episode.observe(scoring=False))
                except SimulatorError as error:
                    self._recover(slot, error)
            if self.fleet.driving():
                return

    def _recover(self, slot: Slot, error: SimulatorError, route: str | None = None) -> None:
        self.fleet.note(slot, error, route)
        if not slot.is_lost:
            slot.start(functools.partial(self._next_episode, slot, None), after_failure=True)

    def _see(self, slot: Slot, observation: Tensors) -> None:
        slot.show(observation, self._seen, self.num_envs, torch.device("cpu"))

    def _copy(self) -> Tensors:
        return {name: value.to(self.device, copy=True) for name, value in self._seen.items()}

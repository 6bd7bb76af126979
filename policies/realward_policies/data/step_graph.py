"""Replays a whole step of acting, physics, task and features as CUDA graphs."""

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor

from realward_sim.interfaces import Env, graphs

WARM_UP_STEPS = 3  # taken as usual, so that kernels are compiled and constants are on the device
Result = TypeVar("Result")


class Carrier(Protocol):
    """The policy's side of a step, which replaces the tensors that it hands to the next."""

    env: Env

    def carried(self) -> list[Tensor]:
        """Return the tensors that the next step will read."""

    def carry(self, tensors: list[Tensor]) -> None:
        """Use these in place of what `carried` gave."""


class StepGraph(Generic[Result]):
    """Takes a few steps as usual, records the next, and from then on replays that one."""

    def __init__(
        self, carrier: Carrier, step: Callable[[], Result], random: torch.Generator
    ) -> None:
        self._carrier, self._step, self._taken = carrier, step, 0
        env = carrier.env
        self._capturer = graphs.Capturer(env.device, [random, *env.generators()])
        self._recording = graphs.Recording(self._capturer)

    def __call__(self) -> Result:
        """Take a step. The next one overwrites the tensors of its result."""
        self._taken += 1
        if self._taken <= WARM_UP_STEPS:
            with self._capturer.aside():
                return self._step()
        if self._taken == WARM_UP_STEPS + 1:
            self._result = self._record()
        else:
            self._recording.replay()
        return self._result

    def _record(self) -> Result:
        carrier = self._carrier
        fixed = [tensor.clone() for tensor in carrier.carried()]
        with self._recording.in_progress():
            carrier.carry([tensor.clone() for tensor in fixed])  # the result may hold them
            result = self._step()
            for place, tensor in zip(fixed, carrier.carried(), strict=True):
                place.copy_(tensor)
        carrier.carry(fixed)
        return result

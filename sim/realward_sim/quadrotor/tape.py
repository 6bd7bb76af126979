"""Gradients through the quadrotor's steps, by autograd through `flight.fly`.

Sensor noise is additive, so a channel has the gradient of the true value. That neglects the
noise's own small turn of the orientation.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.interfaces import Step, Tape, Tensors
from realward_sim.interfaces.fusion.routine import Routine, gradients
from realward_sim.interfaces.native import by_column
from realward_sim.quadrotor.columns import BODY, WORLD, Columns, split
from realward_sim.quadrotor.engine import Engine
from realward_sim.quadrotor.flight import fly, inputs_of

_CARRIED = ("body", "rotor_speed", "queue")  # from step to step


class FlightTape(Tape):
    """Keeps each step's starting state, from which `step_back` flies the step again."""

    def __init__(
        self,
        engine: Engine,
        weights: Tensor,
        step: Callable[[], None],
        result: Step,
        steps: int,
        channels: Iterable[str],
    ) -> None:
        count, device = len(engine.thrust), engine.thrust.device

        def like(values: Tensor) -> Tensor:
            return by_column(count, values[0].numel(), device, values.dtype)

        self._rules, self._weights, self._step = engine.rules, weights, step
        self.commands, self.result = {"rotor_thrust": engine.thrust}, result
        self.command_gradients = {"rotor_thrust": like(engine.thrust)}
        self.reward_gradients = torch.zeros(steps, count, device=device)
        self._before = [engine.worlds.words, engine.queues.flatten(1), engine.thrust]
        present = inputs_of(engine.worlds, *self._before[1:])
        moved = _channels(present).keys() & set(channels)
        self.observation_gradients = {k: like(result.observation[k]) for k in sorted(moved)}
        self._carried = {f"by {name}": like(present[name]) for name in _CARRIED}
        shared = self._carried | {f"seen {k}": v for k, v in self.observation_gradients.items()}
        self._kept, self._flags, inputs = [], [], []
        for index in range(steps):
            worlds, queue, thrust = Columns(WORLD, count, device), *map(like, self._before[1:])
            flags = {name: like(engine.flags[0])[:, 0] for name in ("failed", "cut", "invalid")}
            self._kept.append([worlds.words, queue, thrust])
            self._flags.append(list(flags.values()))
            worth = {"by reward": self.reward_gradients[index]}
            inputs.append(inputs_of(worlds, queue, thrust) | flags | worth | shared)
        routine = Routine(self._pull_back, inputs[0], live=[weights])
        outputs = self._carried | {"by thrust": self.command_gradients["rotor_thrust"]}
        self._steps_back = [routine.bind(given, outputs) for given in inputs]
        self._after = list(engine.flags)

    @override
    def step(self, index: int) -> None:
        torch._foreach_copy_(self._kept[index], self._before)
        self._step()
        torch._foreach_copy_(self._flags[index], self._after)

    @override
    def step_back(self, index: int) -> None:
        if index == len(self._steps_back) - 1:
            for gradient in self._carried.values():
                gradient.zero_()
        self._steps_back[index]()

    def _pull_back(self, given: Tensors) -> dict[str, Tensor]:
        unpaid = (given["failed"] | given["invalid"])[:, None]
        ended = unpaid | given["cut"][:, None]

        def objective(varied: Tensors) -> list[tuple[Tensor, Tensor]]:
            after = fly(self._rules, varied)
            seen = _channels(after)
            later = [(after[name], given[f"by {name}"]) for name in _CARRIED]
            later += [(seen[name], given[f"seen {name}"]) for name in self.observation_gradients]
            paid = (given["by reward"][:, None] * self._weights).masked_fill(unpaid, 0.0)
            return [(after["terms"], paid), *((v, by.masked_fill(ended, 0.0)) for v, by in later)]

        found = gradients(objective, given, (*_CARRIED, "thrust"))
        invalid = given["invalid"][:, None]
        return {f"by {name}": value.masked_fill(invalid, 0.0) for name, value in found.items()}


def _channels(state: Tensors) -> dict[str, Tensor]:
    """The channels that a command can move, without their noise."""
    motion = split(state["body"], BODY)
    motion["linear_velocity"] = motion.pop("velocity")
    truth = {f"true_{name}": value for name, value in motion.items()}
    return motion | truth | {"rotor_speed": 2 * state["rotor_speed"] - 1}

"""Steps quadrotors on a CPU, with a world in each lane of its vectors."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.robots.quadrotor import GRAVITY
from realward_sim.interfaces import native
from realward_sim.interfaces.fusion.routine import Routine
from realward_sim.quadrotor import columns
from realward_sim.quadrotor.columns import Columns
from realward_sim.quadrotor.engine import Engine
from realward_sim.quadrotor.flight import Rules, fly, inputs_of
from realward_sim.quadrotor.settings import Flight
from realward_sim.quadrotor.terms import FUSED_REWARDS, FUSED_TERMINATIONS

_STEP, _RESET, _RESTART, _SENSE, _SENSE_FINAL = range(5)  # as in task.c
_LIMITS = {"tilt": "tilt", "angular_velocity": "spin"}  # by the key in task.limits


class VectorEngine(Engine):
    """Runs `flight.fly`, compiled, and then `task.c`."""

    def __init__(
        self, flight: Flight, values: Mapping[str, Any], count: int, device: torch.device
    ) -> None:
        super().__init__(values)
        self.worlds, self.incidents, self.seen, self.final, flown = (
            Columns(layout, count, device)
            for layout in (
                *(columns.WORLD, columns.INCIDENT, columns.OBSERVATION, columns.OBSERVATION),
                {"body": columns.BODY, "rotor_speed": 4},
            )
        )
        words = 4 * values["queue_length"]
        queues, next_queues, self.thrust, self.terms, self.causes, excess, reward, seeds = (
            native.by_column(count, width, device)
            for width in (words, words, 4, len(FUSED_REWARDS), len(FUSED_TERMINATIONS), 2, 1, 1)
        )
        flags = native.by_column(count, 3, device, torch.bool)
        self.queues, self.reward = queues.unflatten(1, (-1, 4)), reward[:, 0]
        self.flags, self.excess = (
            (flags[:, 0], flags[:, 1], flags[:, 2]),
            excess[:, : len(flight.limits)],
        )

        arguments = {
            **{"stage": _STEP, "stride": native.stride_for(count), "queue_words": words},
            **{
                name: getattr(self, name).words for name in ("worlds", "incidents", "seen", "final")
            },
            **{"queues": queues, "next_queues": next_queues, "flown": flown.words},
            **{"rotor_thrust": self.thrust, "terms": self.terms, "causes": self.causes},
            **{"flags": flags, "reward": reward, "excess": excess, "noise_seeds": seeds},
            "reward_weights": torch.zeros(len(FUSED_REWARDS), device=device),
        }
        limits = {str(key): limit for key, limit in flight.limits.items()}
        for column, key in enumerate({**limits, **_LIMITS}):  # those in use come first
            arguments[f"{_LIMITS[key]}_column"] = column
            arguments[f"{_LIMITS[key]}_limit"] = limits.get(key, 0.0)
        path = values["fixed_path"]
        arguments["fixed_path"] = tuple(np.hstack([path[k] for k in columns.PATH])) if path else ()
        defines = {"TERMS": len(FUSED_REWARDS), "GRAVITY": GRAVITY}
        library = native.Library(Path(__file__).with_name("task.c"), defines)
        settings = {name: values[name] for name in library.members("run") - arguments.keys()}
        self._task = library.kernel("run", count, **arguments, **settings)

        results = {name: flown[name] for name in ("body", "rotor_speed")}
        results |= {"queue": next_queues, "terms": self.terms}
        inputs = inputs_of(self.worlds, queues, self.thrust)
        self._fly = _compiled_flight(self.rules, words, native.lanes()).bind(inputs, results)

    @override
    def weigh_rewards(self, weights: Tensor) -> None:
        self._task.set(reward_weights=weights)

    @override
    def whole_step(self) -> None:
        self.step()  # its setting `restarts` makes it do the rest

    @override
    def step(self) -> None:
        self._fly()
        self._task(stage=_STEP)

    @override
    def reset(self) -> None:
        self._task(stage=_RESET)

    @override
    def restart(self) -> None:
        self._task(stage=_RESTART)

    @override
    def sense(self) -> None:
        self._task(stage=_SENSE)

    @override
    def sense_final(self) -> None:
        self._task(stage=_SENSE_FINAL)


@functools.lru_cache(16)
def _compiled_flight(rules: Rules, queue_words: int, lanes: int) -> Routine:
    worlds = Columns(columns.WORLD, 1, torch.device("cpu"))
    examples = inputs_of(worlds, torch.zeros(1, queue_words), torch.zeros(1, 4))
    return Routine(functools.partial(fly, rules), examples)

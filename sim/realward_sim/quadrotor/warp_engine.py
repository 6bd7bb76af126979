"""Steps quadrotors with Warp: on CUDA, with a Flow deck, or without a C compiler."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.engines.warp_engine import Records, WorldKernel, filled, warp_device
from realward_sim.quadrotor import kernels
from realward_sim.quadrotor.engine import Engine, excess_over
from realward_sim.quadrotor.episodes import Draws, Path, World
from realward_sim.quadrotor.flow_deck import FlowDeckErrors
from realward_sim.quadrotor.settings import Flight
from realward_sim.quadrotor.terms import FUSED_REWARDS, FUSED_TERMINATIONS


class WarpEngine(Engine):
    """Runs `kernels.py`, with a thread for each world."""

    def __init__(
        self, flight: Flight, values: Mapping[str, Any], count: int, seed: int, device: torch.device
    ) -> None:
        super().__init__(values)
        warp_device(device)
        self._limits = flight.limits
        self.worlds = Records(World, count, device)
        self.incidents = Records(kernels.Incident, count, device)
        self.seen, self.final = seen, final = [
            Records(kernels.Observation, count, device) for _ in range(2)
        ]
        self.queues = torch.zeros(count, values["queue_length"], 4, device=device)
        self.thrust, self.terms, self.causes, self.excess = (
            torch.zeros(count, width, device=device)
            for width in (4, len(FUSED_REWARDS), len(FUSED_TERMINATIONS), len(flight.limits))
        )
        self.reward = torch.zeros(count, device=device)
        flags = torch.zeros(3, count, dtype=torch.bool, device=device)
        self.flags = flags[0], flags[1], flags[2]

        def bound(kernel: Any, *arguments: Any) -> WorldKernel:
            return WorldKernel(kernel, count, device, arguments)

        path = filled(Path, values["fixed_path"]) if values["fixed_path"] else Path()
        draws, rules = filled(Draws, {**values, "fixed_path": path}), filled(kernels.Rules, values)
        seeds = torch.zeros(count, dtype=torch.int32, device=device)
        memory = (draws, rules, self.worlds, self.queues, seeds)
        results = (seen, final, self.terms, self.causes, *self.flags, self.incidents)
        self._step = bound(kernels.step_worlds, *memory, self.thrust, *results)
        self._reset = bound(kernels.reset_worlds, *memory, values["stagger"])
        self._restart = bound(kernels.restart_worlds, *memory, self.flags[0])
        self._sense, self._sense_final = (
            bound(kernels.observe_worlds, rules, self.worlds, seeds, out) for out in (seen, final)
        )
        self._flow_deck = None
        if flight.flow_deck.enabled:
            seconds = values["step_seconds"]
            self._flow_deck = FlowDeckErrors(
                flight.flow_deck, seconds, seed, seen, final, self.flags
            )

    @override
    def weigh_rewards(self, weights: Tensor) -> None:
        self._weights = weights

    @override
    def whole_step(self) -> None:
        self._step()
        if self._flow_deck:
            self._flow_deck.advance()
            self._flow_deck.restart()
        self.reward.copy_(self.terms @ self._weights)
        motion = self.final["true_orientation"], self.final["true_angular_velocity"]
        if (excess := excess_over(self._limits, *motion)) is not None:
            self.excess.copy_(excess)

    @override
    def step(self) -> None:
        self._step()

    @override
    def reset(self) -> None:
        self._reset()

    @override
    def restart(self) -> None:
        self._restart()

    @override
    def sense(self) -> None:
        self._sense()
        if self._flow_deck:
            self._flow_deck.restart()

    @override
    def sense_final(self) -> None:
        self._sense_final()
        if self._flow_deck:
            self._flow_deck.advance()

    @override
    def memory(self) -> dict[str, Tensor]:
        flow = {"flow_deck": self._flow_deck.flows.integers} if self._flow_deck else {}
        return super().memory() | flow

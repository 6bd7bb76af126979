"""Gives some of the traffic's vehicles to a policy, which sees them as it would the car."""

from collections.abc import Sequence

import torch

from realward_hardware.errors import InputError
from realward_sim.driving import kernels
from realward_sim.driving.state import POLICY
from realward_sim.driving.worlds import Sight, Worlds
from realward_sim.interfaces import Controller, Tensors


def joined(commands: Tensors) -> torch.Tensor:
    return torch.cat([commands["acceleration"], commands["steering_angle"]], dim=1)


class Handover:
    """Call it before each step. Each vehicle's route is its own walk through the lanes."""

    def __init__(self, worlds: Worlds, vehicles: Sequence[int], controller: Controller) -> None:
        count = worlds.driving.vehicles
        if not vehicles or len(set(vehicles) & set(range(count))) != len(vehicles):
            raise InputError(f"Vehicles {list(vehicles)} are not distinct numbers below {count}.")
        self._worlds, self._controller = worlds, controller
        self._slots = torch.tensor(vehicles, device=worlds.device) + 1
        worlds.actor("driver")[:, self._slots] = POLICY
        self._sight = Sight(worlds.count * len(vehicles), worlds.device)
        slots = self._slots.int().repeat(worlds.count, 1)
        self._sense = worlds.kernel(kernels.sense_others, slots, self._sight.struct)
        self._serials = torch.zeros_like(slots)
        controller.start(slots.numel())

    def __call__(self) -> None:
        serials = self._worlds.actor("serial")[:, self._slots]
        self._controller.forget((serials != self._serials).flatten())
        self._serials = serials
        self._sense()
        commands = joined(self._controller.act(self._sight.channels))
        self._worlds.commands[:, self._slots] = commands.view(*serials.shape, 2)

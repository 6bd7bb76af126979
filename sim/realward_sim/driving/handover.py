"""Gives some of the traffic's vehicles to a policy, which sees them as it would the car."""

from collections.abc import Sequence

import torch

from realward_hardware.errors import InputError
from realward_sim.driving.state import POLICY
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Controller, Tensors


def command_tensor(commands: Tensors) -> torch.Tensor:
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
        slots = self._slots.int().repeat(worlds.count, 1)
        self._sense, self._observation = worlds.observer(slots)
        self._serials = torch.zeros_like(slots)
        controller.start(slots.numel())

    def __call__(self) -> None:
        serials = self._worlds.actor("serial")[:, self._slots]
        self._controller.forget((serials != self._serials).flatten())
        self._serials = serials
        self._sense()
        commands = command_tensor(self._controller.act(self._observation))
        self._worlds.commands[:, self._slots] = commands.view(*serials.shape, 2)

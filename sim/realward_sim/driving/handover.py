"""Lets a policy drive some of the traffic's vehicles, which it observes as it would the car."""

from collections.abc import Sequence

import torch

from realward_hardware.errors import InputError
from realward_sim.driving.state import POLICY
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Controller, Tensors


def command_tensor(commands: Tensors) -> torch.Tensor:
    """Stack a car's commands into (worlds, 2): acceleration, then steering angle."""
    return torch.cat([commands["acceleration"], commands["steering_angle"]], dim=1)


class Handover:
    """A controller that drives some vehicles in every world, each along its own random path."""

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
        """Write the vehicles' next commands; call this before each step."""
        serials = self._worlds.actor("serial")[:, self._slots]
        self._controller.forget((serials != self._serials).flatten())
        self._serials = serials
        self._sense()
        commands = command_tensor(self._controller.act(self._observation))
        self._worlds.commands[:, self._slots] = commands.view(*serials.shape, 2)
